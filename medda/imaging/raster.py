"""PNG, JPEG, TIFF, BMP and WebP, upright and at their native depth."""

import hashlib
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageOps, ImageSequence, JpegImagePlugin, TiffImagePlugin
from PIL.ImageFile import ImageFile

from medda.imaging.scan import MOST_PIXELS, DecodingError, Scan, check_size, to_unit_range

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
_LEAST_REDUCED_SIDE = 256
_QUARTER_TURNS = (5, 6, 7, 8)  # EXIF orientations that swap rows and columns.
_WHITE_IS_ZERO = 0


def read_raster(path: Path, least_side: int | None) -> Scan:
    """Decode a file. A large JPEG may come out smaller, but with no side under `least_side`."""
    # Given a path, Pillow maps an uncompressed TIFF into memory and garbles a rotated one.
    with path.open("rb") as file, _open(file) as image:
        check_size(image.height, image.width)
        is_jpeg = isinstance(image, JpegImagePlugin.JpegImageFile)
        if is_jpeg and min(image.size) >= 2 * _LEAST_REDUCED_SIDE:
            return _read_large_jpeg(image, least_side)
        if _has_deep_colour(image):
            return Scan.of(to_unit_range(_read_deep_colour(image, path)[None]))
        if isinstance(image, TiffImagePlugin.TiffImageFile):
            return Scan.of(_read_tiff(image))
        return Scan.of(to_unit_range(_channels(image)[None]))


def _open(file: BinaryIO) -> ImageFile:
    try:
        return Image.open(file, formats=_FORMATS)
    except Image.DecompressionBombError as error:
        message = f"it is past the limit of {MOST_PIXELS:,} pixels; reduce or tile it"
        raise DecodingError(message) from error
    except Image.UnidentifiedImageError as error:
        raise DecodingError("its header is damaged, or it is not an image") from error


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


def _read_large_jpeg(image: ImageFile, least_side: int | None) -> Scan:
    assert isinstance(image, JpegImagePlugin.JpegImageFile)
    assert image.fp is not None
    columns, rows = image.size
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    # The pixels depend on the scale of decoding, so the digest is of the coded picture instead:
    # Pillow has parsed the metadata and stands at its first byte.
    digest = hashlib.sha256(repr((image.size, orientation, image.quantization)).encode())
    digest.update(image.fp.read())
    if least_side is not None:
        side = max(least_side, _LEAST_REDUCED_SIDE)
        image.draft(None, (side, side))
    shape = (columns, rows) if orientation in _QUARTER_TURNS else (rows, columns)
    return Scan(to_unit_range(_channels(image)[None]), digest.hexdigest()[:32], shape)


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
    pages = ImageSequence.Iterator(image)
    pixels = to_unit_range(np.stack([_channels(pages[number]) for number in numbers]))
    return 1 - pixels if inverted else pixels
