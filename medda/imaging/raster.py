"""PNG, JPEG, TIFF, BMP and WebP, upright and at their native depth.

JPEG and JPEG-LS streams are read here whether they are a file of their own or inside DICOM.
"""

import struct
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, NamedTuple

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageOps, ImageSequence, JpegImagePlugin, TiffImagePlugin
from PIL.ImageFile import ImageFile

from medda.imaging.scan import (
    MOST_INFLATION,
    MOST_PIXELS,
    CodedPicture,
    DecodingError,
    Scan,
    check_size,
    damaged,
    require_held,
    to_unit_range,
)

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
_LEAST_REDUCED_SIDE = 256
_QUARTER_TURNS = (5, 6, 7, 8)  # EXIF orientations that swap rows and columns.
_WHITE_IS_ZERO = 0
_MID_GREY = (128, (128, 128, 128))

_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"
_HUFFMAN_FRAMES, _ARITHMETIC_FRAMES, _JPEG_LS = (0xC0, 0xC1, 0xC2, 0xC3), (0xC9, 0xCA, 0xCB), 0xF7
_BASELINE, _START_OF_SCAN, _ADOBE = 0xC0, 0xDA, 0xEE
_ADOBE_TRANSFORM = 15  # Its place in the segment.
_LONGEST_FIELDS = 10  # Bytes that are read of a segment.
_MOST_PIXELS_IN_A_BYTE = 8 * 64  # Huffman coding spends at least a bit on each 8 × 8 block.


def read_raster(path: Path, least_side: int | None) -> Scan:
    """Decode a file. A large JPEG may come out smaller, but with no side under `least_side`."""
    # Given a path, Pillow maps an uncompressed TIFF into memory and garbles a rotated one.
    with path.open("rb") as file:
        if file.peek().startswith(_JPEG_START):
            return _read_jpeg(file.read(), least_side)
        # Pillow asks a file for all that a PNG chunk announces, and Python sets that much aside.
        is_png = file.peek().startswith(b"\x89PNG")
        with _open(BytesIO(file.read()) if is_png else file) as image:
            has_deep_colour = _has_deep_colour(image)
            if is_png:
                _load_png(image, path)
            if has_deep_colour:
                return Scan(to_unit_range(_read_deep_colour(image, path)[None]))
            if isinstance(image, TiffImagePlugin.TiffImageFile):
                return Scan(_read_tiff(image))
            return Scan(to_unit_range(_channels(image)[None]))


def _open(file: BinaryIO) -> ImageFile:
    try:
        image = Image.open(file, formats=_FORMATS)
    except Image.DecompressionBombError as error:
        message = f"it is past the limit of {MOST_PIXELS:,} pixels; reduce or tile it"
        raise DecodingError(message) from error
    except Image.UnidentifiedImageError as error:
        raise _why_unidentified(file) from error
    check_size(image.height, image.width)
    return image


def _why_unidentified(file: BinaryIO) -> DecodingError:
    """Pillow says why only when it is asked for one format."""
    file.seek(0)
    start = file.read(16)
    for name in _FORMATS:
        opener, accepts = Image.OPEN[name]
        if accepts and accepts(start):
            file.seek(0)
            try:
                opener(file, "")
            except SyntaxError as error:
                if "unknown pixel mode" in str(error):
                    return DecodingError(
                        "its pixel type is not supported; save it as grey or RGB of 8 or 16 bits, "
                        "or as grey in 32-bit floats"
                    )
            return damaged(f"its {name} header is unreadable")
    return DecodingError("it is not an image in a supported format, whatever its name says")


def _channels(image: Image.Image) -> np.ndarray:
    """Channels × rows × columns: one grey or three colours, and never alpha."""
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode in ("1", "LA"):
        image = image.convert("L")
    if image.mode.startswith(("I", "F")) or image.mode == "L":
        return np.asarray(image)[None]
    if image.mode != "RGB":
        image = image.convert("RGBA")
    return np.asarray(image).transpose(2, 0, 1)[:3]


def _load_png(image: ImageFile, path: Path) -> None:
    """Pillow leaves black the rows that a PNG's data does not reach. libpng refuses the file."""
    require_held(image.width * image.height / 8, MOST_INFLATION * path.stat().st_size)
    last_row = image.crop((0, image.height - 1, image.width, image.height))
    if not any(last_row.tobytes()):
        imagecodecs.png_decode(path.read_bytes())


def _has_deep_colour(image: ImageFile) -> bool:
    return image.mode in ("RGB", "RGBA") and any(";16" in str(tile.args) for tile in image.tile)


def _read_deep_colour(image: ImageFile, path: Path) -> np.ndarray:
    """Pillow keeps only the high byte of 16-bit colour; OpenCV keeps both."""
    import cv2

    image.load()  # OpenCV gives no reason when a file is damaged.
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR
    blue_first = np.asarray(cv2.imdecode(np.fromfile(path, np.uint8), flags))
    return blue_first.transpose(2, 0, 1)[::-1]


