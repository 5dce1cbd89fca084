"""DICOM's grey-scale chain: modality LUT, then VOI LUT or window, then one inversion.

pydicom's own functions miss functional groups, fail on empty elements and wrap the index of an
8-bit LUT, so the chain is written out here after PS3.3 C.11.
"""

import numpy as np
from pydicom import Dataset

from medda.imaging.dicom_tags import frame_tags, numbers
from medda.imaging.scan import stretch


def to_modality_values(stored: np.ndarray, header: Dataset, frame: int) -> np.ndarray:
    """Stored values as float32 in the modality's unit, such as Hounsfield's."""
    tags = frame_tags(header, frame, "PixelValueTransformationSequence")
    if table := _first_table(tags, "ModalityLUTSequence"):
        return _look_up(stored, table)
    slope = next(iter(numbers(tags, "RescaleSlope")), 1.0) or 1.0
    intercept = next(iter(numbers(tags, "RescaleIntercept")), 0.0)
    return stored.astype(np.float32) * slope + intercept


def storable_range(header: Dataset, frame: int) -> tuple[float, float] | None:
    """The least and greatest modality value that a frame could hold. None for float pixels."""
    if not (bits := header.get("BitsStored")) or header.get("PixelRepresentation") is None:
        return None
    tags = frame_tags(header, frame, "PixelValueTransformationSequence")
    if table := _first_table(tags, "ModalityLUTSequence"):
        return 0, _greatest_entry(table)
    least = -(2 ** (bits - 1)) if header.PixelRepresentation else 0
    ends = to_modality_values(np.array([least, least + 2**bits - 1]), header, frame)
    return float(ends.min()), float(ends.max())


def to_brightness(
    values: np.ndarray, header: Dataset, frame: int, full_range: tuple[float, float] | None
) -> None:
    """Turn frames of modality values into 0 (black) to 1, in place, by one frame's settings."""
    tags = frame_tags(header, frame, "FrameVOILUTSequence")
    centres, widths = numbers(tags, "WindowCenter"), numbers(tags, "WindowWidth")
    if table := _first_table(tags, "VOILUTSequence"):
        for one_frame in values:
            one_frame[:] = _look_up(one_frame, table) / _greatest_entry(table)
    elif centres and widths and widths[0] > 0:
        _apply_window(values, centres[0], widths[0], tags.get("VOILUTFunction"))
    elif full_range:
        values -= full_range[0]
        values /= full_range[1] - full_range[0]
    else:
        stretch(values)
    np.fmax(values, 0, out=values)  # Unlike clip, this also makes NaN black.
    np.fmin(values, 1, out=values)
    is_negative = header.get("PhotometricInterpretation") == "MONOCHROME1"
    if is_negative or header.get("PresentationLUTShape") == "INVERSE":
        np.subtract(1, values, out=values)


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


def _look_up(values: np.ndarray, table: Dataset) -> np.ndarray:
    positions = np.rint(values).astype(np.int32) - int(table.LUTDescriptor[1])
    return _entries(table).astype(np.float32).take(positions, mode="clip")
