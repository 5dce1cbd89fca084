"""A figure with its 95% interval, and the intervals that need no resampling."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import scipy

ALPHA = 0.05
Z = NormalDist().inv_cdf(1 - ALPHA / 2)


@dataclass(frozen=True)
class Estimate:
    """A value, its 95% limits and how they were found. None is "cannot be estimated"."""

    value: float | None
    low: float | None
    high: float | None
    method: str

    @classmethod
    def of(cls, value: float, low: float, high: float, method: str) -> Self:
        """From any floats: those that are not finite become None."""
        value_, low_, high_ = (float(x) if math.isfinite(x) else None for x in (value, low, high))
        return cls(value_, low_, high_, method)

    @classmethod
    def missing(cls, reason: str) -> Self:
        return cls(None, None, None, f"not estimable: {reason}")

    @classmethod
    def without_interval(cls, value: float, reason: str) -> Self:
        return cls(float(value), None, None, f"no interval: {reason}")


def wilson(successes: float, trials: float, method: str = "Wilson") -> Estimate:
    """Wilson's score interval for a proportion of independent cases."""
    share, pull = successes / trials, Z**2 / trials
    centre = (share + pull / 2) / (1 + pull)
    reach = Z * math.sqrt((share * (1 - share) + pull / 4) / trials) / (1 + pull)
    low = 0.0 if successes == 0 else centre - reach
    high = 1.0 if successes == trials else centre + reach
    return Estimate.of(share, low, high, method)


def newcombe(auc: float, positives: int, negatives: int, method: str = "Newcombe") -> Estimate:
    """The score interval of an AUC strictly between 0 and 1 (Newcombe, Stat Med 2006).

    Its variance comes from the counts and not from the scores, so a few cases suffice.
    """
    others = (positives + negatives) / 2 - 1

    def excess(limit: float) -> float:
        shape = 1 + others * ((1 - limit) / (2 - limit) + limit / (1 + limit))
        return (limit - auc) ** 2 - Z**2 * limit * (1 - limit) * shape / (positives * negatives)

    return Estimate.of(
        auc, scipy.optimize.brentq(excess, 0, auc), scipy.optimize.brentq(excess, auc, 1), method
    )


def exact_margin(patients: int) -> float:
    """The highest error rate that is compatible with no error in this many patients.

    It is the Clopper-Pearson limit, and stands in where resampling sees no variation.
    """
    return float(1 - (ALPHA / 2) ** (1 / patients))
