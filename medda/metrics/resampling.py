"""The patient bootstrap.

A resample is a weight for each patient: how often that patient was drawn. Every statistic is
then a sparse matrix times a block of weights, so thousands of resamples cost one product.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy
from numpy.typing import ArrayLike

from medda.metrics.estimate import ALPHA

Replicates = dict[str, np.ndarray]
"""By name, values whose last axis is the observed sample followed by each resample."""

Statistic = Callable[[np.ndarray], Replicates]
"""From weights, patients × resamples, to values with the resamples on the last axis."""

WEIGHTS_PER_BLOCK = 1_500_000
MOST_WEIGHTS_KEPT = 10_000_000


class Padded(NamedTuple):
    """The cases, then any copies of them under other labels, and the resamples of them all."""

    cases: np.ndarray
    labels: np.ndarray
    is_best: np.ndarray
    bootstrap: "Bootstrap"


class Bootstrap:
    """Seeded resamples of whole patients. Models scored with one object share its resamples."""

    is_weighted = False

    def __init__(self, patients: ArrayLike, resamples: int = 2000, seed: int = 0) -> None:
        self.patient_of, names = pd.factorize(np.asarray(patients), sort=True)
        self.patients = len(names)
        self.resamples = resamples
        self.seed = seed
        self._by_patient = np.argsort(self.patient_of, kind="stable")

    @property
    def clustered(self) -> bool:
        """Whether any patient has several cases."""
        return self.patients < len(self.patient_of)

    @property
    def method(self) -> str:
        return "clustered bootstrap" if self.clustered else "bootstrap"

    @property
    def is_simple(self) -> bool:
        """Whether the cases are independent and count alike, as closed formulas assume."""
        return not (self.clustered or self.is_weighted)

    @property
    def case_weights(self) -> np.ndarray:
        """What each case counts for in the observed sample."""
        return np.ones(len(self.patient_of))

    def with_unseen(self, labels: np.ndarray, worst: np.ndarray, best: np.ndarray) -> Padded:
        """What to resample. A weighted sample adds copies of cases, under either other label."""
        return Padded(np.arange(len(labels)), labels, np.zeros(len(labels), bool), self)

    def effective_patients(self, chosen: np.ndarray) -> float:
        """Kish's effective number of the chosen cases, were all of a patient's alike."""
        return float(chosen.sum() ** 2 / (np.bincount(self.patient_of[chosen]) ** 2).sum())

    def patients_among(self, chosen: np.ndarray) -> int:
        return int(np.count_nonzero(np.bincount(self.patient_of[chosen])))

    def tally(
        self, bins: np.ndarray, size: int, chosen: np.ndarray | None = None
    ) -> "scipy.sparse.csc_array":
        """How many of each patient's chosen cases fall in each bin: bins × patients."""
        cases = self._by_patient if chosen is None else self._by_patient[chosen[self._by_patient]]
        starts = np.searchsorted(self.patient_of[cases], np.arange(self.patients + 1))
        return scipy.sparse.csc_array(
            (np.ones(len(cases)), bins[cases], starts), shape=(size, self.patients)
        )

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Sum each row of values, one per case, within patients."""
        return np.stack([np.bincount(self.patient_of, row, self.patients) for row in values])

    def replicate(self, *statistics: Statistic) -> list[Replicates]:
        """Each statistic on the observed cases, then on every resample; NaN where undefined."""
        with np.errstate(divide="ignore", invalid="ignore"):
            blocks = [[statistic(block) for statistic in statistics] for block in self._weights()]
        return [
            {name: np.concatenate([part[name] for part in parts], axis=-1) for name in parts[0]}
            for parts in zip(*blocks, strict=True)
        ]

    def _weights(self) -> Iterable[np.ndarray]:
        is_small = self.patients * self.resamples <= MOST_WEIGHTS_KEPT
        return self._kept_weights if is_small else self._draw_weights()

    @cached_property
    def _kept_weights(self) -> list[np.ndarray]:
        return list(self._draw_weights())

    def _draw_weights(self) -> Iterator[np.ndarray]:
        rng = np.random.default_rng(self.seed)
        per_block = max(1, WEIGHTS_PER_BLOCK // len(self.patient_of))
        for done in range(0, self.resamples + 1, per_block):
            count = min(per_block, self.resamples + 1 - done)
            drawn = rng.integers(self.patients, size=(count, self.patients))
            if done == 0:
                drawn[0] = np.arange(self.patients)  # The observed sample comes first.
            places = drawn + self.patients * np.arange(count)[:, None]
            times = np.bincount(places.ravel(), minlength=drawn.size).reshape(count, -1)
            yield times.T.astype(float, order="C")


def percentile_limits(resampled: np.ndarray) -> tuple[float, float]:
    """The central 95% of the resamples in which the statistic is defined."""
    ordered = np.sort(resampled[~np.isnan(resampled)])
    if not len(ordered):
        return np.nan, np.nan
    outside = max(int(ALPHA / 2 * (len(ordered) + 1)) - 1, 0)
    return float(ordered[outside]), float(ordered[-1 - outside])
