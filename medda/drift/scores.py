"""Scores that rank checkpoints and methods without target labels. Higher is better."""

import warnings

import numpy as np
from scipy.special import entr, log_softmax, softmax
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_mutual_info_score
from sklearn.preprocessing import scale

# Strong, because the domain classifier weighs the same rows that it was fitted to.
DOMAIN_CLASSIFIER_C = 0.01


def label_free_scores(
    validation_features: np.ndarray,
    validation_logits: np.ndarray,
    validation_labels: np.ndarray,
    target_features: np.ndarray,
    target_logits: np.ndarray,
    seed: int,
) -> dict[str, float]:
    """Every score, from a network's outputs on source validation and target images.

    Values that are not finite count as zero, so a diverged network scores as one that knows
    nothing.
    """
    validation_features, validation_logits, target_features, target_logits = (
        np.nan_to_num(np.asarray(values, dtype=np.float64), nan=0, posinf=0, neginf=0)
        for values in (validation_features, validation_logits, target_features, target_logits)
    )
    labels = np.asarray(validation_labels)
    losses = -log_softmax(validation_logits, axis=1)[np.arange(len(labels)), labels]
    weights = importance_weights(validation_features, target_features)
    probabilities = softmax(target_logits, axis=1)
    return {
        "source_validation": balanced_accuracy(labels, validation_logits.argmax(axis=1)),
        "importance_weighted": importance_weighted(losses, weights),
        "dev": dev(losses, weights),
        "information_maximisation": information_maximisation(probabilities),
        "bnm": bnm(probabilities),
        "class_ami": class_ami(target_features, probabilities, seed),
    }


def balanced_accuracy(labels: np.ndarray, predictions: np.ndarray) -> float:
    """Mean recall over the classes that occur in `labels`."""
    return float(np.mean([np.mean(predictions[labels == c] == c) for c in np.unique(labels)]))


def importance_weights(source_features: np.ndarray, target_features: np.ndarray) -> np.ndarray:
    """The target's density over the source's at each source row, scaled to a mean of 1.

    Unscaled weights vanish as the domains separate, which would make the worst-aligned network
    look free of loss.
    """
    count = len(source_features)
    pooled = np.concatenate([source_features, target_features])
    with warnings.catch_warnings(action="ignore"):  # Dead features and a loose fit are both fine.
        pooled = scale(pooled)
        classifier = LogisticRegression(C=DOMAIN_CLASSIFIER_C, max_iter=30, tol=1e-3)
        classifier.fit(pooled, np.arange(len(pooled)) >= count)
    return count * softmax(classifier.decision_function(pooled[:count]))


def importance_weighted(losses: np.ndarray, weights: np.ndarray) -> float:
    """Minus the source validation loss, weighted to resemble the target (Sugiyama et al.)."""
    return -float(np.mean(weights * losses))


def dev(losses: np.ndarray, weights: np.ndarray) -> float:
    """Deep embedded validation (You et al.), in the form that bounds the weights.

    They are divided by their maximum and shifted to a mean of 1. The control variate,
    mean(w) − 1, is then zero and drops out.
    """
    bounded = weights / weights.max()
    return importance_weighted(losses, bounded - bounded.mean() + 1)


def information_maximisation(probabilities: np.ndarray) -> float:
    """Entropy of the mean prediction less the mean entropy. Favours balanced classes."""
    return float(entr(probabilities.mean(axis=0)).sum() - entr(probabilities).sum(axis=1).mean())


def bnm(probabilities: np.ndarray) -> float:
    """Nuclear norm of the predictions, per row. Compare it only on the same target images."""
    return float(np.linalg.norm(probabilities, "nuc") / len(probabilities))


def class_ami(features: np.ndarray, probabilities: np.ndarray, seed: int) -> float:
    """Adjusted mutual information between the predictions and k-means clusters of features."""
    predictions = probabilities.argmax(axis=1)
    classes = probabilities.shape[1]
    # Both would agree perfectly and say nothing: one cluster in all, or one for each row.
    if len(np.unique(predictions)) == 1 or len(features) <= classes:
        return 0.0
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        clusters = KMeans(classes, n_init=2, max_iter=30, random_state=seed).fit_predict(features)
    return float(adjusted_mutual_info_score(predictions, clusters))
