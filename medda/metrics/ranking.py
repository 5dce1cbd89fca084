"""What depends only on the order of the scores: AUC, average precision and their curves."""

import math
from typing import NamedTuple

import numpy as np

from medda.metrics.resampling import Bootstrap, Replicates, Statistic

ROUNDING = 1e-9
ROWS_AT_A_TIME = 32


class FixedPoints(NamedTuple):
    """Where the exploratory figures are read off the ROC curve."""

    specificity: float = 0.9
    sensitivity: float = 0.9


def ranking(
    bootstrap: Bootstrap, truth: np.ndarray, scores: np.ndarray, fixed: FixedPoints | None
) -> Statistic:
    """AUC and, given `fixed`, average precision and the exploratory points. Needs a positive.

    Only thresholds at a positive case's score matter, so the cases are binned by those once.
    """
    levels = np.unique(-scores[truth])
    level_of = np.searchsorted(levels, -scores)
    is_tied = levels[np.minimum(level_of, len(levels) - 1)] == -scores
    positives_at = bootstrap.tally(level_of, len(levels), truth)
    negatives_at = bootstrap.tally(level_of, len(levels) + 1, ~truth)
    tied_levels, tie_of = np.unique(np.where(is_tied & ~truth, level_of, 0), return_inverse=True)
    ties_at = bootstrap.tally(tie_of, len(tied_levels), is_tied & ~truth)

    def statistic(weights: np.ndarray) -> Replicates:
        gained = positives_at @ weights
        reached = _running_totals(negatives_at @ weights)
        false_positives, negatives, positives = reached[:-1], reached[-1], gained.sum(axis=0)
        misordered = (
            _dot(gained, false_positives) - _dot(gained[tied_levels], ties_at @ weights) / 2
        )
        auc = 1 - misordered / (positives * negatives)
        if fixed is None:
            return {"auc": auc}

        true_positives = _running_totals(gained)
        precision = true_positives / np.maximum(true_positives + false_positives, 1)
        allowed = false_positives <= (1 - fixed.specificity) * negatives + ROUNDING
        enough = np.argmax(true_positives >= fixed.sensitivity * positives - ROUNDING, axis=0)
        cost = false_positives[enough, np.arange(len(enough))]
        read_off = {
            "average_precision": _dot(gained, precision) / positives,
            "sensitivity_at_specificity": _dot(gained, allowed) / positives,
            "specificity_at_sensitivity": 1 - cost / negatives,
        }
        return {"auc": auc} | {
            name: np.where(np.isnan(auc), np.nan, values) for name, values in read_off.items()
        }

    return statistic


def _running_totals(rows: np.ndarray) -> np.ndarray:
    """`cumsum` down the rows, in half the time: numpy goes through one column after another."""
    totals, whole = rows.copy(), len(rows) - len(rows) % ROWS_AT_A_TIME
    blocks = totals[:whole].reshape(-1, ROWS_AT_A_TIME, rows.shape[1])
    for row in range(1, ROWS_AT_A_TIME):
        blocks[:, row] += blocks[:, row - 1]
    blocks[1:] += blocks[:-1, -1].cumsum(axis=0)[:, None]
    rest = totals[max(whole - 1, 0) :]
    rest[:] = rest.cumsum(axis=0)
    return totals


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("lr,lr->r", first, second)


def counts_by_threshold(
    truth: np.ndarray, scores: np.ndarray, weights: np.ndarray | float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """True and false positives as the threshold falls through each distinct score."""
    _, level_of = np.unique(-scores, return_inverse=True)
    true, false = (np.bincount(level_of, cases * weights).cumsum() for cases in (truth, ~truth))
    return true, false


def delong_variance(truth: np.ndarray, scores: np.ndarray, less: np.ndarray | None = None) -> float:
    """The variance of an AUC on independent cases (DeLong et al., Biometrics 1988).

    With `less`, another model's scores for the same cases, that of the difference in AUC.
    """
    placements = _placements(truth, scores)
    if less is not None:
        placements -= _placements(truth, less)
    by_class = placements[truth], placements[~truth]
    return math.fsum(shares.var(ddof=1) / len(shares) for shares in by_class)


def _placements(truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For each case, the share of the other class that is ranked rightly against it."""
    placements = np.empty(len(scores))
    placements[truth] = _share_below(scores[truth], scores[~truth])
    placements[~truth] = 1 - _share_below(scores[~truth], scores[truth])
    return placements


def _share_below(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    others = np.sort(others)
    twice_below = np.searchsorted(others, scores, "left") + np.searchsorted(others, scores, "right")
    return twice_below / (2 * len(others))
