"""Decisions at a threshold: choosing it, what follows from the confusion counts, net benefit."""

import numpy as np
import scipy

from medda.metrics.calibration import finite_logits
from medda.metrics.estimate import Estimate
from medda.metrics.intervals import FromRates, resampled
from medda.metrics.resampling import Bootstrap, Replicates, Statistic


def best_threshold(
    probabilities: np.ndarray, is_positive: np.ndarray, rule: str, wanted: float | None = None
) -> float:
    """The middle, on the logit scale, of the range of thresholds that serves the rule best."""
    scores = finite_logits(probabilities)
    distinct = np.unique(scores)
    edges = np.concatenate([[distinct[0] - 2], distinct, [distinct[-1] + 2]])
    cuts = (edges[:-1] + edges[1:]) / 2
    positives, negatives = np.sort(scores[is_positive]), np.sort(scores[~is_positive])
    sensitivity = (len(positives) - np.searchsorted(positives, cuts)) / len(positives)
    specificity = np.searchsorted(negatives, cuts) / len(negatives)
    merit = sensitivity + specificity
    if wanted is not None:
        held = sensitivity if rule == "sensitivity" else specificity
        other = np.where(held >= wanted, merit - held, -1)
        merit = np.where(np.isclose(other, other.max(), rtol=0, atol=1e-12), held, -1)
    best = np.flatnonzero(np.isclose(merit, merit.max(), rtol=0, atol=1e-12))
    return float(scipy.special.expit(cuts[best[len(best) // 2]]))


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


def net_benefit(
    truth: np.ndarray,
    probabilities: np.ndarray,
    thresholds: np.ndarray,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """True positives less false ones weighted by each threshold's odds, per case.

    See Vickers and Elkin, Medical Decision Making 2006.
    """
    weights = np.ones(len(truth)) if weights is None else weights
    falling = np.argsort(-probabilities)
    reached = np.searchsorted(-probabilities[falling], -thresholds, side="right")
    true_positives, false_positives = (
        np.r_[0, np.cumsum((weights * cases)[falling])][reached] for cases in (truth, ~truth)
    )
    return (true_positives - false_positives * thresholds / (1 - thresholds)) / weights.sum()


def net_benefit_estimates(
    bootstrap: Bootstrap, truth: np.ndarray, probabilities: np.ndarray, thresholds: np.ndarray
) -> list[Estimate]:
    """The same at a few thresholds, with intervals."""
    column = thresholds[:, None]
    padded, labels, _, drawn = bootstrap.with_unseen(
        truth, np.zeros_like(truth), np.ones_like(truth)
    )
    gains = (probabilities[padded] >= column) * np.where(labels, 1, -column / (1 - column))
    gain, cases = drawn.totals(gains), np.bincount(drawn.patient_of)
    (replicates,) = drawn.replicate(lambda weights: {"net": gain @ weights / (cases @ weights)})
    return [
        resampled("net_benefit", values, bootstrap.patients, bootstrap.method)
        for values in replicates["net"]
    ]
