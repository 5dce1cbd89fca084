"""DICOM images, multi-frame files and series, in any transfer syntax, as a viewer shows them."""

import math
import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, dcmread, uid
from pydicom.encaps import generate_frames
from pydicom.pixels import apply_color_lut, get_decoder
from pydicom.pixels.decoders.base import Decoder, DecodeRunner

from medda.imaging.dicom_display import (
    has_absolute_units,
    hide_padding,
    padding_ranges,
    storable_range,
    stored_range,
    to_brightness,
    to_modality_values,
    to_unwindowed,
)
from medda.imaging.dicom_series import Frame, arrange, even_grid
from medda.imaging.dicom_tags import DicomFile, numbers, text
from medda.imaging.raster import decode_jpeg, read_jpeg_header
from medda.imaging.refs import has_dicom_signature
from medda.imaging.scan import (
    MOST_INFLATION,
    DecodingError,
    Scan,
    check_size,
    choose_volume,
    damaged,
    reason_for,
    require_held,
    to_unit_range,
    to_viewing_order,
    to_viewing_space,
)

_IMAGES_IN_MOSAIC = (0x0019, 0x0A, "SIEMENS MR HEADER")
_PIXEL_ELEMENTS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_JPEG_SYNTAXES = (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes)
_BEST_COMPRESSION: dict[str | None, int] = {
    None: 1,
    **dict.fromkeys(uid.UncompressedTransferSyntaxes, 1),
    uid.DeflatedExplicitVRLittleEndian: MOST_INFLATION,
    uid.RLELossless: 64,
}
_MOST_BYTES_READ_UNCHECKED = 2**28
"""A larger case's headers are checked before its pixels are read, at the cost of parsing twice."""
_SHORTEST_STREAM = 24  # Bytes: the markers that any compressed frame needs.
_JPEG_2000_START, _JPEG_2000_TILE = b"\xff\x4f\xff\x51", b"\xff\x90"


