"""Estimates from patients who were sampled with unequal chances.

A resample is Rubin's Bayesian bootstrap within each stratum. That alone would take a stratum with
no error among its few labels to have none at all, though it may stand for half of the site. So
each stratum also holds a fraction of an unseen patient: in the odd resamples one on whom the model
is wrong, and in the even ones one on whom it is right. For a simple proportion, the two halves
would give Clopper and Pearson's limits, and both together the mid-p interval.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy
from numpy.typing import ArrayLike

from medda.metrics.resampling import WEIGHTS_PER_BLOCK, Bootstrap, Padded

UNSEEN_PATIENTS = 1.5
"""In all strata together. benchmarks/acceptance.py measures the coverage that this gives."""
MOST_STAND_INS = 8
"""The patients of a stratum whose scores its unseen patients may have."""
SEEN, WORST, BEST = range(3)


@dataclass(frozen=True)
class Sampling:
    """How the labelled patients were drawn from those of a site."""

    weights: np.ndarray
    """For each case, how many of the site's patients its own stands for."""
    strata: np.ndarray
    """Each case's stratum."""
    sizes: np.ndarray
    """The site's patients in each stratum."""
    labelled: np.ndarray
    """How many of those have a label."""

    @classmethod
    def of_strata(
        cls, strata: np.ndarray, sizes: np.ndarray, patients: np.ndarray, has_label: np.ndarray
    ) -> Self:
        """The patients with a label stand for their whole stratum, however few they are yet."""
        _, first = np.unique(patients[has_label], return_index=True)
        labelled = np.bincount(strata[has_label][first], minlength=len(sizes))
        return cls((sizes / np.maximum(labelled, 1))[strata], strata, sizes, labelled)

    @classmethod
    def of_weights(cls, weights: np.ndarray, patients: np.ndarray, has_label: np.ndarray) -> Self:
        count = np.array([len(np.unique(patients[has_label]))])
        return cls(weights / weights.min(), np.zeros(len(weights), int), count, count)

    def select(self, cases: np.ndarray) -> Self:
        """A subgroup's size at the site is then as uncertain as it should be."""
        return replace(self, weights=self.weights[cases], strata=self.strata[cases])


class WeightedBootstrap(Bootstrap):
    is_weighted = True

    def __init__(
        self, patients: ArrayLike, sampling: Sampling, resamples: int = 2000, seed: int = 0
    ) -> None:
        super().__init__(patients, resamples, seed)
        self.sampling = sampling
        _, self._first_case = np.unique(self.patient_of, return_index=True)
        self._mass = np.ones(self.patients)
        self._copy = np.full(self.patients, SEEN)

    @property
    def method(self) -> str:
        return "weighted bootstrap"

    @property
    def case_weights(self) -> np.ndarray:
        return self.sampling.weights * (self._copy == SEEN)[self.patient_of]

    def with_unseen(self, labels: np.ndarray, worst: np.ndarray, best: np.ndarray) -> Padded:
        stratum_of, strata = self.sampling.strata[self._first_case], len(self.sampling.sizes)
        mass = np.zeros(self.patients)
        for stratum in np.unique(stratum_of):
            members = np.flatnonzero(stratum_of == stratum)
            stand_ins = members[:: -(-len(members) // MOST_STAND_INS)]
            mass[stand_ins] = UNSEEN_PATIENTS / (strata * len(stand_ins))
        copied, mass = np.flatnonzero(mass[self.patient_of]), mass[mass > 0]
        cases = np.r_[np.arange(len(labels)), copied, copied]
        copy = np.repeat([SEEN, WORST, BEST], [len(labels), len(copied), len(copied)])
        patients = self.patient_of[cases] + self.patients * copy
        padded = WeightedBootstrap(patients, self.sampling.select(cases), self.resamples, self.seed)
        padded._mass, padded._copy = np.r_[self._mass, mass, mass], copy[padded._first_case]
        return Padded(cases, np.r_[labels, worst[copied], best[copied]], copy == BEST, padded)

    def _draw_weights(self) -> Iterator[np.ndarray]:
        rng, sampling = np.random.default_rng(self.seed), self.sampling
        stratum_of, weights = sampling.strata[self._first_case], sampling.weights[self._first_case]
        everyone, strata = np.arange(self.patients), len(sampling.sizes)
        members = scipy.sparse.csr_array(
            (np.ones(self.patients), (stratum_of, everyone)), (strata, self.patients)
        )
        sizes, labelled = sampling.sizes[:, None], sampling.labelled[:, None]
        outside = np.maximum(labelled - members @ (self._copy == SEEN)[:, None], 0)
        # At 1, the variance of a stratum's mean would be too small by (n − 1) / (n + 1).
        shape = np.maximum(labelled - 2, 1) / labelled
        per_block = max(1, WEIGHTS_PER_BLOCK // len(self.patient_of))
        for done in range(0, self.resamples + 1, per_block):
            count = min(per_block, self.resamples + 1 - done)
            drawn = rng.gamma(self._mass[:, None] * shape[stratum_of], size=(self.patients, count))
            absent = np.where(np.arange(done, done + count) % 2, BEST, WORST)
            drawn[self._copy[:, None] == absent] = 0
            totals = members @ drawn + rng.gamma(outside * shape, size=(strata, count))
            # The strata's shares are estimates too, from all the patients who have a score.
            drawn *= (labelled / totals * rng.gamma(sizes, size=totals.shape) / sizes)[stratum_of]
            if done == 0:
                drawn[:, 0] = self._copy == SEEN
            yield drawn * weights[:, None]


def bootstrap_of(
    patients: ArrayLike, sampling: Sampling | None, resamples: int = 2000, seed: int = 0
) -> Bootstrap:
    if sampling is None:
        return Bootstrap(patients, resamples, seed)
    return WeightedBootstrap(patients, sampling, resamples, seed)
