"""Finding copies of an image, also resized, re-encoded, mirrored or turned, in near-linear time.

A thumbnail has two descriptions, `_edges` and `_texture`: unit vectors, compared by their dot
product. An orientation, 0 to 7, is one of the flips and quarter turns of a square. Its bits say
whether to reverse the columns (1), to reverse the rows (2) and then to transpose (4).
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from hashlib import blake2b
from itertools import chain, combinations, product

import numpy as np
import pandas as pd
import scipy

from medda.array_store import spill
from medda.data.pixels import THUMBNAIL_SIDE
from medda.tables.units import connect

MIN_SIMILARITY = 0.98
"""Correlation of `_edges`. Re-encoded copies lie above it, neighbouring MRI slices just below."""
MIN_TEXTURE = 0.8
LARGEST_FULLY_LISTED = 32
TREES = 24
LEAF_SIZE = 64
BATCH = 1024

TILE = 8
QUIET_TILE = 0.3
"""Detail, in grey levels, below which a tile is mostly rounding and counts for less."""
FREQUENCY = np.hypot(*np.indices((24, 24))).astype(np.float32)
EDGE_VALUES = FREQUENCY.size
BEYOND_LEVEL_AND_SLOPE = np.indices((4, 4)).sum(axis=0) >= 2
UNDOING = np.array([0, 1, 2, 3, 4, 6, 5, 7])
"""The orientation that undoes each. Only the two quarter turns are not their own inverse."""
_ROWS, _COLUMNS = (-1) ** np.indices(FREQUENCY.shape)
FLIP_SIGNS = np.array([np.ones_like(_ROWS), _COLUMNS, _ROWS, _COLUMNS * _ROWS], np.float32)
"""Reversing an axis of an image negates its odd frequencies along that axis."""

Pair = tuple[int, int, float]
Thumbnails = Callable[[np.ndarray], np.ndarray]
"""Reads those at some positions (uint8, n×64×64), so that they are never all in memory."""


def find_duplicates(thumbnails: Thumbnails, count: int) -> pd.DataFrame:
    """Pairs `a < b` of positions among `count` images, and their `similarity`.

    Identical thumbnails have similarity 1. Of a group with more than 32 members, only enough pairs
    to connect it are listed: `duplicate_groups` says which images belong together. The result does
    not depend on the order of the input, beyond exchanging identical thumbnails.
    """
    copies = _identical_sets(thumbnails, count)
    sizes = np.array([len(positions) for positions in copies], int)
    distinct = np.array([positions[0] for positions in copies], int)
    links = _link_similar(lambda some: thumbnails(distinct[some]), sizes)
    pairs = _list_pairs(copies, links, _in_large_group(links, sizes)[1])
    ordered = sorted((min(a, b), max(a, b), similarity) for a, b, similarity in pairs)
    return _as_frame(np.array(ordered, float).reshape(-1, 3))


def duplicate_groups(pairs: pd.DataFrame, count: int) -> np.ndarray:
    """For each of `count` images, a number that it shares with its copies and their copies."""
    return connect(count, [pairs[["a", "b"]].to_numpy(np.int64)])


def _as_frame(rows: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=["a", "b", "similarity"]).astype({"a": int, "b": int})


def _batches(count: int) -> list[np.ndarray]:
    return np.split(np.arange(count), range(BATCH, count, BATCH)) if count else []


def _identical_sets(thumbnails: Thumbnails, count: int) -> list[list[int]]:
    """Positions of each distinct thumbnail, ordered by content so that input order is forgotten."""
    by_digest = defaultdict(list)
    for position, thumbnail in enumerate(chain.from_iterable(map(thumbnails, _batches(count)))):
        by_digest[blake2b(thumbnail.tobytes(), digest_size=16).digest()].append(position)
    return [by_digest[digest] for digest in sorted(by_digest)]


def _link_similar(thumbnails: Thumbnails, sizes: np.ndarray) -> pd.DataFrame:
    """Compare distinct thumbnails, which stand for `sizes` images each, within small leaves."""
    described = (_edges(thumbnails(batch)).tobytes() for batch in _batches(len(sizes)))
    vectors = spill(described, np.float32).reshape(-1, EDGE_VALUES)
    links = _as_frame(np.empty((0, 3)))
    groups, large = _in_large_group(links, sizes)
    for orientations, leaves in _random_trees(vectors):
        found = []
        for leaf in leaves:
            members = _turn_edges(vectors[leaf], orientations[leaf])
            similarity = members @ members.T
            alike = np.triu(similarity >= MIN_SIMILARITY, k=1)
            alike &= ~(large[leaf, None] & (groups[leaf, None] == groups[leaf]))
            if alike.any():
                involved = alike.any(axis=0) | alike.any(axis=1)
                suspects = leaf[involved]
                detail = _texture(_turn(thumbnails(suspects), orientations[suspects]))
                alike[np.ix_(involved, involved)] &= detail @ detail.T >= MIN_TEXTURE
                first, second = np.nonzero(alike)
                found.append(np.column_stack([leaf[first], leaf[second], similarity[alike]]))
        if found:
            links = _as_frame(np.concatenate([links.to_numpy(), *found]))
            links = links.drop_duplicates(["a", "b"])
            groups, large = _in_large_group(links, sizes)
            links = _thin_large_groups(links, large)
    return links


def _random_trees(vectors: np.ndarray) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
    """The leaves of trees that halve the vectors again and again along random directions.

    Close vectors seldom part, so they share a leaf in at least one tree. Halving at the median
    keeps every leaf small, however alike the images are (Dasgupta and Freund, 2008).

    Each tree first turns every image to face a random direction, and gives those orientations with
    its leaves. Copies then lie the same way round, and a near tie in one tree is none in the next.
    """
    count = len(vectors)
    depth = math.ceil(math.log2(max(count / LEAF_SIZE, 1)))
    rng = np.random.default_rng(0)
    orientations, projections = np.empty(count, int), np.empty((count, depth), np.float32)
    for _ in range(TREES):
        front = rng.standard_normal(EDGE_VALUES, np.float32)
        directions = rng.standard_normal((EDGE_VALUES, depth), np.float32)
        for batch in _batches(count):
            some = vectors[batch]
            orientations[batch] = _facing(some, front)
            projections[batch] = _turn_edges(some, orientations[batch]) @ directions
        order, node = np.arange(count), np.zeros(count, int)
        span = float(np.ptp(projections)) + 1 if depth else 0
        for level in range(depth):  # One key for both sorts far sooner than two.
            order = order[np.argsort(span * node + projections[order, level])]
            node = np.arange(count) * 2 ** (level + 1) // count
        leaves = np.split(order, np.flatnonzero(np.diff(node)) + 1)
        yield orientations.copy(), [np.sort(leaf) for leaf in leaves]


def _in_large_group(links: pd.DataFrame, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each distinct thumbnail's group, and whether that is too large to list in full."""
    groups = duplicate_groups(links, len(sizes))
    return groups, np.bincount(groups, weights=sizes)[groups] > LARGEST_FULLY_LISTED


