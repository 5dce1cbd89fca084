"""What follows from the confusion counts at the operating point."""

from collections.abc import Callable

import numpy as np

from medda.metrics.resampling import Bootstrap, Replicates, Statistic

FromRates = Callable[[np.ndarray, np.ndarray], np.ndarray]


def rate_formulas(prevalence: float | None) -> dict[str, FromRates]:
    """The ratios that are monotonic functions of sensitivity and specificity alone."""
    formulas: dict[str, FromRates] = {
        "positive_likelihood_ratio": lambda se, sp: se / (1 - sp),
        "negative_likelihood_ratio": lambda se, sp: (1 - se) / sp,
    }
    if prevalence is not None:
        odds = prevalence / (1 - prevalence)
        formulas["ppv_at_prevalence"] = lambda se, sp: se * odds / (se * odds + 1 - sp)
        formulas["npv_at_prevalence"] = lambda se, sp: sp / (sp + (1 - se) * odds)
    return formulas


def one_versus_rest(
    bootstrap: Bootstrap, truth: np.ndarray, called: np.ndarray, prevalence: float | None
) -> Statistic:
    cells = bootstrap.tally(2 * truth + called, 4)

    def statistic(weights: np.ndarray) -> Replicates:
        tn, fp, fn, tp = cells @ weights
        sensitivity, specificity = tp / (tp + fn), tn / (tn + fp)
        margins = (tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)
        return {
            "sensitivity": sensitivity,
            "specificity": specificity,
            "accuracy": (tp + tn) / (tp + tn + fp + fn),
            "balanced_accuracy": (sensitivity + specificity) / 2,
            "ppv": tp / (tp + fp),
            "npv": tn / (tn + fn),
            "f1": 2 * tp / (2 * tp + fp + fn),
            "mcc": (tp * tn - fp * fn) / np.sqrt(margins),
        } | {name: f(sensitivity, specificity) for name, f in rate_formulas(prevalence).items()}

    return statistic


def all_classes(
    bootstrap: Bootstrap, labels: np.ndarray, predictions: np.ndarray, classes: int
) -> Statistic:
    """Accuracy and Gorodkin's MCC, which are not means over the classes."""
    by_label, by_prediction = (bootstrap.tally(bins, classes) for bins in (labels, predictions))
    by_outcome = bootstrap.tally((labels == predictions).astype(int), 2)

    def statistic(weights: np.ndarray) -> Replicates:
        actual, called = by_label @ weights, by_prediction @ weights
        wrong, right = by_outcome @ weights
        cases = wrong + right
        covariance = right * cases - (actual * called).sum(axis=0)
        spreads = (cases**2 - (actual**2).sum(axis=0)) * (cases**2 - (called**2).sum(axis=0))
        return {"accuracy": right / cases, "mcc": covariance / np.sqrt(spreads)}

    return statistic


def confusion_counts(labels: np.ndarray, predictions: np.ndarray, classes: int) -> np.ndarray:
    """Cases by label (rows) and prediction (columns)."""
    return np.bincount(labels * classes + predictions, minlength=classes**2).reshape(classes, -1)
