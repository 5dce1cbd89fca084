"""Closed-form maps that align fixed features. Each is one matrix, and holds no row of the data."""

import numpy as np
from scipy.linalg import eigh
from sklearn.metrics import pairwise_distances_argmin
from sklearn.preprocessing import normalize

from medda.errors import InputError


def linear_coral(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The d×d matrix (Cov(S) + I)^−½·(Cov(T) + I)^½. It multiplies source rows only, uncentred.

    Sun et al., "Return of Frustratingly Easy Domain Adaptation".
    """
    if min(len(source), len(target)) < 2:
        raise InputError("Linear CORAL needs at least two images from each site. Add images.")
    return _covariance_power(source, -0.5) @ _covariance_power(target, 0.5)


def tca(
    source: np.ndarray, target: np.ndarray, dim: int = 30, regularisation: float = 1.0
) -> np.ndarray:
    """The d×`dim` directions that keep variance while the sites' means agree. Apply with `embed`.

    Pan et al., "Domain Adaptation via Transfer Component Analysis".
    """
    problem = _TransferProblem(source, target, dim, regularisation)
    return problem.solve([problem.site_contrast])


def jda(
    source: np.ndarray,
    labels: np.ndarray,
    target: np.ndarray,
    dim: int = 30,
    regularisation: float = 1.0,
    rounds: int = 10,
) -> np.ndarray:
    """As `tca`, which is its first round; later rounds also align each class's means.

    Long et al., "Transfer Feature Learning with Joint Distribution Adaptation".

    A target row takes the label of its nearest source row in the round before.
    """
    problem = _TransferProblem(source, target, dim, regularisation)
    projection = problem.solve([problem.site_contrast])
    marginal = np.sqrt(len(np.unique(labels))) * problem.site_contrast
    for _ in range(rounds - 1):
        nearest = pairwise_distances_argmin(embed(target, projection), embed(source, projection))
        guesses = labels[nearest]
        by_class = [_contrast(labels == label, guesses == label) for label in np.unique(guesses)]
        projection = problem.solve([marginal, *by_class])
    return projection


def embed(features: np.ndarray, projection: np.ndarray) -> np.ndarray:
    """Project either site's rows with a matrix from `tca` or `jda`, to rows of unit length."""
    return normalize(features @ projection)


class _TransferProblem:
    """(XᵀMX + λI)·a = ν·X̃ᵀX̃·a, for pooled unit-length rows X and their centred form X̃.

    M = EEᵀ / ‖EEᵀ‖_F for a few contrasts E, so the N×N matrix is never formed.
    """

    def __init__(
        self, source: np.ndarray, target: np.ndarray, dim: int, regularisation: float
    ) -> None:
        width = source.shape[1]
        if not 1 <= dim <= width:
            raise InputError(f"dim must be from 1 to the features' width, {width}, not {dim}.")
        if not regularisation > 0:
            raise InputError(f"regularisation must be above 0, not {regularisation}.")
        self.rows = normalize(np.concatenate([source, target], dtype=np.float64), copy=False)
        mean = self.rows.mean(0)
        self.scatter = self.rows.T @ self.rows - len(self.rows) * np.outer(mean, mean)
        self.ridge = regularisation * np.eye(width)
        self.kept = (width - dim, width - 1)
        self.site_contrast = _contrast(np.ones(len(source)), np.ones(len(target)))

    def solve(self, contrasts: list[np.ndarray]) -> np.ndarray:
        """The eigenvectors of smallest ν, as unit columns."""
        stacked = np.stack(contrasts)
        gaps = stacked @ self.rows
        mismatch = gaps.T @ gaps / np.linalg.norm(stacked @ stacked.T) + self.ridge
        # With the sides exchanged the scatter may be singular, as it is with few rows.
        _, vectors = eigh(self.scatter, mismatch, subset_by_index=self.kept)
        return normalize(vectors[:, ::-1], axis=0)


def _contrast(in_source: np.ndarray, in_target: np.ndarray) -> np.ndarray:
    """Row weights that give the mean of the marked source rows less that of the target's."""
    return np.concatenate([in_source / in_source.sum(), in_target / -in_target.sum()])


def _covariance_power(rows: np.ndarray, power: float) -> np.ndarray:
    values, vectors = eigh(np.cov(rows, rowvar=False) + np.eye(rows.shape[1]))
    return (vectors * values**power) @ vectors.T
