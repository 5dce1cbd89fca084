"""DICOM's grey-scale chain: modality LUT, then VOI LUT or window, then one inversion.

pydicom's own functions miss functional groups, fail on empty elements and wrap the index of an
8-bit LUT, so the chain is written out here after PS3.3 C.11.
"""

from collections.abc import Iterator

import numpy as np
from pydicom import Dataset

from medda.imaging.dicom_tags import frame_tags, numbers
from medda.imaging.scan import stretch, stretch_range

_PADDING_ELEMENTS = ("PixelPadding", "FloatPixelPadding", "DoubleFloatPixelPadding")
_HARMLESS_PADDING_GAP = 1 / 16  # Of the image's own range.
_MOST_ABOVE_WINDOW = 0.9
_LEAST_IN_WINDOW = 0.01
_SAMPLE_SHAPE = (16, 1, 128, 128)


def to_modality_values(stored: np.ndarray, header: Dataset, frame: int, out: np.ndarray) -> None:
    """Write stored values into a float32 array in the modality's unit, such as Hounsfield's."""
    tags = frame_tags(header, frame, "PixelValueTransformationSequence")
    if table := _first_table(tags, "ModalityLUTSequence"):
        out[:] = _look_up(stored, table, _first_mapped(table, stored.dtype.kind == "i"))
        return
    slope = next(iter(numbers(tags, "RescaleSlope")), 1.0) or 1.0
    intercept = next(iter(numbers(tags, "RescaleIntercept")), 0.0)
    out[:] = stored
    if (slope, intercept) != (1, 0):
        out *= slope
        out += intercept


def stored_range(header: Dataset) -> tuple[int, int]:
    """The least and greatest whole number that the stored bits can hold."""
    least = -(2 ** (header.BitsStored - 1)) if header.PixelRepresentation else 0
    return least, least + 2**header.BitsStored - 1


def storable_range(header: Dataset, frame: int) -> tuple[float, float] | None:
    """The least and greatest modality value that a frame could hold. None for float pixels."""
    if not header.get("BitsStored") or header.get("PixelRepresentation") is None:
        return None
    tags = frame_tags(header, frame, "PixelValueTransformationSequence")
    if table := _first_table(tags, "ModalityLUTSequence"):
        return 0, _greatest_entry(table)
    ends = np.empty(2, np.float32)
    to_modality_values(np.array(stored_range(header)), header, frame, out=ends)
    return float(ends.min()), float(ends.max())


def padding_ranges(header: Dataset, dtype: np.dtype) -> Iterator[tuple[float, float]]:
    """The two ends of each range of stored values that is said to pad an image."""
    for kind in _PADDING_ELEMENTS:
        pair = map(header.get, (f"{kind}Value", f"{kind}RangeLimit"))
        if stated := [end for end in pair if isinstance(end, int | float)]:
            ends = np.array(stated).astype(dtype)  # Writers confuse US and SS: the bits are alike.
            if dtype.kind != "f":
                unused_bits = 8 * dtype.itemsize - header.BitsStored
                ends = ends << unused_bits >> unused_bits
            yield ends.min(), ends.max()


def hide_padding(values: np.ndarray, padding: np.ndarray, header: Dataset) -> None:
    """Give padding the image's darkest value, in place, so that it sets no scale later."""
    if not padding.any():
        return
    low, high = _range_of(values, ~padding)
    least, greatest = _range_of(values, padding)
    # A value amid the image's own pads nothing (PS3.3 C.7.5.1.1.2): in CT, 0 is water.
    if low >= high or low < least <= greatest < high:
        return
    darkest = high if _is_negative(header) else low
    if max(darkest - least, greatest - darkest) > _HARMLESS_PADDING_GAP * (high - low):
        values[padding] = darkest


def to_brightness(
    values: np.ndarray, header: Dataset, frame: int, full_range: tuple[float, float] | None
) -> None:
    """Turn frames of modality values into 0 (black) to 1, in place, by one frame's settings."""
    tags = frame_tags(header, frame, "FrameVOILUTSequence")
    table = _first_table(tags, "VOILUTSequence")
    first = _first_mapped(table, is_signed=not full_range or full_range[0] < 0) if table else 0
    shades = _shades(values)
    if table and _meets(values, shades, header, first, first + len(_entries(table)) - 1):
        for one_frame in values:
            one_frame[:] = _look_up(one_frame, table, first) / _greatest_entry(table)
    elif window := next(_fitting_windows(values, shades, header, tags), None):
        _apply_window(values, *window, tags.get("VOILUTFunction"))
    elif full_range:
        values -= full_range[0]
        values /= full_range[1] - full_range[0]
    else:
        stretch(values)
    values.clip(0, 1, out=values)
    if np.isnan(values.max()):
        np.nan_to_num(values, copy=False)
    if _is_negative(header):
        np.subtract(1, values, out=values)


