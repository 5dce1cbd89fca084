"""DeLong's variance of the AUC for independent cases (DeLong et al., Biometrics 1988)."""

import math

import numpy as np

Placements = tuple[np.ndarray, np.ndarray]


def placements(truth: np.ndarray, scores: np.ndarray) -> Placements:
    """For each positive, then each negative, the share of the other class ranked rightly."""
    positives, negatives = scores[truth], scores[~truth]
    return _share_below(positives, negatives), 1 - _share_below(negatives, positives)


def auc_variance(truth: np.ndarray, scores: np.ndarray) -> float:
    return _variance(placements(truth, scores))


def difference_variance(truth: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    """The variance of the difference between two models' AUCs on the same cases."""
    one, other = placements(truth, first), placements(truth, second)
    return _variance((one[0] - other[0], one[1] - other[1]))


def _share_below(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    others = np.sort(others)
    twice_below = np.searchsorted(others, scores, "left") + np.searchsorted(others, scores, "right")
    return twice_below / (2 * len(others))


def _variance(by_class: Placements) -> float:
    return math.fsum(shares.var(ddof=1) / len(shares) for shares in by_class)
