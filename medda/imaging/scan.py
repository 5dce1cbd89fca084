"""What every decoder returns or raises, and the operations on its pixels that they share."""

import hashlib
import re
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from gzip import BadGzipFile
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np
from PIL import Image

from medda.errors import InputError

MOST_PIXELS = 80_000_000
"""In one image or slice. The largest mammograms have about half as many."""
MOST_VOXELS = 2**31
"""In one volume, each colour channel counted: 8,192 CT slices of 512 × 512."""
MOST_INFLATION = 1032
"""How many bytes one byte can stand for in a deflate stream (zip, gzip, PNG)."""
PLANES = {"sagittal": 0, "coronal": 1, "axial": 2}
"""The patient's axis that each is cut across."""

_AXIAL = PLANES["axial"]
_SLAB_RATIO = 3
_DETECTOR_DEPTHS = (8, 10, 12, 14, 16)
_DAMAGE = (EOFError, struct.error, zlib.error, BadGzipFile, BadZipFile)
_WORDS_FOR_DAMAGE = re.compile(
    "truncated|broken|not enough image data|failed to read next frame", re.IGNORECASE
)
"""Pillow and libpng have no error type of their own for it."""


class CodedPicture(NamedTuple):
    """Stands for the pixels of a file that may be decoded at several sizes."""

    content: bytes
    shape: tuple[int, int]


@dataclass(frozen=True)
class Scan:
    """A decoded image or volume."""

    pixels: np.ndarray
    """float32, slices × channels × rows × columns, 0 to 1. An image has one slice."""
    affine: np.ndarray | None = None
    """4 × 4, from slice, row and column to millimetres left, posterior and superior, if known."""
    value_range: tuple[float, float] | None = None
    """The scanner's values that 0 and 1 stand for, where no window has been applied."""
    is_ct: bool | None = False
    """Whether those are Hounsfield units. None where the file does not tell."""
    coded: CodedPicture | None = None

    @property
    def digest(self) -> str:
        """Of the content: the same wherever the file is and at whatever size it was decoded."""
        # Python 3.11's `cached_property` would let only one thread hash at a time.
        if "_digest" not in (known := vars(self)):
            known["_digest"] = self._hash()
        return str(known["_digest"])

    def _hash(self) -> str:
        if self.coded:
            return hashlib.sha256(self.coded.content).hexdigest()[:32]
        digest = hashlib.sha256(repr(self.pixels.shape).encode())
        for one_slice in self.pixels:
            digest.update(np.ascontiguousarray(one_slice).data)
        return digest.hexdigest()[:32]

    @property
    def original_shape(self) -> tuple[int, int]:
        """Rows and columns at full size."""
        return self.coded.shape if self.coded else (self.pixels.shape[2], self.pixels.shape[3])


class UnreadableImageError(InputError):
    """A case has no usable pixels."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(name, reason)
        self.name, self.reason = name, reason

    def __str__(self) -> str:
        return f"Cannot read {self.name}: {self.reason}."


class DecodingError(Exception):
    """Why a decoder gave up, as a phrase that can follow the file's name."""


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
    stretch_range(values)
    return values


def stretch_range(values: np.ndarray) -> tuple[float, float]:
    """`stretch` the values, and return the range that they had."""
    finite = np.isfinite(values)
    if not finite.any():
        raise DecodingError("none of its values is a finite number")
    low = values.min(where=finite, initial=np.inf)
    high = values.max(where=finite, initial=-np.inf)
    if not finite.all():
        np.nan_to_num(values, copy=False, nan=low, neginf=low, posinf=high)
    values -= low
    values /= (high - low) or 1
    return float(low), float(high)


def widen_faint(pixels: np.ndarray) -> np.ndarray:
    """Stretch pixels that fill under a sixteenth of 0 to 1, as DICOM without a window often does.

    Rounding to 8 bits would flatten them, and any simulated noise would drown them.
    """
    low, high = pixels.min(), pixels.max()
    return (pixels - low) / (high - low) if 0 < high - low < 1 / 16 else pixels


def quantise(pixels: np.ndarray, dtype: type[np.uint8 | np.uint16] = np.uint8) -> np.ndarray:
    """Round values in 0 to 1 to the whole range of an integer type."""
    levels = pixels * np.iinfo(dtype).max
    return np.rint(levels, out=levels).astype(dtype)


