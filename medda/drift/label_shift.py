"""The target's class prevalence, from a model's outputs alone.

Both estimators assume that each class looks the same at both sites and only their shares differ.
They return ratios: target prevalence over source prevalence, for each class.
"""

import numpy as np

# With two classes, about the least sensitivity + specificity − 1 that is worth inverting.
LEAST_SINGULAR_VALUE = 0.05


def confusion_counts(labels: np.ndarray, decisions: np.ndarray, classes: int) -> np.ndarray:
    """Cases by label (rows) and decision (columns)."""
    cells = np.bincount(labels * classes + decisions, minlength=classes**2)
    return cells.reshape(classes, classes)


def is_invertible(confusion: np.ndarray) -> bool:
    """Whether the decisions tell every class from the others well enough for `bbse`."""
    per_class = confusion.sum(axis=1, keepdims=True)
    if not per_class.all():
        return False
    return bool(np.linalg.norm(confusion / per_class, -2) >= LEAST_SINGULAR_VALUE)


def bbse(confusion: np.ndarray, target_decisions: np.ndarray) -> np.ndarray:
    """Black-box shift estimation (Lipton et al.): undo the source's known confusions.

    `confusion` counts source validation cases by label (rows) and decision (columns).
    """
    if not is_invertible(confusion):
        raise ValueError("The confusion matrix is too close to singular for BBSE.")
    return unclipped_bbse(confusion, target_decisions).clip(min=0)


def unclipped_bbse(confusion: np.ndarray, target_decisions: np.ndarray) -> np.ndarray:
    """A negative ratio means that no prevalence could have produced these decisions."""
    shares = np.bincount(target_decisions, minlength=len(confusion)) / len(target_decisions)
    return np.linalg.solve(confusion.T / confusion.sum(), shares)


def em(
    source_mean: np.ndarray,
    target_probabilities: np.ndarray,
    *,
    tolerance: float = 1e-6,
    max_updates: int = 100,
) -> np.ndarray:
    """Maximum likelihood by expectation-maximisation (Saerens et al.; Alexandari et al.).

    The probabilities must be calibrated; `source_mean` is their mean on source validation cases.
    """
    likelihoods = target_probabilities / source_mean
    prior = source_mean
    for _ in range(max_updates):
        previous = prior
        prior = prior * ((1 / (likelihoods @ prior)) @ likelihoods) / len(likelihoods)
        if np.abs(prior - previous).max() <= tolerance:
            break
    return prior / source_mean


def reweight(probabilities: np.ndarray, ratios: np.ndarray) -> np.ndarray:
    """Move predictions, or the source's prevalence itself, to the target's prevalence."""
    weighted = probabilities * ratios
    return weighted / weighted.sum(axis=-1, keepdims=True)
