"""A site's own threshold: with a guarantee from labels, or by aligning scores without any."""

from bisect import bisect_left
from typing import Literal

import numpy as np

from medda.metrics.goals import one_sided_bounds
from medda.metrics.resampling import Bootstrap
from medda.metrics.sample_size import allowed_errors
from medda.metrics.summary import Scored, assess

Rate = Literal["sensitivity", "specificity"]


def guaranteed_threshold(
    rate: Rate, wanted: float, truth: np.ndarray, scores: np.ndarray, bootstrap: Bootstrap
) -> float | None:
    """The least costly threshold that has the wanted rate with 95% confidence; None if none has.

    It is an order statistic of one case from each patient: the Neyman-Pearson umbrella of Tong,
    Feng and Li (Sci Adv 2018). A weighted sample has no such statistic, and is searched instead.
    """
    is_counted = truth if rate == "sensitivity" else ~truth
    own = scores[is_counted]
    if not bootstrap.is_weighted:
        own = _one_each(own, bootstrap.patient_of[is_counted], bootstrap.seed)
    # From the threshold that makes no error on these cases, to the one that makes most.
    cuts = np.sort(own) if rate == "sensitivity" else np.nextafter(np.sort(own)[::-1], np.inf)

    def falls_short(cut: float) -> bool:
        called = (scores >= cut).astype(int)
        scored = Scored(truth.astype(int), np.column_stack([-scores, scores]), called, 1)
        return one_sided_bounds(rate, assess(scored, bootstrap), bootstrap).low < wanted

    if bootstrap.is_weighted or not len(cuts):
        errors = bisect_left(cuts.tolist(), True, key=falls_short) - 1
    else:
        errors = int(allowed_errors(np.array(len(cuts)), wanted))
    return None if errors < 0 else float(cuts[errors])


def _one_each(scores: np.ndarray, patients: np.ndarray, seed: int) -> np.ndarray:
    """A random case of each patient, whatever the order of the rows."""
    shuffled = np.random.default_rng(seed).permutation(np.lexsort((scores, patients)))
    return scores[shuffled[np.unique(patients[shuffled], return_index=True)[1]]]


def flag_rate(sensitivity: float, specificity: float, prevalence: float) -> float:
    return prevalence * sensitivity + (1 - prevalence) * (1 - specificity)


def threshold_flagging(share: float, scores: np.ndarray) -> float:
    """The threshold that calls this share of the scores positive, as nearly as ties allow.

    At the share that a reference would flag, this is the prediction alignment of Roschewitz et
    al. (Nat Commun 2023).
    """
    levels, counts = np.unique(scores, return_counts=True)
    flagged = counts[::-1].cumsum()[::-1] / len(scores)
    return float(levels[np.abs(flagged - share).argmin()])
