"""Net benefit (Vickers and Elkin, Medical Decision Making 2006)."""

import numpy as np

from medda.metrics.estimate import Estimate
from medda.metrics.intervals import resampled
from medda.metrics.resampling import Bootstrap


def net_benefit(truth: np.ndarray, probabilities: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """True positives less false ones weighted by each threshold's odds, per case."""
    true_positives, false_positives = (
        len(group) - np.searchsorted(np.sort(group), thresholds)
        for group in (probabilities[truth], probabilities[~truth])
    )
    return (true_positives - false_positives * thresholds / (1 - thresholds)) / len(truth)


def net_benefit_estimates(
    bootstrap: Bootstrap, truth: np.ndarray, probabilities: np.ndarray, thresholds: np.ndarray
) -> list[Estimate]:
    """The same at a few thresholds, with intervals."""
    column = thresholds[:, None]
    gains = (probabilities >= column) * np.where(truth, 1, -column / (1 - column))
    gain, cases = bootstrap.totals(gains), np.bincount(bootstrap.patient_of)
    (replicates,) = bootstrap.replicate(lambda weights: {"net": gain @ weights / (cases @ weights)})
    return [
        resampled("net_benefit", values, bootstrap.patients, bootstrap.method)
        for values in replicates["net"]
    ]
