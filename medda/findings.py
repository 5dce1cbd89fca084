"""Several findings for each image: as many binary problems, each masked where its label is unknown.

A network gives one logit for each finding. A cell of a table lists the findings that are present,
as in `Effusion|Mass`, and with a question mark those that are not known, as in `Effusion|Mass?`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from medda.class_names import LIST_MARK, findings_in, names_no_finding
from medda.errors import InputError, unknown_name
from medda.label_space import LabelSpace, Problem, ThresholdRule
from medda.names import MISSING, finding_key, fold

if TYPE_CHECKING:
    from torch import Tensor

NO_FINDING = "No Finding"
IN_DOUBT = "?"
UNREAD = MISSING | {"uncertain", "unknown"}


@dataclass(frozen=True)
class Finding(Problem):
    """One finding as two classes, of which the second is the positive one."""

    place: int

    @property
    def name(self) -> str:
        return self.labels.classes[1]

    def labels_of(self, labels: Any) -> Any:
        return labels[:, self.place]

    def logits_of(self, logits: Any) -> Any:
        pair = logits[..., [self.place, self.place]] / 2
        pair[..., 0] *= -1
        return pair

    def probabilities_of(self, probabilities: np.ndarray) -> np.ndarray:
        return np.column_stack([1 - probabilities[:, self.place], probabilities[:, self.place]])

    def shares_of(self, shares: Sequence[float] | None) -> Sequence[float] | None:
        if shares is None or np.isnan(share := shares[self.place]):
            return None
        return 1 - share, share


@dataclass(frozen=True)
class Findings(LabelSpace):
    """`classes` names the findings. A label is a row of 1, 0, and -1 where it is unknown."""

    positive_class: None = None
    log_odds: tuple[float, ...] = field(default=(), compare=False)
    """Of each finding among the training cases, if the logits are to hold at even odds."""

    exclusive = False

    def __str__(self) -> str:
        return f"{len(self)} finding{'s' * (len(self) > 1)}"

    @cached_property
    def problems(self) -> tuple[Finding, ...]:
        return tuple(
            Finding(LabelSpace((f"no {name}", name), name), place)
            for place, name in enumerate(self.classes)
        )

    def named(self, name: str, setting: str) -> Finding:
        """`setting` is where the user has named it, such as `--finding`."""
        if (place := self._places.get(finding_key(name))) is None:
            raise InputError(f"{setting}: {unknown_name('finding', name, self.classes)}")
        return self.problems[place]

    @staticmethod
    def takes_one_score(classes: Sequence[str]) -> bool:
        return False

    def joined_logits(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        return np.stack([pair[..., 1] - pair[..., 0] for pair in parts], axis=-1)

    def joined_probabilities(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        return np.column_stack([pair[:, 1] for pair in parts])

    def joined_labels(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        return np.column_stack(parts)

    def combinations(self, labels: np.ndarray) -> np.ndarray:
        numbers = np.unique(labels, axis=0, return_inverse=True)[1].ravel()
        return np.where((labels < 0).all(axis=1), -1, numbers)

    def encode(self, names: Iterable[str]) -> np.ndarray:
        """A finding that is not among these is passed over."""
        cells = list(names)
        rows = {cell: self._encode(cell) for cell in set(cells)}
        return np.array([rows[cell] for cell in cells], np.int64).reshape(len(cells), len(self))

    def decode(self, labels: np.ndarray) -> np.ndarray:
        rows, places = np.unique(labels, axis=0, return_inverse=True)
        return np.array([self._decode(row) for row in rows], dtype=object)[places.ravel()]

    def names_in(self, cell: str) -> list[str]:
        """What a cell lists. A comma or a slash divides it only where that gives a finding."""

        def is_known(name: str) -> bool:
            return finding_key(name) in self._places

        names = []
        for name in findings_in(cell, LIST_MARK):
            parts = findings_in(name)
            names += parts if not is_known(name) and any(map(is_known, parts)) else [name]
        return names

    def others_in(self, cell: str) -> list[str]:
        """The names in a cell that say nothing about these findings."""
        return [
            name
            for name in self.names_in(cell)
            if not (names_no_finding(name) or fold(name) in UNREAD)
            and not {key := finding_key(name), key.removeprefix("no")} & self._places.keys()
        ]

    def balanced_for(self, labels: np.ndarray) -> Self:
        """No batch can be even in every finding, so the loss allows for how rare each one is."""
        odds = (labels == 1).sum(axis=0) / (labels == 0).sum(axis=0)
        return replace(self, log_odds=tuple(np.log(odds).tolist()))

    def loss(self, logits: "Tensor", labels: "Tensor", smoothing: float = 0) -> "Tensor":
        """A case's binary cross-entropies, summed over its known labels, in the mean over cases.

        With `log_odds` it is the logit-adjusted one of Menon et al., ICLR 2021. Labels are then
        smoothed towards each finding's prevalence, since half would drown a rare one.
        """
        usual = logits.new_tensor(self.log_odds or 0)
        wanted = labels.clamp(min=0).to(logits).lerp(usual.sigmoid(), smoothing)
        adjusted = logits + usual
        losses = adjusted.logaddexp(logits.new_zeros(())) - wanted * adjusted
        return (losses * (labels >= 0)).sum(dim=1).mean()

    def activate(self, logits: "Tensor") -> "Tensor":
        return logits.sigmoid()

    def shares(self, prevalence: float | Mapping[str, float]) -> list[float]:
        """Not a number for a finding whose share is not stated."""
        if not isinstance(prevalence, Mapping):
            raise InputError(
                "Each finding has a prevalence of its own. State those that are known by name, "
                f"as in --set 'decision.prevalence={{{self.classes[0]}: 0.1}}'."
            )
        stated = {self.named(k, "decision.prevalence").place: v for k, v in prevalence.items()}
        return [stated.get(place, np.nan) for place in range(len(self))]

    def require_rule(self, rule: ThresholdRule) -> None:
        """Every rule can set a finding's threshold."""

    def require_exclusive(self, work: str, remedy: str = "") -> None:
        remedy = remedy or "Use a model of one finding, which a domain's `finding` gives."
        raise InputError(f"{work} cannot serve several findings for each image. {remedy}")

    @cached_property
    def _places(self) -> dict[str, int]:
        return {finding_key(name): place for place, name in enumerate(self.classes)}

    def _encode(self, cell: str) -> list[int]:
        row = [-1 if fold(cell) in UNREAD else 0] * len(self)
        for name in self.names_in(cell):
            if (place := self._places.get(finding_key(name))) is not None and row[place] != 1:
                row[place] = -1 if name.endswith(IN_DOUBT) else 1
        return row

    def _decode(self, row: np.ndarray) -> str:
        if (row < 0).all():
            return ""
        listed = (self.classes[at] + IN_DOUBT * int(row[at] < 0) for at in np.flatnonzero(row))
        return "|".join(listed) or NO_FINDING
