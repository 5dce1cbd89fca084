"""Two descriptions of a 64×64 grey thumbnail: unit vectors, compared by their dot product.

An orientation, 0 to 7, is one of the flips and quarter turns of a square. Its bits say whether to
reverse the columns (1), to reverse the rows (2) and then to transpose (4).
"""

import numpy as np

SIDE = 64
TILE = 8
QUIET_TILE = 0.3
"""Detail, in grey levels, below which a tile is mostly rounding and counts for less."""


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-6)


def _cosine_basis(frequencies: int, length: int) -> np.ndarray:
    """The lowest rows of the orthonormal DCT-II matrix."""
    angles = np.pi / length * np.outer(np.arange(frequencies), np.arange(length) + 0.5)
    return _unit(np.cos(angles)).astype(np.float32)


IMAGE_BASIS = _cosine_basis(24, SIDE)
FREQUENCY = np.hypot(*np.indices((24, 24))).astype(np.float32)
EDGE_VALUES = FREQUENCY.size
TILE_BASIS = _cosine_basis(4, TILE)
BEYOND_LEVEL_AND_SLOPE = np.indices((4, 4)).sum(axis=0) >= 2

UNDOING = np.array([0, 1, 2, 3, 4, 6, 5, 7])
"""The orientation that undoes each. Only the two quarter turns are not their own inverse."""
_ROWS, _COLUMNS = (-1) ** np.indices(FREQUENCY.shape)
FLIP_SIGNS = np.array([np.ones_like(_ROWS), _COLUMNS, _ROWS, _COLUMNS * _ROWS], np.float32)
"""Reversing an axis of an image negates its odd frequencies along that axis."""


def edges(thumbnails: np.ndarray) -> np.ndarray:
    """The spectrum weighted by frequency, which amounts to the image's gradient.

    Plain pixels would not do: any two chest X-rays correlate through their shading. The highest
    frequencies, which resizing and compression alter, are left out.
    """
    spectra = IMAGE_BASIS @ _centred(thumbnails) @ IMAGE_BASIS.T
    return _unit((spectra * FREQUENCY).reshape(-1, EDGE_VALUES))


def texture(thumbnails: np.ndarray) -> np.ndarray:
    """Fine detail, with each tile given equal weight.

    A frame or field-of-view mask that all images share can dominate `edges`. Here it counts only
    for the tiles that it crosses.
    """
    count, across = len(thumbnails), SIDE // TILE
    tiles = _centred(thumbnails).reshape(count, across, TILE, across, TILE).swapaxes(2, 3)
    detail = (TILE_BASIS @ tiles @ TILE_BASIS.T)[..., BEYOND_LEVEL_AND_SLOPE]
    strength = np.linalg.norm(detail, axis=-1, keepdims=True)
    return _unit((detail / np.hypot(strength, QUIET_TILE * TILE)).reshape(count, -1))


def turn(thumbnails: np.ndarray, orientations: np.ndarray) -> np.ndarray:
    """Each thumbnail in the orientation given for it."""
    turned = thumbnails.copy()
    for bit, axis in ((1, 2), (2, 1)):
        flipped = orientations & bit > 0
        turned[flipped] = np.flip(turned[flipped], axis)
    return _transpose_some(turned, orientations)


def turn_edges(vectors: np.ndarray, orientations: np.ndarray) -> np.ndarray:
    """The `edges` that the thumbnails would have after `turn`."""
    spectra = FLIP_SIGNS[orientations % 4]
    spectra *= vectors.reshape(spectra.shape)
    return _transpose_some(spectra, orientations).reshape(vectors.shape)


def facing(vectors: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """The orientation that brings each of these `edges` closest to `direction`.

    It brings an image and its mirrored or turned copy to the same view, except in a near tie.
    """
    views = turn_edges(np.tile(direction, (len(UNDOING), 1)), UNDOING)
    return (vectors @ views.T).argmax(axis=1)


def _transpose_some(squares: np.ndarray, orientations: np.ndarray) -> np.ndarray:
    transposed = orientations >= 4
    squares[transposed] = squares[transposed].swapaxes(1, 2)
    return squares


def _centred(thumbnails: np.ndarray) -> np.ndarray:
    pixels = thumbnails.astype(np.float32)
    return pixels - pixels.mean(axis=(1, 2), keepdims=True)
