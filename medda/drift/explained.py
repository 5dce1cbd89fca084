"""How much of the difference between two sites a change in prevalence alone would make."""

import numpy as np
from scipy.optimize import nnls

SUM_TO_ONE = 1e3  # The weight that holds the fitted shares to a sum of one.


def class_means(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A row for each class that occurs."""
    return np.stack([rows[labels == label].mean(axis=0) for label in np.unique(labels)])


def share_explained_by_prevalence(
    means_by_class: np.ndarray, own_mean: np.ndarray, other_mean: np.ndarray
) -> float:
    """From 0 to 1: the part of the squared gap between two sites' mean features that closes
    when one site's classes are mixed in the best other proportions."""
    offsets, gap = means_by_class - own_mean, other_mean - own_mean
    if not gap.any():
        return 0.0
    system = np.vstack([offsets.T, np.full(len(offsets), SUM_TO_ONE)])
    shares, _ = nnls(system, np.append(gap, SUM_TO_ONE))
    return float(np.clip(1 - np.sum((gap - shares @ offsets) ** 2) / np.sum(gap**2), 0, 1))
