"""DICOM images, multi-frame files and series, as a viewer shows them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from pydicom import Dataset, dcmread, uid
from pydicom.encaps import generate_frames
from pydicom.pixels import apply_color_lut, get_decoder, pixel_array

from medda.imaging.dicom_display import storable_range, to_brightness, to_modality_values
from medda.imaging.dicom_series import Frame, arrange
from medda.imaging.dicom_tags import numbers, read_header
from medda.imaging.scan import DecodingError, Scan, check_size, to_unit_range
from medda.imaging.volumes import to_viewing_order

_PIXEL_ELEMENTS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_END_OF_IMAGE = b"\xff\xd9"
# Left to itself, pydicom tries GDCM first, which is slower and less careful with damaged data.
_PLUGINS = {
    uid.JPEGBaseline8Bit: "pillow",
    uid.JPEG2000: "pylibjpeg",
    uid.JPEG2000Lossless: "pylibjpeg",
}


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
            dataset = _read_whole(path)
            for slot in slots:
                number = frames[slot].number
                pixels[slot] = convert(_decode(dataset, number), dataset, number)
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
        count = int(next(iter(numbers(header, "NumberOfFrames")), 1)) or 1
        check_size(rows, columns, channels * max(len(frames) + count, len(paths)))
        _check_frame_count(count, path)
        frames += (Frame(path, header, number) for number in range(count))
    return frames


def _check_frame_count(count: int, path: Path) -> None:
    if count > path.stat().st_size:
        raise DecodingError(f"it is too short for the {count:,} frames that its header announces")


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
    is_grey = str(header.get("PhotometricInterpretation")).startswith("MONOCHROME")
    return header.Rows, header.Columns, 1 if is_grey else 3


def _read_whole(path: Path) -> Dataset:
    dataset = dcmread(path, force=True)
    if not any(dataset.get(keyword) for keyword in _PIXEL_ELEMENTS):
        raise DecodingError("its pixel data is missing or truncated")
    if not dataset.file_meta.get("TransferSyntaxUID"):
        is_implicit, is_little_endian = dataset.original_encoding
        explicit = uid.ExplicitVRLittleEndian if is_little_endian else uid.ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = (
            uid.ImplicitVRLittleEndian if is_implicit else explicit
        )
    syntax = dataset.file_meta.TransferSyntaxUID
    _require_decoder(syntax, dataset.get("BitsStored"))
    if syntax in (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes):
        # GDCM pads a stream that stops short.
        count = int(dataset.get("NumberOfFrames") or 1)
        for stream in generate_frames(dataset.PixelData, number_of_frames=count):
            if _END_OF_IMAGE not in stream:
                raise DecodingError("its compressed pixel data is truncated")
    return dataset


def _require_decoder(syntax: uid.UID, bits: int | None) -> None:
    problem = f"no decoder is installed for its transfer syntax, {syntax.name} ({syntax})"
    try:
        decoder = get_decoder(syntax)
    except NotImplementedError as error:
        remedy = "no pydicom plugin reads it, so export the image uncompressed"
        raise DecodingError(f"{problem}; {remedy}") from error
    if not decoder.is_available:
        raise DecodingError(f"{problem}; install one of: {'; '.join(decoder.missing_dependencies)}")
    is_deep_lossy = syntax == uid.JPEGExtended12Bit and bits != 8
    if is_deep_lossy and "pylibjpeg" not in decoder.available_plugins:
        remedy = "install pylibjpeg-libjpeg (GPL-3.0), or export the image uncompressed"
        raise DecodingError(f"{problem}; {remedy}")


def _decode(dataset: Dataset, frame: int) -> np.ndarray:
    """Stored values. pydicom turns YBR into RGB here, though the header goes on saying YBR."""
    plugin = _PLUGINS.get(dataset.file_meta.TransferSyntaxUID, "")
    return pixel_array(dataset, index=frame, decoding_plugin=plugin)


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
