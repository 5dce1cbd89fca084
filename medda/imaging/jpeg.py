"""JPEG and JPEG-LS streams of any depth, in a file of their own or inside DICOM."""

import struct
from typing import NamedTuple

import imagecodecs
import numpy as np

from medda.imaging.scan import damaged, require_held

START, _END = b"\xff\xd8", b"\xff\xd9"
_HUFFMAN_FRAMES, _ARITHMETIC_FRAMES, _JPEG_LS = (0xC0, 0xC1, 0xC2, 0xC3), (0xC9, 0xCA, 0xCB), 0xF7
_START_OF_SCAN, _ADOBE = 0xDA, 0xEE
_ADOBE_TRANSFORM = 15  # Its place in the segment.
_LONGEST_FIELDS = 10  # Bytes that are read of a segment.
_MOST_PIXELS_IN_A_BYTE = 8 * 64  # Huffman coding spends at least a bit on each 8 × 8 block.


class JpegHeader(NamedTuple):
    process: int
    bits: int
    shape: tuple[int, int, int]
    """Rows, columns and samples."""
    states_ycbcr: bool
    """Whether an Adobe segment says that the encoder turned RGB into YCbCr."""

    @property
    def suits_pillow(self) -> bool:
        return self.bits == 8 and self.process != _JPEG_LS


def read_jpeg_header(stream: bytes) -> JpegHeader | None:
    """None unless the segments lead cleanly to a scan that has an end."""
    header, is_ycbcr, position = None, False, 2
    last = len(stream) - _LONGEST_FIELDS
    while stream.startswith(START) and stream.startswith(b"\xff", position) and position <= last:
        marker, length = struct.unpack_from(">xBH", stream, position)
        if marker == _START_OF_SCAN:
            if not header or not 2 <= header.bits <= 16 or stream.rfind(_END) < position:
                return None
            return header._replace(states_ycbcr=is_ycbcr)
        if marker in (*_HUFFMAN_FRAMES, *_ARITHMETIC_FRAMES, _JPEG_LS):
            bits, rows, columns, samples = struct.unpack_from(">BHHB", stream, position + 4)
            header = JpegHeader(marker, bits, (rows, columns, samples), False)
        if marker == _ADOBE:
            is_ycbcr = stream[position + _ADOBE_TRANSFORM : position + 2 + length] == b"\1"
        position += 1 if marker == 0xFF else 2 + length  # A marker may follow fill bytes.
    return None


def decode_jpeg(stream: bytes, header: JpegHeader, *, as_rgb: bool) -> np.ndarray:
    """Rows × columns (× samples). Without `as_rgb`, colour samples come as they were coded."""
    if header.process == _JPEG_LS:
        return imagecodecs.jpegls_decode(stream)
    check_jpeg_length(header, len(stream))
    space = None if as_rgb or header.shape[2] == 1 else "YCbCr"

    def decode(coded: bytes) -> np.ndarray:
        return imagecodecs.jpeg8_decode(coded, colorspace=space, outcolorspace=space)

    samples = decode(stream)
    # libjpeg fills whatever a scan does not reach with mid-grey, and raises nothing. Bytes added
    # to a whole scan are ignored, but they show in one that was cut short.
    if header.process in _HUFFMAN_FRAMES and (samples[-1, -1] == 2 ** (header.bits - 1)).all():
        scan, end, rest = stream.rpartition(_END)
        if not np.array_equal(samples, decode(scan + bytes(range(1, 255)) + end + rest)):
            raise damaged("its JPEG data ends before its last row")
    return samples


def check_jpeg_length(header: JpegHeader, length: int) -> None:
    if header.process in _HUFFMAN_FRAMES:
        require_held(header.shape[0] * header.shape[1], length * _MOST_PIXELS_IN_A_BYTE)
