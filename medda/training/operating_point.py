"""Calibration and the decision threshold, both from source validation cases alone."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, logit

from medda.recipe.schema import DecisionSettings
from medda.runs.card import Calibration, Decision, SourceSummary

SCALE_BOUNDS = (1e-3, 1e3)  # Of 1 / temperature; positive, so that the ranking is never reversed.


def fit_calibration(logits: np.ndarray, labels: np.ndarray) -> Calibration:
    """Temperature and biases by likelihood, with Platt's softened labels.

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
    return Calibration(temperature=1 / scale, bias=tuple(bias))


def fit_decision(
    probabilities: np.ndarray,
    labels: np.ndarray,
    classes: tuple[str, ...],
    positive_class: str | None,
    settings: DecisionSettings,
) -> Decision:
    if positive_class is None:
        return Decision(rule="balanced_argmax")
    positive = classes.index(positive_class)
    threshold = best_threshold(probabilities[:, positive], labels == positive, settings)
    return Decision(
        rule=settings.rule,
        wanted=settings.wanted,
        positive_class=positive_class,
        threshold=threshold,
    )


def best_threshold(
    probabilities: np.ndarray, is_positive: np.ndarray, settings: DecisionSettings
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
    if settings.wanted is not None:
        held = sensitivity if settings.rule == "sensitivity" else specificity
        other = np.where(held >= settings.wanted, merit - held, -1)
        merit = np.where(np.isclose(other, other.max(), rtol=0, atol=1e-12), held, -1)
    best = np.flatnonzero(np.isclose(merit, merit.max(), rtol=0, atol=1e-12))
    return float(expit(cuts[best[len(best) // 2]]))


def summarise_source(
    probabilities: np.ndarray,
    labels: np.ndarray,
    classes: tuple[str, ...],
    decision: Decision,
    units: int,
) -> SourceSummary:
    one_hot = np.eye(len(classes), dtype=int)
    prevalence = one_hot[labels].mean(axis=0)
    decided = decision.apply(probabilities, classes, prevalence)
    return SourceSummary(
        prevalence=prevalence.tolist(),
        mean_probabilities=probabilities.mean(axis=0).tolist(),
        confusion=(one_hot[labels].T @ one_hot[decided]).tolist(),
        validation_units=units,
        confidence_quantiles=np.percentile(probabilities.max(axis=1), np.arange(101)).tolist(),
    )