def to_unwindowed(values: np.ndarray, header: Dataset) -> tuple[float, float]:
    """Turn modality values into 0 (black) to 1, in place and losing none. Return their ends."""
    low, high = stretch_range(values)
    if not _is_negative(header) or has_absolute_units(header):
        return low, high
    np.subtract(1, values, out=values)
    return high, low


def _is_negative(header: Dataset) -> bool:
    is_monochrome1 = header.get("PhotometricInterpretation") == "MONOCHROME1"
    return bool(is_monochrome1 or header.get("PresentationLUTShape") == "INVERSE")


def has_absolute_units(header: Dataset) -> bool:
    """A CT window is right even for a slice that is nearly all air, or a crop of bone."""
    return bool(header.get("Modality") == "CT")


def _range_of(values: np.ndarray, where: np.ndarray | bool = True) -> tuple[float, float]:
    """Passing over NaN."""
    low = np.fmin.reduce(values, axis=None, where=where, initial=np.inf)
    return float(low), float(np.fmax.reduce(values, axis=None, where=where, initial=-np.inf))


def _shades(values: np.ndarray) -> np.ndarray:
    """A sample of the values. It leaves out the extremes, which a plain background has."""
    sides = zip(values.shape, _SAMPLE_SHAPE, strict=True)
    grid = values[tuple(slice(None, None, max(1, side // most)) for side, most in sides)]
    sample = grid.copy()  # It is read five times, and scattered pixels are slow to read.
    least, greatest = _range_of(sample)
    return sample[(least < sample) & (sample < greatest)]


def _meets(
    values: np.ndarray, shades: np.ndarray, header: Dataset, low: float, high: float
) -> bool:
    """Whether enough of the image lies between two values."""
    if not shades.size:
        least, greatest = _range_of(values)
        return low < greatest and least < high
    enough = 0 if has_absolute_units(header) else _LEAST_IN_WINDOW
    return bool(np.mean((low <= shades) & (shades <= high)) > enough)


def _fitting_windows(
    values: np.ndarray, shades: np.ndarray, header: Dataset, tags: Dataset
) -> Iterator[tuple[float, float]]:
    """Those that show the image, as one left over from another bit depth does not."""
    reach = 1 if tags.get("VOILUTFunction") == "SIGMOID" else 0.5
    centres, widths = numbers(tags, "WindowCenter"), numbers(tags, "WindowWidth")
    for centre, width in zip(centres, widths, strict=False):
        low, high = centre - reach * width, centre + reach * width
        fits = width > 0 and _meets(values, shades, header, low, high)
        if fits and not _is_too_low(shades - high, width, header):
            yield centre, width


def _is_too_low(above: np.ndarray, width: float, header: Dataset) -> bool:
    """Air can fill most of an image and lies below a good window, so only the top end is judged.

    In a negative, air lies above the window, and is told from anatomy by being even.
    """
    if np.sum(above > 0) > _MOST_ABOVE_WINDOW * above.size:
        return True
    far = above[above > width / 2]
    if 2 * far.size <= above.size or has_absolute_units(header):
        return False
    return not (_is_negative(header) and np.ptp(np.percentile(far, [25, 75])) < width / 2)


def _apply_window(values: np.ndarray, centre: float, width: float, function: str | None) -> None:
    if function not in ("SIGMOID", "LINEAR_EXACT") and width > 1:
        centre, width = centre - 0.5, width - 1
    if function == "SIGMOID":
        values[:] = 0.5 + 0.5 * np.tanh(2 * (values - centre) / width)
    else:
        values -= centre - width / 2
        values /= width


def _first_table(tags: Dataset, keyword: str) -> Dataset | None:
    tables = tags.get(keyword) or []
    return next((table for table in tables if table.get("LUTData") is not None), None)


def _entries(table: Dataset) -> np.ndarray:
    if not isinstance(table.LUTData, bytes):
        return np.array(table.LUTData, ndmin=1)
    count = table.LUTDescriptor[0] % 2**16 or 2**16
    if len(table.LUTData) < 2 * count:
        return np.frombuffer(table.LUTData, np.uint8)[:count]
    _, is_little_endian = table.original_encoding
    return np.frombuffer(table.LUTData, "<u2" if is_little_endian else ">u2")


def _greatest_entry(table: Dataset) -> int:
    return int(2 ** table.LUTDescriptor[2] - 1)


def _first_mapped(table: Dataset, is_signed: bool) -> int:
    """It is signed if the table's input can be (PS3.3 C.11.2.1.1), which implicit VR cannot say."""
    first = int(table.LUTDescriptor[1])
    if is_signed:
        return first - 2**16 if first >= 2**15 else first
    return first + 2**16 if first + len(_entries(table)) <= 0 else first


def _look_up(values: np.ndarray, table: Dataset, first: int) -> np.ndarray:
    positions = np.rint(values).astype(np.int32) - first
    return _entries(table).astype(np.float32).take(positions, mode="clip")