def _thin_large_groups(links: pd.DataFrame, large: np.ndarray) -> pd.DataFrame:
    """Keep only the strongest links that hold each large group together."""
    crowded = large[links["a"]]
    a, b, similarity = (links[name].to_numpy()[crowded] for name in links)
    tree = scipy.sparse.csgraph.minimum_spanning_tree(
        scipy.sparse.coo_array((2 - similarity, (a, b)), shape=(len(large),) * 2)
    )
    kept = tree.tocoo()
    thinned = np.column_stack([kept.row, kept.col, 2 - kept.data])
    return _as_frame(np.concatenate([links[~crowded].to_numpy(), thinned]))


def _list_pairs(copies: list[list[int]], links: pd.DataFrame, large: np.ndarray) -> Iterator[Pair]:
    for positions, is_large in zip(copies, large, strict=True):
        pairs = product(positions[:1], positions[1:]) if is_large else combinations(positions, 2)
        yield from ((a, b, 1.0) for a, b in pairs)
    for first, second, similarity in links.itertuples(index=False):
        most = 1 if large[first] else None
        pairs = product(copies[first][:most], copies[second][:most])
        yield from ((a, b, min(round(similarity, 4), 0.9999)) for a, b in pairs)


def _edges(thumbnails: np.ndarray) -> np.ndarray:
    """The spectrum weighted by frequency, which amounts to the image's gradient.

    Plain pixels would not do: any two chest X-rays correlate through their shading. The highest
    frequencies, which resizing and compression alter, are left out.
    """
    basis = _cosine_basis(len(FREQUENCY), THUMBNAIL_SIDE)
    spectra = basis @ _centred(thumbnails) @ basis.T
    return _unit((spectra * FREQUENCY).reshape(-1, EDGE_VALUES))


def _texture(thumbnails: np.ndarray) -> np.ndarray:
    """Fine detail, with each tile given equal weight.

    A frame or field-of-view mask that all images share can dominate `_edges`. Here it counts only
    for the tiles that it crosses.
    """
    count, across = len(thumbnails), THUMBNAIL_SIDE // TILE
    tiles = _centred(thumbnails).reshape(count, across, TILE, across, TILE).swapaxes(2, 3)
    basis = _cosine_basis(len(BEYOND_LEVEL_AND_SLOPE), TILE)
    detail = (basis @ tiles @ basis.T)[..., BEYOND_LEVEL_AND_SLOPE]
    strength = np.linalg.norm(detail, axis=-1, keepdims=True)
    return _unit((detail / np.hypot(strength, QUIET_TILE * TILE)).reshape(count, -1))


def _turn(thumbnails: np.ndarray, orientations: np.ndarray) -> np.ndarray:
    """Each thumbnail in the orientation given for it."""
    turned = thumbnails.copy()
    for bit, axis in ((1, 2), (2, 1)):
        flipped = orientations & bit > 0
        turned[flipped] = np.flip(turned[flipped], axis)
    return _transpose_some(turned, orientations)


def _turn_edges(vectors: np.ndarray, orientations: np.ndarray) -> np.ndarray:
    """The `_edges` that the thumbnails would have after `_turn`."""
    spectra = FLIP_SIGNS[orientations % 4]
    spectra *= vectors.reshape(spectra.shape)
    return _transpose_some(spectra, orientations).reshape(vectors.shape)


def _facing(vectors: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """The orientation that brings each of these `_edges` closest to `direction`.

    It brings an image and its mirrored or turned copy to the same view, except in a near tie.
    """
    views = _turn_edges(np.tile(direction, (len(UNDOING), 1)), UNDOING)
    return (vectors @ views.T).argmax(axis=1)


def _transpose_some(squares: np.ndarray, orientations: np.ndarray) -> np.ndarray:
    transposed = orientations >= 4
    squares[transposed] = squares[transposed].swapaxes(1, 2)
    return squares


def _centred(thumbnails: np.ndarray) -> np.ndarray:
    pixels = thumbnails.astype(np.float32)
    return pixels - pixels.mean(axis=(1, 2), keepdims=True)


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-6)


@cache
def _cosine_basis(frequencies: int, length: int) -> np.ndarray:
    """The lowest rows of the orthonormal DCT-II matrix."""
    angles = np.pi / length * np.outer(np.arange(frequencies), np.arange(length) + 0.5)
    return _unit(np.cos(angles)).astype(np.float32)
