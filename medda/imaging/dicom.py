"""DICOM images, multi-frame files and series, as a viewer shows them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path

import numpy as np
from pydicom import Dataset, dcmread
from pydicom.pixels import apply_color_lut
from pydicom.uid import DeflatedExplicitVRLittleEndian

from medda.imaging.dicom_codecs import decode_frame, frame_count, least_length, read_decodable
from medda.imaging.dicom_display import (
    hide_padding,
    mark_padding,
    storable_range,
    to_brightness,
    to_modality_values,
)
from medda.imaging.dicom_series import Frame, arrange
from medda.imaging.dicom_tags import DicomFile, text
from medda.imaging.formats import has_dicom_signature
from medda.imaging.scan import (
    DecodingError,
    Scan,
    check_size,
    choose_volume,
    damaged,
    reason_for,
    require_held,
    to_unit_range,
)
from medda.imaging.volumes import to_viewing_order

_IMAGES_IN_MOSAIC = (0x0019, 0x0A, "SIEMENS MR HEADER")


def read_dicom(paths: Sequence[Path], volume_index: int | None) -> Scan:
    """Decode one file, or the files of one series."""
    volumes, directions = arrange(list_frames(paths))
    frames = volumes[choose_volume(len(volumes), volume_index)]
    rows, columns, channels = _frame_shape(frames[0].header)
    decoded = _stored_values(frames, paths)
    first = next(decoded)  # Memory is set aside only once the header has proved true.
    pixels = np.empty((len(frames), channels, rows, columns), np.float32)
    padding = np.zeros(pixels.shape, bool)
    for slot, stored in chain([first], decoded):
        path, header, number = frames[slot]
        with _naming(path, paths):
            if channels == 1:
                pixels[slot] = to_modality_values(stored, header, number)
                mark_padding(stored, header, padding[slot, 0])
            else:
                pixels[slot] = _to_rgb(stored, header)
    if channels == 1:
        # One window for all: scanners set one per slice, which would stripe a reformatted volume.
        middle = frames[len(frames) // 2]
        hide_padding(pixels, padding, middle.header)
        to_brightness(pixels, middle.header, middle.number, _full_range(frames))
        if directions is not None:
            pixels = to_viewing_order(pixels[:, 0], directions)[:, None]
    return Scan.of(pixels)


def list_frames(paths: Sequence[Path]) -> list[Frame]:
    """Every frame of the files, from their headers alone."""
    frames: list[Frame] = []
    for path in paths:
        with _naming(path, paths):
            header = _read_image_header(path)
            rows, columns, channels = shape = _frame_shape(header)
            if frames and shape != _frame_shape(frames[0].header):
                raise DecodingError("its size differs from the rest of the series; move it away")
            if frames and header.get("PatientID") != frames[0].header.get("PatientID"):
                raise DecodingError(
                    "another patient shares the series' UID; give each patient a folder"
                )
            count = frame_count(header)
            check_size(rows, columns, channels * max(len(frames) + count, len(paths)))
            require_held(least_length(header), path.stat().st_size)
        frames += (Frame(path, header, number) for number in range(count))
    return frames


def _read_image_header(path: Path) -> Dataset:
    with DicomFile(path) as file:
        header = dcmread(file, stop_before_pixels=True, force=True)
        is_deflated = header.file_meta.get("TransferSyntaxUID") == DeflatedExplicitVRLittleEndian
        has_pixels = is_deflated or bool(file.peek())
    if not (has_pixels and header.get("Rows") and header.get("Columns")):
        if not has_dicom_signature(path):
            raise DecodingError("it is not a DICOM file, whatever its name says")
        if file.ended_inside_element:
            raise damaged("it ends inside its header")
        kind = getattr(header.get("SOPClassUID"), "name", "no SOP class")
        raise DecodingError(f"it is a DICOM object without pixels ({kind})")
    if not 1 <= header.get("BitsStored", 1) <= header.get("BitsAllocated", 0):
        raise damaged("its bit depth is impossible")
    if _is_mosaic(header):
        raise DecodingError(
            "it is a Siemens mosaic, which tiles a volume's slices in one picture; "
            "convert the series to NIfTI with dcm2niix"
        )
    return header


def _is_mosaic(header: Dataset) -> bool:
    """Either sign can outlive the other, depending on what has edited the file."""
    with suppress(KeyError, TypeError):
        if header.get_private_item(*_IMAGES_IN_MOSAIC).value > 1:
            return True
    return "MOSAIC" in text(header, "ImageType").split("\\")


def _stored_values(
    frames: Sequence[Frame], series: Sequence[Path]
) -> Iterator[tuple[int, np.ndarray]]:
    """Each frame's place among `frames` and its values, with each file read once."""
    slots_of_file = defaultdict(list)
    for slot, frame in enumerate(frames):
        slots_of_file[frame.path].append(slot)
    for path, slots in slots_of_file.items():
        with _naming(path, series):
            dataset = read_decodable(path)
            for slot in slots:
                yield slot, decode_frame(dataset, frames[slot].number)


@contextmanager
def _naming(path: Path, series: Sequence[Path]) -> Iterator[None]:
    """Say which file of a series is at fault."""
    try:
        yield
    except Exception as error:
        if len(series) == 1 or isinstance(error, MemoryError):
            raise
        raise DecodingError(f"in {path.name}, {reason_for(error)}") from error


def _frame_shape(header: Dataset) -> tuple[int, int, int]:
    is_grey = str(header.get("PhotometricInterpretation")).startswith("MONOCHROME")
    return header.Rows, header.Columns, 1 if is_grey else 3


def _to_rgb(stored: np.ndarray, header: Dataset) -> np.ndarray:
    if header.PhotometricInterpretation == "PALETTE COLOR":
        colours = to_unit_range(apply_color_lut(stored, header)[..., :3])
    else:
        colours = stored.astype(np.float32) / (2**header.BitsStored - 1)
    return colours.transpose(2, 0, 1)


def _full_range(frames: Sequence[Frame]) -> tuple[float, float] | None:
    """What any of the frames could hold; PET has a different slope in each."""
    ranges = [ends for frame in frames if (ends := storable_range(frame.header, frame.number))]
    return (min(low for low, _ in ranges), max(high for _, high in ranges)) if ranges else None