def read_dicom(paths: Sequence[Path], volume_index: int | None, physical: bool = False) -> Scan:
    """Decode one file, or the files of one series. If `physical`, a stack or a CT has no window."""
    volumes, directions = arrange(list_frames(paths, read_ahead=_MOST_BYTES_READ_UNCHECKED))
    frames = volumes[choose_volume(len(volumes), volume_index)]
    rows, columns, channels = _frame_shape(frames[0].header)
    decoded = _stored_values(frames, paths)
    first = next(decoded)  # Memory is set aside only once the header has proved true.
    pixels = np.empty((len(frames), channels, rows, columns), np.float32)
    padding = None
    for slot, stored in chain([first], decoded):
        path, header, number = frames[slot]
        with _naming(path, paths):
            if channels == 1:
                to_modality_values(stored, header, number, out=pixels[slot])
                for low, high in padding_ranges(header, stored.dtype):
                    padding = np.zeros(pixels.shape, bool) if padding is None else padding
                    padding[slot, 0] |= (low <= stored) & (stored <= high)
            else:
                pixels[slot] = _to_rgb(stored, header)
    if channels == 1:
        # One window for all: scanners set one per slice, which would stripe a reformatted volume.
        middle = frames[len(frames) // 2]
        if padding is not None:
            hide_padding(pixels, padding, middle.header)
        is_stack = directions is not None and len(frames) > 1
        if physical and (is_stack or has_absolute_units(middle.header)):
            return _physical(pixels, frames, directions if is_stack else None)
        to_brightness(pixels, middle.header, middle.number, _full_range(frames))
        if directions is not None:
            pixels = to_viewing_order(pixels[:, 0], directions)[:, None]
    return Scan(pixels)


def _physical(values: np.ndarray, frames: Sequence[Frame], directions: np.ndarray | None) -> Scan:
    header, affine = frames[0].header, None
    value_range = to_unwindowed(values, header)
    if directions is not None:
        nearest, affine = even_grid(frames, directions)
        check_size(header.Rows, header.Columns, len(nearest))
        voxels = values[:, 0] if len(nearest) == len(values) else values[nearest, 0]
        slices, affine = to_viewing_space(voxels, affine)
        values = slices[:, None]
    return Scan(values, affine=affine, value_range=value_range, is_ct=has_absolute_units(header))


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


@contextmanager
def _naming(path: Path, series: Sequence[Path]) -> Iterator[None]:
    """Say which file of a series is at fault."""
    try:
        yield
    except Exception as error:
        if len(series) == 1 or isinstance(error, MemoryError):
            raise
        raise DecodingError(f"in {path.name}, {reason_for(error)}") from error


def list_frames(paths: Sequence[Path], read_ahead: int = 0) -> list[Frame]:
    """Every frame of the files. Within `read_ahead` bytes, their headers hold the pixel data."""
    frames: list[Frame] = []
    for path in paths:
        with _naming(path, paths):
            size = path.stat().st_size
            header = _read_image_header(path, with_pixels=size * len(paths) <= read_ahead)
            rows, columns, channels = shape = _frame_shape(header)
            if frames and shape != _frame_shape(frames[0].header):
                raise DecodingError("its size differs from the rest of the series; move it away")
            if frames and header.get("PatientID") != frames[0].header.get("PatientID"):
                raise DecodingError(
                    "another patient shares the series' UID; give each patient a folder"
                )
            count = _frame_count(header)
            check_size(rows, columns, channels * max(len(frames) + count, len(paths)))
            require_held(_least_length(header), size)
        frames += (Frame(path, header, number) for number in range(count))
    return frames


def _read_image_header(path: Path, *, with_pixels: bool) -> Dataset:
    with DicomFile(path) as file:
        header = dcmread(file, stop_before_pixels=not with_pixels, force=True)
        if with_pixels and not _pixel_data(header):  # Where they break off, pydicom keeps nothing.
            return _read_image_header(path, with_pixels=False)
        is_deflated = (
            header.file_meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian
        )
        has_pixels = with_pixels or is_deflated or bool(file.peek())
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


def _frame_shape(header: Dataset) -> tuple[int, int, int]:
    is_grey = str(header.get("PhotometricInterpretation")).startswith("MONOCHROME")
    return header.Rows, header.Columns, 1 if is_grey else 3


def _frame_count(header: Dataset) -> int:
    return int(next(iter(numbers(header, "NumberOfFrames")), 1)) or 1


def _least_length(header: Dataset) -> float:
    """The fewest bytes that can hold the pixels which a header announces."""
    if ratio := _BEST_COMPRESSION.get(header.file_meta.get("TransferSyntaxUID") or None):
        return _plain_length(header) / ratio
    return _frame_count(header) * _SHORTEST_STREAM


def _plain_length(header: Dataset) -> float:
    is_subsampled = header.get("PhotometricInterpretation") == "YBR_FULL_422"
    samples = 2 if is_subsampled else header.get("SamplesPerPixel") or 1
    bits = header.Rows * header.Columns * samples * header.BitsAllocated
    return float(_frame_count(header) * bits / 8)


def _stored_values(
    frames: Sequence[Frame], series: Sequence[Path]
) -> Iterator[tuple[int, np.ndarray]]:
    """Each frame's place among `frames` and its values, with each file read once."""
    slots_of_file = defaultdict(list)
    for slot, frame in enumerate(frames):
        slots_of_file[frame.path].append(slot)
    for path, slots in slots_of_file.items():
        with _naming(path, series):
            header = frames[slots[0]].header
            dataset = header if _pixel_data(header) else _read_whole(path)
            _make_decodable(dataset)
            for slot in slots:
                yield slot, _decode_frame(dataset, frames[slot].number)


def _pixel_data(dataset: Dataset) -> bytes:
    return next(filter(None, map(dataset.get, _PIXEL_ELEMENTS)), b"")


def _read_whole(path: Path) -> Dataset:
    with DicomFile(path) as file:
        dataset = dcmread(file, force=True)
    if not _pixel_data(dataset):
        if file.ended_inside_element:
            raise damaged("it ends inside its pixel data")
        raise DecodingError("it is a DICOM object without pixels")
    return dataset


def _make_decodable(dataset: Dataset) -> None:
    """Give it a transfer syntax, and check that it is safe to hand to a decoder."""
    if not dataset.file_meta.get("TransferSyntaxUID"):
        is_implicit, is_little_endian = dataset.original_encoding
        explicit = uid.ExplicitVRLittleEndian if is_little_endian else uid.ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = (
            uid.ImplicitVRLittleEndian if is_implicit else explicit
        )
    if _decoder_for(dataset.file_meta.TransferSyntaxUID).is_native:
        require_held(_plain_length(dataset), len(_pixel_data(dataset)))
    else:
        _check_streams(dataset)


def _check_streams(dataset: Dataset) -> None:
    """The codecs trust a stream's own header: a damaged one can hang or abort the process."""
    syntax, count = dataset.file_meta.TransferSyntaxUID, _frame_count(dataset)
    measure = _jpeg_2000_shape if syntax in uid.JPEG2000TransferSyntaxes else _jpeg_shape
    shape, found = (dataset.Rows, dataset.Columns, dataset.SamplesPerPixel), 0
    try:
        for stream in generate_frames(dataset.PixelData, number_of_frames=count):
            if syntax != uid.RLELossless and measure(stream) != shape:
                raise DecodingError("its compressed pixel data is truncated or damaged")
            found += 1
    except ValueError as error:
        raise damaged(f"its compressed pixel data does not hold {count:,} frame(s)") from error
    require_held(count, found)


def _jpeg_shape(stream: bytes) -> tuple[int, int, int] | None:
    header = read_jpeg_header(stream)
    return header.shape if header else None


def _jpeg_2000_shape(stream: bytes) -> tuple[int, int, int] | None:
    if (start := stream.find(_JPEG_2000_START)) < 0:
        return None
    right, bottom, left, top, *tiling, samples = struct.unpack_from(">8x8IH", stream, start)
    width, height, across, down = tiling
    if not (width and height):
        return None
    tiles = math.ceil((right - across) / width) * math.ceil((bottom - down) / height)
    if tiles > stream.count(_JPEG_2000_TILE):  # OpenJPEG would leave the missing ones blank.
        return None
    return bottom - top, right - left, samples


def _decode_frame(dataset: Dataset, frame: int) -> np.ndarray:
    """pydicom turns YBR into RGB here, though the header goes on saying YBR."""
    syntax = dataset.file_meta.TransferSyntaxUID
    if (view := _view_of_plain(dataset, frame)) is not None:
        return view
    # Left to itself, pydicom tries GDCM first, which is the least careful with damaged data.
    plugin = "pylibjpeg" if syntax in uid.JPEG2000TransferSyntaxes else ""
    try:
        return _decoder_for(syntax).as_array(dataset, index=frame, decoding_plugin=plugin)[0]
    except RuntimeError as error:  # pydicom keeps only the words of a codec's error.
        complaint = str(error).rpartition(": ")[2].strip()
        if isinstance(error, NotImplementedError) or "support" in str(error).lower():
            problem = f"it uses a feature of {syntax.name} that is not supported ({complaint})"
            raise DecodingError(f"{problem}; export the image uncompressed") from error
        raise damaged(f"its compressed pixel data does not decode: {complaint}") from error


def _view_of_plain(dataset: Dataset, frame: int) -> np.ndarray | None:
    """Of uncompressed grey in 16 bits, unless pydicom must copy it to clear the unused ones."""
    decoder = _decoder_for(dataset.file_meta.TransferSyntaxUID)
    if not (decoder.is_native and dataset.BitsAllocated == 16 and _frame_shape(dataset)[2] == 1):
        return None
    untouched: dict[str, Any] = {"view_only": True, "correct_unused_bits": False}
    view, _ = decoder.as_array(dataset, index=frame, **untouched)
    least, greatest = stored_range(dataset)
    return view if least <= view.min() and view.max() <= greatest else None


@cache
def _decoder_for(syntax: uid.UID) -> Decoder:
    if is_available(syntax):  # pydicom's own plugins lack 12-bit JPEG, but for one under the GPL.
        decoder = Decoder(syntax)
        decoder.add_plugin("imagecodecs", (__name__, _decode_jpeg_frame.__name__))
        return decoder
    try:
        return get_decoder(syntax)
    except NotImplementedError as error:
        problem = f"there is no decoder for its transfer syntax, {syntax.name} ({syntax})"
        raise DecodingError(f"{problem}; export the image uncompressed") from error


def is_available(syntax: str) -> bool:
    """With `_decode_jpeg_frame`, this makes the module a pydicom decoding plugin."""
    return syntax in _JPEG_SYNTAXES


def _decode_jpeg_frame(stream: bytes, runner: DecodeRunner) -> bytes:
    if not (header := read_jpeg_header(stream)):
        raise ValueError("an offset misses the start of its frame")
    as_rgb = header.states_ycbcr and runner.photometric_interpretation == "RGB"
    samples = decode_jpeg(stream, header, as_rgb=as_rgb)
    runner.set_option("planar_configuration", 0)
    runner.set_option("bits_allocated", 8 * samples.itemsize)
    return samples.tobytes()
