"""Stored values out of a DICOM file, whatever its transfer syntax."""

import struct
from pathlib import Path

import numpy as np
from pydicom import Dataset, dcmread, uid
from pydicom.encaps import generate_frames
from pydicom.pixels import get_decoder, pixel_array

from medda.imaging.scan import DecodingError

_PIXEL_ELEMENTS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
# Left to itself, pydicom tries GDCM first, which is the least careful with damaged data.
_PLUGINS = {
    uid.JPEGBaseline8Bit: "pillow",
    uid.JPEG2000: "pylibjpeg",
    uid.JPEG2000Lossless: "pylibjpeg",
}
_JPEG_FRAME_MARKERS = (0xC0, 0xC1, 0xC2, 0xC3, 0xF7)
_JPEG_START_OF_SCAN = 0xDA
_JPEG_END = b"\xff\xd9"
_JPEG_2000_START = b"\xff\x4f\xff\x51"


def read_decodable(path: Path) -> Dataset:
    """A whole file, checked to be safe to hand to a decoder."""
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
    if syntax.is_compressed and syntax != uid.RLELossless:
        _check_streams(dataset, syntax)
    return dataset


def decode_frame(dataset: Dataset, frame: int) -> np.ndarray:
    """pydicom turns YBR into RGB here, though the header goes on saying YBR."""
    plugin = _PLUGINS.get(dataset.file_meta.TransferSyntaxUID, "")
    return pixel_array(dataset, index=frame, decoding_plugin=plugin)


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


def _check_streams(dataset: Dataset, syntax: uid.UID) -> None:
    """The codecs trust a stream's own header: a damaged one can hang or abort the process."""
    count = int(dataset.get("NumberOfFrames") or 1)
    measure = _jpeg_2000_shape if syntax in uid.JPEG2000TransferSyntaxes else _jpeg_shape
    for stream in generate_frames(dataset.PixelData, number_of_frames=count):
        if measure(stream) != (dataset.Rows, dataset.Columns, dataset.SamplesPerPixel):
            raise DecodingError("its compressed pixel data is truncated or damaged")


def _jpeg_shape(stream: bytes) -> tuple[int, int, int] | None:
    """Rows, columns and samples, if the segments lead cleanly to a scan that has an end."""
    shape, position = None, 2
    while stream.startswith(b"\xff\xd8") and stream.startswith(b"\xff", position):
        marker, length = struct.unpack_from(">xBH", stream, position)
        if marker == _JPEG_START_OF_SCAN:
            return shape if stream.rfind(_JPEG_END) > position else None
        if marker in _JPEG_FRAME_MARKERS:
            bits, rows, columns, samples = struct.unpack_from(">BHHB", stream, position + 4)
            shape = (rows, columns, samples) if 2 <= bits <= 16 else None
        position += 1 if marker == 0xFF else 2 + length  # A marker may follow fill bytes.
    return None


def _jpeg_2000_shape(stream: bytes) -> tuple[int, int, int] | None:
    if (start := stream.find(_JPEG_2000_START)) < 0:
        return None
    right, bottom, left, top, samples = struct.unpack_from(">8x4I16xH", stream, start)
    return bottom - top, right - left, samples
