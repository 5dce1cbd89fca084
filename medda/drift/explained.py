"""How much of the difference between two sites a change in prevalence alone would make."""

import numpy as np
from scipy.optimize import nnls

SUM_TO_ONE = 1e3  # The weight that holds the fitted shares to a sum of one.


def share_explained_by_prevalence(
    source: np.ndarray, labels: np.ndarray, target: np.ndarray
) -> float:
    """From 0 to 1: the part of the squared gap between the sites' mean features that closes
    when the source's classes are mixed in the best other proportions.

    Features are measured in their spread within a class.
    """
    classes, positions = np.unique(labels, return_inverse=True)
    means = np.stack([source[labels == label].mean(axis=0) for label in classes])
    spread = (source - means[positions]).std(axis=0)
    spread = spread + 0.1 * spread.mean() + 1e-12  # A feature that never fires must not dominate.
    offsets = (means - source.mean(axis=0)) / spread
    gap = (target.mean(axis=0) - source.mean(axis=0)) / spread
    if not gap.any():
        return 0.0
    system = np.vstack([offsets.T, np.full(len(classes), SUM_TO_ONE)])
    shares, _ = nnls(system, np.append(gap, SUM_TO_ONE))
    return float(np.clip(1 - np.sum((gap - shares @ offsets) ** 2) / np.sum(gap**2), 0, 1))
