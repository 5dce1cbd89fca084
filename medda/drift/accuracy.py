"""The target's accuracy, from confidence alone: average thresholded confidence (Garg et al.).

A threshold is set so that as many source validation cases fall under it as the model gets wrong.
Predictions that are confident and wrong go unnoticed, so no command relies on it: it is here
for research.
"""

import numpy as np


def atc_threshold(confidences: np.ndarray, correct: np.ndarray) -> float:
    """With k validation errors, the k-th smallest validation confidence."""
    errors = np.count_nonzero(~correct)
    return float(np.sort(confidences)[errors - 1]) if errors else -np.inf


def atc_threshold_from_quantiles(quantiles: np.ndarray, errors: int, cases: int) -> float:
    """`atc_threshold`, where only evenly spaced quantiles of the confidences were kept."""
    if not errors:
        return -np.inf
    rank = (errors - 1) / max(cases - 1, 1)
    return float(np.interp(rank, np.linspace(0, 1, len(quantiles)), quantiles))


def atc(threshold: float, target_confidences: np.ndarray) -> float:
    """The estimated accuracy: the share of target cases at or above the threshold."""
    return float(np.mean(target_confidences >= threshold))
