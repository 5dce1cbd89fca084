"""A change in the classes' shares between sites, judged without the target's labels.

`bbse` and `em` return ratios: target prevalence over source prevalence, for each class. Both assume
that each class looks the same at both sites. A new scanner breaks that, so no command relies on
them: they are here for research.
"""

import numpy as np
import scipy

# With two classes, about the least sensitivity + specificity − 1 that is worth inverting.
LEAST_SINGULAR_VALUE = 0.05
TINY = 1e-12
SUM_TO_ONE = 1e3  # The weight that holds the fitted shares to a sum of one.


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
    shares = np.bincount(target_decisions, minlength=len(confusion)) / len(target_decisions)
    return np.linalg.solve(confusion.T / confusion.sum(), shares).clip(min=0)


def em(source_mean: np.ndarray, target_probabilities: np.ndarray) -> np.ndarray:
    """The maximum likelihood, to which EM converges (Saerens et al.; Alexandari et al.).

    The probabilities must be calibrated; `source_mean` is their mean on source validation cases.
    EM's own updates need thousands of rounds for a rare class, so the maximum is sought directly.
    """
    likelihoods = np.maximum(target_probabilities, TINY, dtype=np.float64) / source_mean

    def loss_and_gradient(prior: np.ndarray) -> tuple[float, np.ndarray]:
        # Adding the sum puts the minimum where the shares add up to one.
        mixed = likelihoods @ prior
        return prior.sum() - np.log(mixed).mean(), 1 - (1 / mixed) @ likelihoods / len(mixed)

    bounds, options = [(TINY, None)] * len(source_mean), {"ftol": 0, "gtol": TINY}
    found = scipy.optimize.minimize(
        loss_and_gradient, source_mean, jac=True, bounds=bounds, options=options
    )
    return np.asarray(found.x / found.x.sum() / source_mean)


def reweight(probabilities: np.ndarray, ratios: np.ndarray) -> np.ndarray:
    """Move predictions, or the source's prevalence itself, to the target's prevalence."""
    weighted = probabilities * ratios
    return weighted / weighted.sum(axis=-1, keepdims=True)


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
    shares, _ = scipy.optimize.nnls(system, np.append(gap, SUM_TO_ONE))
    return float(np.clip(1 - np.sum((gap - shares @ offsets) ** 2) / np.sum(gap**2), 0, 1))
