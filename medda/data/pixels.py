"""The preprocessed images of a list of cases, wherever they are held."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

THUMBNAIL_SIDE = 64
_THUMBNAIL_BYTES = THUMBNAIL_SIDE**2


class Store(Protocol):
    """Bytes in memory or on disk."""

    def view(self) -> np.ndarray: ...


class InMemory(NamedTuple):
    content: np.ndarray

    def view(self) -> np.ndarray:
        return self.content


class StoredCase(NamedTuple):
    """Where a case lies in a store: its thumbnail at `offset`, then its slices."""

    store: Store
    offset: int
    slices: int
    original_shape: tuple[int, int]
    digest: str
    treatment: str
    """Identifies the preprocessing and the scanner."""


class Pixels:
    """uint8 samples, each one slice of a case. Only `take` and `thumbnails` read any pixels."""

    def __init__(self, cases: Iterable[StoredCase], sample_shape: tuple[int, int, int]) -> None:
        self._cases = list(cases)
        self.sample_shape = sample_shape
        """Channels, rows and columns."""
        slices = np.array([case.slices for case in self._cases], np.int64)
        self.case_of = np.repeat(np.arange(len(slices)), slices)
        """The case of each sample, ascending."""
        self._first_sample = np.cumsum(slices) - slices

    def __len__(self) -> int:
        return len(self.case_of)

    @property
    def case_count(self) -> int:
        return len(self._cases)

    def take(self, sample_indices: ArrayLike) -> np.ndarray:
        """A new array of samples × channels × rows × columns."""
        samples = _positions(sample_indices, len(self))
        cases = self.case_of[samples]
        length = int(np.prod(self.sample_shape))
        within = _THUMBNAIL_BYTES + (samples - self._first_sample[cases]) * length
        return self._gather(cases, within, length).reshape(len(samples), *self.sample_shape)

    def select(self, case_indices: ArrayLike) -> "Pixels":
        """Some of the cases, in the order given or by a mask. No pixels are copied."""
        chosen = _positions(case_indices, self.case_count)
        return Pixels((self._cases[index] for index in chosen.tolist()), self.sample_shape)

    @classmethod
    def concatenate(cls, parts: Sequence["Pixels"]) -> "Pixels":
        shapes = {part.sample_shape for part in parts}
        if len(shapes) != 1:
            raise ValueError(f"Only pixels of one shape can be joined, not {sorted(shapes)}.")
        return cls((case for part in parts for case in part._cases), shapes.pop())

    @cached_property
    def digests(self) -> list[str]:
        """Of each case's content, whatever its path, the preprocessing or the scanner."""
        return [case.digest for case in self._cases]

    @cached_property
    def keys(self) -> list[str]:
        """Cases with equal keys have equal samples."""
        return [case.digest + case.treatment for case in self._cases]

    @cached_property
    def fingerprint(self) -> str:
        """One digest of all the samples, in order."""
        return hashlib.sha256(" ".join(self.keys).encode()).hexdigest()

    @cached_property
    def original_shapes(self) -> np.ndarray:
        """Cases × 2: rows and columns as decoded."""
        return np.array([case.original_shape for case in self._cases], np.int64).reshape(-1, 2)

    def thumbnails(self, case_indices: ArrayLike) -> np.ndarray:
        """Cases × 64 × 64 in grey, before any scanner or pipeline; of a volume, its middle."""
        cases = _positions(case_indices, self.case_count)
        gathered = self._gather(cases, np.zeros_like(cases), _THUMBNAIL_BYTES)
        return gathered.reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE)

    def _gather(self, cases: np.ndarray, within: np.ndarray, length: int) -> np.ndarray:
        gathered = np.empty((len(cases), length), np.uint8)
        for row, (index, skip) in enumerate(zip(cases.tolist(), within.tolist(), strict=True)):
            case = self._cases[index]
            start = case.offset + skip
            gathered[row] = case.store.view()[start : start + length]
        return gathered


def _positions(indices: ArrayLike, count: int) -> np.ndarray:
    """Indices as NumPy reads them, made plain: no mask and no counting from the end."""
    if (given := np.asarray(indices)).dtype == bool:
        return np.arange(count)[given]
    positions = given.astype(np.int64)
    if ((positions < -count) | (positions >= count)).any():
        raise IndexError(f"An index is out of range for {count} items.")
    return np.where(positions < 0, positions + count, positions)
