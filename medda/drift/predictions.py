"""What a model predicts at the target, beside what it predicted at the source.

These are observations. Without labels, a scanner that moves the scores cannot be told from a
change of prevalence, so neither accuracy nor prevalence is estimated from them.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from medda.metrics.estimate import Estimate, wilson
from medda.metrics.intervals import proportion, resampled
from medda.metrics.resampling import Bootstrap
from medda.runs.card import ModelCard

CAVEAT = (
    "These are shares of predictions, not of disease, and a model can fail without changing them. "
    "Only labelled cases from the target show whether it works there: score some with "
    "`medda evaluate`."
)


@dataclass(frozen=True)
class Outlook:
    """What a model shows of the target without its labels."""

    card: ModelCard
    shares: tuple[Estimate, ...]
    """Of the target's cases, those that are called each class."""

    @property
    def source_shares(self) -> list[float] | list[None]:
        """The same of the source's validation cases, or of an imported model's reference."""
        if not self.card.source.is_known:
            return [None] * len(self.shares)
        called = np.sum(self.card.source.confusion, axis=0)
        return [float(count / called.sum()) for count in called]

    @property
    def warnings(self) -> list[str]:
        return list(self._warnings())

    def as_dict(self) -> dict[str, Any]:
        rows = zip(self.card.classes, self.source_shares, self.shares, strict=True)
        return {
            "method": self.card.method,
            "synthetic": self.card.synthetic,
            "predicted": {
                name: {"source": at_source, "target": asdict(at_target)}
                for name, at_source, at_target in rows
            },
            "warnings": self.warnings,
            "caveat": CAVEAT,
        }

    def _warnings(self) -> Iterator[str]:
        for name, share in zip(self.card.classes, self.shares, strict=True):
            if share.value == 1:
                yield f"Every case at the target is called '{name}'."
        if not self.card.source.is_known:
            yield "The model was imported without --reference, so nothing tells its usual shares."
            return
        confusion = np.array(self.card.source.confusion)
        # As if all of a patient's cases said the same.
        counts = confusion * min(1, self.card.source.validation_units / confusion.sum())
        for index, (name, share) in enumerate(zip(self.card.classes, self.shares, strict=True)):
            # Any mix of the classes is called this one at a rate between the classes' own.
            rates = [
                wilson(row[index], row.sum()) if row.any() else Estimate(None, 0, 1, "no cases")
                for row in counts
            ]
            most, least = max(one.high or 0 for one in rates), min(one.low or 0 for one in rates)
            if share.high is not None and (share.high < least or (share.low or 0) > most):
                yield (
                    f"'{name}' is predicted for {share.value:.0%} of the target, which no "
                    "prevalence could bring about with the source's error rates. The model errs "
                    "differently here."
                )


def observe(card: ModelCard, decisions: np.ndarray, patients: ArrayLike, seed: int = 0) -> Outlook:
    """`decisions` are class indices. The intervals take a patient's cases together."""
    bootstrap = Bootstrap(patients, seed=seed)
    called, cases = bootstrap.tally(decisions, len(card.classes)), np.bincount(bootstrap.patient_of)
    (found,) = bootstrap.replicate(lambda weights: {"share": called @ weights / (cases @ weights)})
    every_case = np.ones(len(decisions), dtype=bool)
    shares = (
        proportion(
            bootstrap,
            decisions == index,
            every_case,
            resampled("share", values, bootstrap.patients, bootstrap.method),
        )
        for index, values in enumerate(found["share"])
    )
    return Outlook(card, tuple(shares))
