"""DICOM images, multi-frame files and series, as a viewer shows them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.pixels import apply_color_lut

from medda.imaging.dicom_codecs import decode_frame, read_decodable
from medda.imaging.dicom_display import storable_range, to_brightness, to_modality_values
from medda.imaging.dicom_series import Frame, arrange
from medda.imaging.dicom_tags import numbers, read_header
from medda.imaging.scan import DecodingError, Scan, check_size, to_unit_range
from medda.imaging.volumes import to_viewing_order


def read_dicom(paths: Sequence[Path], volume_index: int | None) -> Scan:
    """Decode one file, or the files of one series."""
    frames, directions = arrange(_list_frames(paths), volume_index)
    rows, columns, channels = _frame_shape(frames[0].header)
    pixels = np.empty((len(frames), channels, rows, columns), np.float32)
    slots_of_file = defaultdict(list)
    for slot, frame in enumerate(frames):
        slots_of_file[frame.path].append(slot)
    convert = to_modality_values if channels == 1 else _to_rgb
    for path, slots in slots_of_file.items():
        with _naming(path, paths):
            dataset = read_decodable(path)
            for slot in slots:
                number = frames[slot].number
                pixels[slot] = convert(decode_frame(dataset, number), dataset, number)
    if channels == 1:
        # One window for all: scanners set one per slice, which would stripe a reformatted volume.
        middle = frames[len(frames) // 2]
        to_brightness(pixels, middle.header, middle.number, _full_range(frames))
        if directions is not None:
            pixels = to_viewing_order(pixels[:, 0], directions)[:, None]
    return Scan.of(pixels)


def _list_frames(paths: Sequence[Path]) -> list[Frame]:
    frames: list[Frame] = []
    for path in paths:
        with _naming(path, paths):
            header = read_header(path)
            rows, columns, channels = shape = _frame_shape(header)
            if frames and shape != _frame_shape(frames[0].header):
                raise DecodingError("its size differs from the rest of the series; move it away")
            if frames and header.get("PatientID") != frames[0].header.get("PatientID"):
                raise DecodingError(
                    "another patient shares the series' UID; give each patient a folder"
                )
        count = int(next(iter(numbers(header, "NumberOfFrames")), 1)) or 1
        check_size(rows, columns, channels * max(len(frames) + count, len(paths)))
        if count > path.stat().st_size:
            raise DecodingError(f"it is too short for the {count:,} frames in its header")
        frames += (Frame(path, header, number) for number in range(count))
    return frames


@contextmanager
def _naming(path: Path, series: Sequence[Path]) -> Iterator[None]:
    """Say which file of a series is at fault."""
    try:
        yield
    except (DecodingError, OSError, ValueError, RuntimeError) as error:
        if len(series) == 1:
            raise
        raise DecodingError(f"in {path.name}, {error}") from error


def _frame_shape(header: Dataset) -> tuple[int, int, int]:
    if not (header.get("Rows") and header.get("Columns")):
        raise DecodingError("it is truncated or damaged, or a DICOM object without an image")
    if not 1 <= header.get("BitsStored", 1) <= header.get("BitsAllocated", 0):
        raise DecodingError("its header is truncated or damaged: the bit depth is impossible")
    is_grey = str(header.get("PhotometricInterpretation")).startswith("MONOCHROME")
    return header.Rows, header.Columns, 1 if is_grey else 3


def _to_rgb(stored: np.ndarray, header: Dataset, frame: int) -> np.ndarray:
    if header.PhotometricInterpretation == "PALETTE COLOR":
        colours = to_unit_range(apply_color_lut(stored, header)[..., :3])
    else:
        colours = stored.astype(np.float32) / (2**header.BitsStored - 1)
    return colours.transpose(2, 0, 1)


def _full_range(frames: Sequence[Frame]) -> tuple[float, float] | None:
    """What any of the frames could hold; PET has a different slope in each."""
    ranges = [ends for frame in frames if (ends := storable_range(frame.header, frame.number))]
    return (min(low for low, _ in ranges), max(high for _, high in ranges)) if ranges else None