def _read_tiff(image: TiffImagePlugin.TiffImageFile) -> np.ndarray:
    """Pages like the first are the slices of a volume; smaller ones are its previews."""
    kinds = [(page.size, page.mode) for page in ImageSequence.Iterator(image)]
    numbers = [number for number, kind in enumerate(kinds) if kind == kinds[0]]
    image.seek(0)
    check_size(image.height, image.width, len(numbers) * len(image.getbands()))
    # Pillow inverts such files itself only up to 8 bits.
    photometric = image.tag_v2.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION)
    inverted = photometric == _WHITE_IS_ZERO and image.mode.startswith(("I", "F"))
    pixels = to_unit_range(np.stack([_read_page(image, number) for number in numbers]))
    return 1 - pixels if inverted else pixels


def _read_page(image: TiffImagePlugin.TiffImageFile, number: int) -> np.ndarray:
    image.seek(number)
    # Pillow leaves black the rows that no strip covers.
    covered = max((tile.extents[3] for tile in image.tile if tile.extents), default=np.inf)
    require_held(image.tag_v2[TiffImagePlugin.IMAGELENGTH], covered)
    return _channels(image)


def _read_jpeg(stream: bytes, least_side: int | None) -> Scan:
    if header := read_jpeg_header(stream):
        check_size(*header.shape[:2])
        _check_jpeg_length(header, len(stream))
        if not header.suits_pillow:
            return _read_whole_jpeg(stream, header)
    with _open(BytesIO(stream)) as image:
        if min(image.size) >= 2 * _LEAST_REDUCED_SIDE:
            scan = _read_large_jpeg(image, least_side)
        elif header and header.process == _BASELINE and _is_shown_as_coded(image):
            try:
                return _read_whole_jpeg(stream, header)  # Pillow's pixels, in half of its time.
            except imagecodecs.Jpeg8Error as error:
                raise damaged(str(error)) from error
        else:
            scan = Scan(to_unit_range(_channels(image)[None]))
        # Rows that the data does not reach are mid-grey, and EXIF may have turned them anywhere.
        corners = [(x, y) for x in (0, -1) for y in (0, -1)]
        if header and any(image.getpixel(corner) in _MID_GREY for corner in corners):
            decode_jpeg(stream, header, as_rgb=True)
    return scan


def _is_shown_as_coded(image: ImageFile) -> bool:
    return image.mode in ("L", "RGB") and _orientation(image) == 1


def _orientation(image: ImageFile) -> object:
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def _read_whole_jpeg(stream: bytes, header: "JpegHeader") -> Scan:
    samples = np.atleast_3d(decode_jpeg(stream, header, as_rgb=True))
    return Scan(to_unit_range(samples.transpose(2, 0, 1)[None]))


def _read_large_jpeg(image: ImageFile, least_side: int | None) -> Scan:
    assert isinstance(image, JpegImagePlugin.JpegImageFile)
    assert image.fp is not None
    columns, rows = image.size
    orientation = _orientation(image)
    # The pixels depend on the scale of decoding, so the digest is of the coded picture instead:
    # Pillow has parsed the metadata and stands at its first byte.
    content = repr((image.size, orientation, image.quantization)).encode() + image.fp.read()
    if least_side is not None:
        side = max(least_side, _LEAST_REDUCED_SIDE)
        image.draft(None, (side, side))
    shape = (columns, rows) if orientation in _QUARTER_TURNS else (rows, columns)
    return Scan(to_unit_range(_channels(image)[None]), coded=CodedPicture(content, shape))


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
    if not stream.startswith(_JPEG_START):
        return None
    header, is_ycbcr, position = None, False, 2
    last = len(stream) - _LONGEST_FIELDS
    while stream.startswith(b"\xff", position) and position <= last:
        marker, length = struct.unpack_from(">xBH", stream, position)
        if marker == _START_OF_SCAN:
            if not header or not 2 <= header.bits <= 16 or stream.rfind(_JPEG_END) < position:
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
    _check_jpeg_length(header, len(stream))
    space = None if as_rgb or header.shape[2] == 1 else "YCbCr"

    def decode(coded: bytes) -> np.ndarray:
        return imagecodecs.jpeg8_decode(coded, colorspace=space, outcolorspace=space)

    samples = decode(stream)
    # libjpeg fills whatever a scan does not reach with mid-grey, and raises nothing. Bytes added
    # to a whole scan are ignored, but they show in one that was cut short.
    if header.process in _HUFFMAN_FRAMES and (samples[-1, -1] == 2 ** (header.bits - 1)).all():
        scan, end, rest = stream.rpartition(_JPEG_END)
        if not np.array_equal(samples, decode(scan + bytes(range(1, 255)) + end + rest)):
            raise damaged("its JPEG data ends before its last row")
    return samples


def _check_jpeg_length(header: JpegHeader, length: int) -> None:
    if header.process in _HUFFMAN_FRAMES:
        require_held(header.shape[0] * header.shape[1], length * _MOST_PIXELS_IN_A_BYTE)