def percentiles(values: np.ndarray, ranks: Sequence[float], axis: int | None = None) -> np.ndarray:
    """The nearest of the values. NumPy's own function partitions, which is slower than a sort."""
    ordered = np.sort(values, axis)
    last = ordered.shape[axis or 0] - 1
    return ordered.take([round(last * rank / 100) for rank in ranks], axis)


def luma(image: np.ndarray) -> np.ndarray:
    """The brightness (ITU-R BT.601) of a channels × rows × columns image, as rows × columns."""
    if len(image) == 1:
        return image[0]
    red, green, blue = image
    return green + 0.299 * (red - green) + 0.114 * (blue - green)  # Exact for grey saved as RGB.


def resize_square(image: np.ndarray, side: int) -> np.ndarray:
    return resize(image, side, side)


def resize(image: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Stretch each float32 channel, bilinear and antialiased."""
    if image.shape[1:] == (rows, columns):
        return image
    # Pillow, unlike torch, starts no threads of its own beneath the decoding threads.
    planes = (Image.fromarray(np.ascontiguousarray(plane)) for plane in image)
    size = int(columns), int(rows)
    return np.stack([np.asarray(plane.resize(size, Image.Resampling.BILINEAR)) for plane in planes])


def choose_volume(count: int, index: int | None) -> int:
    """The volume of a 4-D scan to use: the only one, or the one that the user stated."""
    if count == 1:
        return 0
    if index is None or not 0 <= index < count:
        raise DecodingError(f"it holds {count} volumes; set volume_index to 0 to {count - 1}")
    return index


def to_viewing_order(
    voxels: np.ndarray, directions: np.ndarray, across: int | None = None
) -> np.ndarray:
    """View a 3-D array as slices × rows × columns, however it was stored.

    Column `i` of `directions` is the way that axis `i` runs in DICOM's patient coordinates
    (left, posterior, superior). An oblique volume takes the nearest axes and is not resampled.
    Slices are cut `across` one of those. By default they are axial, unless the volume is a thin
    sagittal or coronal stack, which would give axial pictures only a few pixels wide.
    """
    from nibabel.orientations import apply_orientation, io_orientation  # Slow to import.

    affine = np.eye(4)
    affine[:3, :3] = directions
    voxels = apply_orientation(voxels, io_orientation(affine))
    fewest, next_fewest, _ = np.argsort(voxels.shape)
    is_slab = voxels.shape[fewest] * _SLAB_RATIO <= voxels.shape[next_fewest]
    if across is None:
        across = int(fewest) if is_slab else _AXIAL
    slices = np.moveaxis(voxels, across, 0).swapaxes(1, 2)
    return slices if across == _AXIAL else slices[:, ::-1]  # The head is at the top.


def to_viewing_space(
    voxels: np.ndarray, affine: np.ndarray, across: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """`to_viewing_order`, with the affine that the view has."""
    directions, to_stored = affine[:3, :3], np.eye(4)
    for axis, places in enumerate(np.ix_(*map(np.arange, voxels.shape))):
        turned = to_viewing_order(np.broadcast_to(places, voxels.shape), directions, across)
        steps = [np.moveaxis(turned, along, 0)[:2, 0, 0][-1] for along in range(3)]
        to_stored[axis] = *np.subtract(steps, turned[0, 0, 0]), turned[0, 0, 0]
    return to_viewing_order(voxels, directions, across), affine @ to_stored


def choose_slices(pixels: np.ndarray, most: int, span: float) -> np.ndarray:
    """Up to `most` slices, evenly spaced over the central `span` of those that are not blank."""
    if len(pixels) == 1:
        return pixels
    filled = np.flatnonzero([not is_blank(one_slice) for one_slice in pixels])
    margin = int(len(filled) * (1 - span) / 2)
    central = filled[margin : len(filled) - margin]
    count = min(most, len(central))
    return pixels[central[(2 * np.arange(count) + 1) * len(central) // (2 * count)]]


def is_blank(image: np.ndarray) -> bool:
    """Whether a channels × rows × columns image is all one colour."""
    first = image[:, :1, :1]
    return all((part == first).all() for part in (image[:, image.shape[1] // 2, None], image))
