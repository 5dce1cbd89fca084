"""Finding copies of an image, also resized, re-encoded, mirrored or turned, in near-linear time."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from hashlib import blake2b
from itertools import chain, combinations, product

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from medda.data.duplicates_similarity import EDGE_VALUES, edges, facing, texture, turn, turn_edges
from medda.files import cache_folder
from medda.spilling import spill

MIN_SIMILARITY = 0.98
"""Correlation of `edges`. Re-encoded copies lie above it, neighbouring MRI slices just below."""
MIN_TEXTURE = 0.8
LARGEST_FULLY_LISTED = 32
TREES = 24
LEAF_SIZE = 64
BATCH = 1024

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
    graph = coo_array((np.ones(len(pairs)), (pairs["a"], pairs["b"])), shape=(count, count))
    return connected_components(graph, directed=False)[1]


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
    described = (edges(thumbnails(batch)).tobytes() for batch in _batches(len(sizes)))
    vectors = spill(described, EDGE_VALUES, cache_folder("pixels"))
    links = _as_frame(np.empty((0, 3)))
    groups, large = _in_large_group(links, sizes)
    for orientations, leaves in _random_trees(vectors):
        found = []
        for leaf in leaves:
            members = turn_edges(vectors[leaf], orientations[leaf])
            similarity = members @ members.T
            alike = np.triu(similarity >= MIN_SIMILARITY, k=1)
            alike &= ~(large[leaf, None] & (groups[leaf, None] == groups[leaf]))
            if alike.any():
                involved = alike.any(axis=0) | alike.any(axis=1)
                suspects = leaf[involved]
                detail = texture(turn(thumbnails(suspects), orientations[suspects]))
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
            orientations[batch] = facing(some, front)
            projections[batch] = turn_edges(some, orientations[batch]) @ directions
        order, node = np.arange(count), np.zeros(count, int)
        for level in range(depth):
            order = order[np.lexsort((projections[order, level], node))]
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
    tree = minimum_spanning_tree(coo_array((2 - similarity, (a, b)), shape=(len(large),) * 2))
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
