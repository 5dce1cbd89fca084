"""Fitting a calibration and a threshold to labelled cases."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, logit

SCALE_BOUNDS = (1e-3, 1e3)  # Of 1 / temperature; positive, so that the ranking is never reversed.


def fit_temperature_and_biases(
    logits: np.ndarray, labels: np.ndarray
) -> tuple[float, tuple[float, ...]]:
    """By likelihood, with Platt's softened labels.

    Without softening, a validation set that is classified perfectly would give certainties.
    """
    count = logits.shape[1]
    doubt = 1 / (np.bincount(labels, minlength=count)[labels, None] + 2)
    targets = np.where(np.eye(count, dtype=bool)[labels], 1 - doubt, doubt / (count - 1))

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        log_probabilities = log_softmax(parameters[0] * logits + parameters[1:], axis=1)
        residuals = (np.exp(log_probabilities) - targets) / len(labels)
        gradient = np.append((residuals * logits).sum(), residuals.sum(axis=0))
        return -(targets * log_probabilities).sum() / len(labels), gradient

    start, bounds = np.append(1.0, np.zeros(count)), [SCALE_BOUNDS] + [(None, None)] * count
    scale, *bias = minimize(loss_and_gradient, start, jac=True, bounds=bounds, tol=1e-10).x
    return 1 / scale, tuple(bias)


def best_threshold(
    probabilities: np.ndarray, is_positive: np.ndarray, rule: str, wanted: float | None = None
) -> float:
    """The middle, on the logit scale, of the range of thresholds that serves the rule best."""
    scores = logit(np.clip(probabilities, 1e-12, 1 - 1e-12))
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
    return float(expit(cuts[best[len(best) // 2]]))
