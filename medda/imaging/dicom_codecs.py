"""Stored values out of a DICOM file, whatever its transfer syntax."""

import math
import struct
from functools import cache
from pathlib import Path

import numpy as np
from pydicom import Dataset, dcmread, uid
from pydicom.encaps import generate_frames
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import Decoder, DecodeRunner

from medda.imaging.dicom_tags import DicomFile, numbers
from medda.imaging.jpeg import decode_jpeg, read_jpeg_header
from medda.imaging.scan import MOST_INFLATION, DecodingError, damaged, require_held

_PIXEL_ELEMENTS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_JPEG_SYNTAXES = (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes)
_BEST_COMPRESSION: dict[str | None, int] = {
    None: 1,
    **dict.fromkeys(uid.UncompressedTransferSyntaxes, 1),
    uid.DeflatedExplicitVRLittleEndian: MOST_INFLATION,
    uid.RLELossless: 64,
}
_SHORTEST_STREAM = 24  # Bytes: the markers that any compressed frame needs.
_JPEG_2000_START, _JPEG_2000_TILE = b"\xff\x4f\xff\x51", b"\xff\x90"


def frame_count(header: Dataset) -> int:
    return int(next(iter(numbers(header, "NumberOfFrames")), 1)) or 1


def least_length(header: Dataset) -> float:
    """The fewest bytes that can hold the pixels which a header announces."""
    if ratio := _BEST_COMPRESSION.get(header.file_meta.get("TransferSyntaxUID") or None):
        return _plain_length(header) / ratio
    return frame_count(header) * _SHORTEST_STREAM


def read_decodable(path: Path) -> Dataset:
    """A whole file, checked to be safe to hand to a decoder."""
    with DicomFile(path) as file:
        dataset = dcmread(file, force=True)
    content = next(filter(None, map(dataset.get, _PIXEL_ELEMENTS)), None)
    if not content:
        if file.ended_inside_element:
            raise damaged("it ends inside its pixel data")
        raise DecodingError("it is a DICOM object without pixels")
    if not dataset.file_meta.get("TransferSyntaxUID"):
        is_implicit, is_little_endian = dataset.original_encoding
        explicit = uid.ExplicitVRLittleEndian if is_little_endian else uid.ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = (
            uid.ImplicitVRLittleEndian if is_implicit else explicit
        )
    if _decoder_for(dataset.file_meta.TransferSyntaxUID).is_native:
        require_held(_plain_length(dataset), len(content))
    else:
        _check_streams(dataset)
    return dataset


def decode_frame(dataset: Dataset, frame: int) -> np.ndarray:
    """pydicom turns YBR into RGB here, though the header goes on saying YBR."""
    syntax = dataset.file_meta.TransferSyntaxUID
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


def _plain_length(header: Dataset) -> float:
    is_subsampled = header.get("PhotometricInterpretation") == "YBR_FULL_422"
    samples = 2 if is_subsampled else header.get("SamplesPerPixel") or 1
    bits = header.Rows * header.Columns * samples * header.BitsAllocated
    return float(frame_count(header) * bits / 8)


def _check_streams(dataset: Dataset) -> None:
    """The codecs trust a stream's own header: a damaged one can hang or abort the process."""
    syntax, count = dataset.file_meta.TransferSyntaxUID, frame_count(dataset)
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
