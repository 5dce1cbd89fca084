"""A t-SNE map of features, for looking at how sites or classes lie."""

from typing import NamedTuple

import numpy as np

PRINCIPAL_AXES = 50
PERPLEXITY = 30


class Embedding(NamedTuple):
    rows: np.ndarray
    """Which rows of the features were placed, ascending."""
    points: np.ndarray
    """Their places, rows × 2."""


def embed(
    features: np.ndarray, groups: np.ndarray, *, seed: int = 0, most: int = 1000
) -> Embedding:
    """Place at most `most` rows in the plane, drawn evenly from the `groups` (sites, say).

    Rows that are close in the map are alike; the sizes of clusters and gaps mean nothing.
    """
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE

    rng = np.random.default_rng(seed)
    members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    share = max(1, most // len(members))
    rows = np.sort(np.concatenate([rng.permutation(indices)[:share] for indices in members]))
    chosen = np.asarray(features[rows], dtype=np.float64)
    if np.all(chosen == chosen[0]):
        return Embedding(rows, np.zeros((len(rows), 2)))
    reduced = PCA(min(PRINCIPAL_AXES, *chosen.shape), random_state=seed).fit_transform(chosen)
    tsne = TSNE(
        perplexity=min(PERPLEXITY, len(rows) / 4),
        init="pca" if reduced.shape[1] > 1 else "random",
        # From the principal axes, these plain steps keep about as many neighbours as the default.
        early_exaggeration=1,
        max_iter=250,
        angle=0.8,  # The coarsest that scikit-learn calls harmless, and far quicker.
        random_state=seed,
    )
    return Embedding(rows, tsne.fit_transform(reduced / reduced.std()))
