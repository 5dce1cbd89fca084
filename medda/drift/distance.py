"""Whether two sets of features differ, and by how much, with the patient as the unit.

Time and memory are linear in the count: the kernel is never formed, only random features whose
inner products approximate it (Rahimi and Recht).
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from medda.metrics.estimate import Estimate
from medda.metrics.summary import summarise

FOLDS = 5
LEAST_PATIENTS = FOLDS
FREQUENCIES = 192
BANDWIDTHS = (0.5, 1.0, 2.0)
PERMUTATIONS = 1999
PERMUTATIONS_PER_BLOCK = 200


@dataclass(frozen=True)
class MMDTest:
    mmd: float
    """The unbiased estimate of the squared discrepancy; it can fall slightly below zero."""
    p_value: float


@dataclass(frozen=True)
class Separability:
    auc: Estimate
    a_distance: float
    """Ben-David et al.'s proxy, 2(1 − 2 × balanced error): 0 for alike, 2 for disjoint."""


def separability(
    features: np.ndarray, is_target: np.ndarray, patients: np.ndarray, seed: int
) -> Separability:
    """How well a classifier tells the sites apart on patients that it has not seen.

    A patient number that occurs at both sites is held out from both at once.
    """
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(seed)
    inputs = np.hstack([features, fourier_features(features, rng)])
    fold_of = _folds(is_target, patients, rng)
    scores = np.empty(len(inputs))
    for fold in np.unique(fold_of):
        held_out = fold_of == fold
        classifier = LogisticRegression(class_weight="balanced", max_iter=1000)
        with threadpool_limits(1, "blas"):  # NumPy's and SciPy's threads would spin in turn.
            classifier.fit(inputs[~held_out], is_target[~held_out])
        scores[held_out] = classifier.decision_function(inputs[held_out])
    by_site = np.column_stack([-scores, scores])
    metrics = summarise(is_target, by_site, scores > 0, patients, positive=1, seed=seed)
    error = (np.mean(scores[is_target] <= 0) + np.mean(scores[~is_target] > 0)) / 2
    return Separability(metrics["auc"], max(0.0, float(2 * (1 - 2 * error))))


def mmd_test(
    features: np.ndarray, is_target: np.ndarray, patients: np.ndarray, seed: int
) -> MMDTest:
    """Maximum mean discrepancy (Gretton et al.), against shuffles of whole patients between sites.

    Each patient counts once. The statistic is studentised, since patients with one image vary
    more than those with many, and one site may have mostly the first kind.
    """
    rng = np.random.default_rng(seed)
    mapped = pd.DataFrame(fourier_features(features, rng)).groupby([is_target, patients]).mean()
    sides = mapped.index.get_level_values(0).to_numpy(dtype=float)
    centred = (mapped - mapped.mean()).to_numpy()
    (mmd,), (observed,) = _discrepancies(centred, sides[None])
    as_large = 1
    for done in range(0, PERMUTATIONS, PERMUTATIONS_PER_BLOCK):
        block = np.tile(sides, (min(PERMUTATIONS_PER_BLOCK, PERMUTATIONS - done), 1))
        _, shuffled = _discrepancies(centred, rng.permuted(block, axis=1))
        as_large += int(np.count_nonzero(shuffled >= observed - 1e-9 * (1 + abs(observed))))
    return MMDTest(float(mmd), as_large / (PERMUTATIONS + 1))


def fourier_features(features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Unit rows whose inner products approximate a mean of Gaussian kernels.

    The bandwidths are multiples of the rows' root-mean-square distance from their centre.
    """
    spread = np.sqrt(features.var(axis=0).sum()) or 1.0
    bandwidths = spread * np.resize(BANDWIDTHS, FREQUENCIES)
    angles = features @ (rng.standard_normal((features.shape[1], FREQUENCIES)) / bandwidths)
    return np.hstack([np.cos(angles), np.sin(angles)]) / np.sqrt(FREQUENCIES)


def _discrepancies(centred: np.ndarray, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row of 0/1 `sides`: the squared MMD, and its ratio to the sampling noise."""
    targets = sides[0].sum()
    sources = len(centred) - targets
    squares = np.square(centred).sum(axis=1)
    # The rows sum to zero, so the source's sum is minus the target's.
    squared_sum = np.square(sides @ centred).sum(axis=1)
    target_squares = sides @ squares
    noise = sum(
        (own_squares - squared_sum / count) / (count * (count - 1))
        for own_squares, count in (
            (target_squares, targets),
            (squares.sum() - target_squares, sources),
        )
    )
    mmd = squared_sum * (1 / targets + 1 / sources) ** 2 - noise
    return mmd, mmd / np.maximum(noise, 1e-12)


def _folds(is_target: np.ndarray, patients: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Deal patients out in random order, site by site, so that every fold holds both sites."""
    _, patient_of = np.unique(patients, return_inverse=True)
    target_share = np.bincount(patient_of, is_target) / np.bincount(patient_of)
    order = np.lexsort((rng.random(len(target_share)), target_share))
    return (np.argsort(order) % FOLDS)[patient_of]
