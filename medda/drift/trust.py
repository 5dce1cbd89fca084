"""When a label-free estimate cannot be trusted: what is assumed, and what can be checked."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from medda.drift.estimates import Estimates, TargetOutputs
from medda.drift.label_shift import is_invertible, unclipped_bbse
from medda.errors import some_of
from medda.metrics.estimate import Estimate
from medda.runs.card import ModelCard, SourceSummary

ASSUMPTIONS = {
    "bbse": "BBSE holds only if the model confuses the classes at the target just as it did at the "
    "source. A scanner that moves the scores reads as a change of prevalence.",
    "em": "EM holds only if the probabilities are calibrated and each class looks the same at both "
    "sites. A scanner that moves the scores reads as a change of prevalence.",
    "atc": "ATC holds only if the model is unsure when it is wrong. It cannot see confident "
    "mistakes, which are common on unfamiliar images, so it errs on the high side.",
}
PREVALENCE, ALL = ("bbse", "em"), tuple(ASSUMPTIONS)

LEAST_CLASS_PATIENTS = 10
LEAST_TARGET_PATIENTS = 30
LEAST_ERRORS = 5
WIDEST_INTERVAL = 0.3
LARGEST_GAP = 0.1
AUC_MARGIN = 0.05


@dataclass(frozen=True)
class Doubt:
    """A check that failed."""

    check: str
    about: tuple[str, ...]
    """The estimators that it undermines."""
    reason: str


def find_doubts(
    card: ModelCard, target: TargetOutputs, estimates: Estimates, site_auc: Estimate | None = None
) -> list[Doubt]:
    """Run every check. Passing them all does not prove the `ASSUMPTIONS`; only labels can."""
    return [
        *_about_images(card.source, estimates, site_auc),
        *_about_model(card),
        *_about_outputs(card.source, target),
        *_about_estimates(estimates),
    ]


def auc_from_prevalence(source: np.ndarray, target: np.ndarray) -> float:
    """The site AUC of a classifier that knew each image's class, and nothing else."""
    order = np.argsort(target / np.maximum(source, 1e-12))
    source, target = source[order], target[order]
    return float(target @ (source.cumsum() - source / 2))


def _about_images(
    source: SourceSummary, estimates: Estimates, site_auc: Estimate | None
) -> Iterator[Doubt]:
    if site_auc is None or site_auc.low is None:
        return
    ceiling = auc_from_prevalence(np.array(source.prevalence), _values(estimates.em))
    if site_auc.low > ceiling + AUC_MARGIN:
        reason = (
            f"The images differ more (site AUC {site_auc.value:.2f}) than the estimated change of "
            f"prevalence could explain (at most {ceiling:.2f})."
        )
        yield Doubt("appearance", ALL, reason)


def _about_model(card: ModelCard) -> Iterator[Doubt]:
    confusion = np.array(card.source.confusion)
    if card.sites[-1] == "target":
        reason = (
            "The model was adapted, so its errors and confidence at the source may not describe "
            "it at the target. Adaptation tends to raise confidence and to even out the classes."
        )
        yield Doubt("adapted", ALL, reason)
    patients = confusion.sum(axis=1) / confusion.sum() * card.source.validation_units
    if rare := [c for c, n in zip(card.classes, patients, strict=True) if n < LEAST_CLASS_PATIENTS]:
        reason = f"Source validation had under {LEAST_CLASS_PATIENTS} patients of {some_of(rare)}."
        yield Doubt("rare_class", PREVALENCE, reason)
    if not is_invertible(confusion):
        reason = "The model does not tell all the classes apart even at the source."
        yield Doubt("weak_model", PREVALENCE, reason)
    if confusion.sum() - confusion.trace() < LEAST_ERRORS:
        reason = f"Source validation had under {LEAST_ERRORS} errors to set ATC's threshold by."
        yield Doubt("few_errors", ("atc",), reason)


def _about_outputs(source: SourceSummary, target: TargetOutputs) -> Iterator[Doubt]:
    confusion = np.array(source.confusion)
    if len(np.unique(target.patients)) < LEAST_TARGET_PATIENTS:
        yield Doubt("few_patients", ALL, f"The target has under {LEAST_TARGET_PATIENTS} patients.")
    if len(np.unique(target.decisions)) == 1:
        yield Doubt("constant", ALL, "Every prediction at the target is the same.")
    elif is_invertible(confusion):
        shares = unclipped_bbse(confusion, target.decisions) * np.array(source.prevalence)
        if shares.min() < -LARGEST_GAP / 2:
            reason = "No prevalence could give these predictions, so the model's errors changed."
            yield Doubt("impossible", ALL, reason)
    overruled = np.mean(target.decisions != target.probabilities.argmax(axis=1))
    if overruled > LARGEST_GAP:
        reason = (
            f"In {overruled:.0%} of cases the operating point picks a class that is not the "
            "likeliest, so confidence says little about those decisions."
        )
        yield Doubt("operating_point", ("atc",), reason)


def _about_estimates(estimates: Estimates) -> Iterator[Doubt]:
    gap = np.abs(_values(estimates.bbse) - _values(estimates.em)).max()
    if gap > LARGEST_GAP:
        yield Doubt("disagreement", PREVALENCE, f"BBSE and EM differ by {100 * gap:.0f} points.")
    for name, found in zip(ALL, (estimates.bbse, estimates.em, [estimates.atc]), strict=True):
        width = max((one.high or 0) - (one.low or 0) for one in found)
        if width > WIDEST_INTERVAL:
            reason = f"{name.upper()}'s interval is {100 * width:.0f} points wide."
            yield Doubt("wide_interval", (name,), reason)


def _values(estimates: tuple[Estimate, ...]) -> np.ndarray:
    """NaN where there is no estimate, which no comparison passes."""
    return np.array([one.value for one in estimates], dtype=float)
