"""What every decoder returns, and the limits and scaling that they share."""

import hashlib
import re
import struct
import zlib
from dataclasses import dataclass
from gzip import BadGzipFile
from zipfile import BadZipFile

import numpy as np

from medda.errors import InputError

MOST_PIXELS = 80_000_000
"""In one image or slice. The largest mammograms have about half as many."""
MOST_VOXELS = 2**31
"""In one volume, each colour channel counted: 8,192 CT slices of 512 × 512."""
MOST_INFLATION = 1032
"""How many bytes one byte can stand for in a deflate stream (zip, gzip, PNG)."""

_DETECTOR_DEPTHS = (8, 10, 12, 14, 16)
_DAMAGE = (EOFError, struct.error, zlib.error, BadGzipFile, BadZipFile)
_WORDS_FOR_DAMAGE = re.compile(
    "truncated|broken|not enough image data|failed to read next frame", re.IGNORECASE
)
"""Pillow and libpng have no error type of their own for it."""


class DecodingError(Exception):
    """Why a decoder gave up, as a phrase that can follow the file's name."""


class UnreadableImageError(InputError):
    """A case has no usable pixels."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(name, reason)
        self.name, self.reason = name, reason

    def __str__(self) -> str:
        return f"Cannot read {self.name}: {self.reason}."


@dataclass(frozen=True)
class Scan:
    """A decoded image or volume."""

    pixels: np.ndarray
    """float32, slices × channels × rows × columns, 0 to 1. An image has one slice."""
    digest: str
    """Of the content: the same wherever the file is and at whatever size it was decoded."""
    original_shape: tuple[int, int]
    """Rows and columns at full size."""

    @classmethod
    def of(cls, pixels: np.ndarray) -> "Scan":
        digest = hashlib.sha256(repr(pixels.shape).encode())
        for one_slice in pixels:
            digest.update(np.ascontiguousarray(one_slice).data)
        return cls(pixels, digest.hexdigest()[:32], (pixels.shape[2], pixels.shape[3]))


def damaged(evidence: str) -> DecodingError:
    return DecodingError(f"it is truncated or damaged ({evidence})")


def reason_for(error: Exception) -> str:
    """Why a file cannot be read. It is called damaged only where the error shows that it is."""
    if isinstance(error, FileNotFoundError):
        return "the file does not exist"
    if isinstance(error, PermissionError):
        return "you have no permission to read it"
    detail = " ".join(str(error).split()).rstrip(".") or type(error).__name__
    if isinstance(error, DecodingError):
        return detail
    if isinstance(error, _DAMAGE) or _WORDS_FOR_DAMAGE.search(detail):
        return str(damaged(detail))
    return f"it cannot be decoded ({detail}); export it again, uncompressed"


def require_held(announced: float, held: float) -> None:
    """Refuse a header that promises more than its file can hold, before memory is set aside."""
    if announced > held:
        raise damaged("its header announces more pixels than it holds")


def check_size(rows: int, columns: int, planes: int = 1) -> None:
    """Refuse what a header announces before any memory is spent on it."""
    if min(rows, columns, planes) < 1:
        raise DecodingError("it holds no pixels")
    if rows * columns > MOST_PIXELS:
        raise DecodingError(
            f"{rows:,} × {columns:,} pixels is past the limit of {MOST_PIXELS:,}; reduce or tile it"
        )
    if rows * columns * planes > MOST_VOXELS:
        raise DecodingError(
            f"{planes:,} × {rows:,} × {columns:,} voxels is past the limit of {MOST_VOXELS:,}; "
            "reduce or split it"
        )


def choose_volume(count: int, index: int | None) -> int:
    """The volume of a 4-D scan to use: the only one, or the one that the user stated."""
    if count == 1:
        return 0
    if index is None or not 0 <= index < count:
        raise DecodingError(f"it holds {count} volumes; set volume_index to 0 to {count - 1}")
    return index


def to_unit_range(stored: np.ndarray) -> np.ndarray:
    """Scale values that come with no statement of their range to float32 in 0 to 1.

    Detectors of 10, 12 or 14 bits are commonly saved in 16, so whole numbers are divided by the
    least of those depths that holds them.
    """
    values = stored.astype(np.float32, order="C")
    if stored.dtype != np.uint8:
        low, high = stored.min(), stored.max()
        if stored.dtype.kind == "f" and low >= 0 and high <= 1:
            return values
        if stored.dtype.kind == "f" or low < 0 or int(high) >= 2**16:
            return stretch(values)
        values /= next(2**bits - 1 for bits in _DETECTOR_DEPTHS if int(high) < 2**bits)
    else:
        values /= 255
    return values


def stretch(values: np.ndarray) -> np.ndarray:
    """Map the finite range to 0 to 1, in place. NaN becomes background."""
    finite = np.isfinite(values)
    if not finite.any():
        raise DecodingError("none of its values is a finite number")
    low = values.min(where=finite, initial=np.inf)
    high = values.max(where=finite, initial=-np.inf)
    if not finite.all():
        np.nan_to_num(values, copy=False, nan=low, neginf=low, posinf=high)
    values -= low
    values /= (high - low) or 1
    return values
