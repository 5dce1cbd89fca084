"""PNG, JPEG, TIFF, BMP and WebP copies, with as little loss as the format allows."""

from pathlib import Path

import cv2
import imagecodecs
import numpy as np
from PIL import Image

from medda.imaging.jpeg import read_jpeg_header
from medda.imaging.scan import Scan
from medda.scanner.corruption import Slices
from medda.scanner.virtual import VirtualScanner

_FINEST_JPEG = [
    *(cv2.IMWRITE_JPEG_QUALITY, 100),
    *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
]
_ENCODINGS = {
    "JPEG": (".jpg", _FINEST_JPEG),
    "MPO": (".jpg", _FINEST_JPEG),  # Pillow's name for a phone's JPEG that has a preview.
    "PNG": (".png", []),
    "TIFF": (".tiff", []),
    "BMP": (".bmp", []),
    "WEBP": (".webp", [cv2.IMWRITE_WEBP_QUALITY, 101]),  # Past 100 is lossless.
}


def copy_raster(source: Path, copy: Path, scan: Scan, scanner: VirtualScanner) -> list[str]:
    """The copy is upright and has no metadata. OpenCV writes it: Pillow has no 16-bit colour."""
    pages = corrupt_to_integers(scan, scanner)
    header = read_jpeg_header(source.read_bytes())
    if header and not header.suits_pillow:
        bits = 8 * pages.itemsize
        copy.write_bytes(
            imagecodecs.jpeg8_encode(pages[0].copy(), lossless=True, bitspersample=bits)
        )
        return [scan.digest]
    with Image.open(source) as image:
        suffix, options = _ENCODINGS[str(image.format)]
    blue_first = [np.ascontiguousarray(page[..., ::-1]) for page in pages]
    copy.write_bytes(cv2.imencodemulti(suffix, blue_first, options)[1].tobytes())
    return [scan.digest]


def corrupt_to_integers(scan: Scan, scanner: VirtualScanner) -> np.ndarray:
    """Slices × rows × columns × channels, in 8 bits, or in 16 if the original needs more."""
    levels = scan.pixels * 255
    is_shallow = np.abs(levels - np.rint(levels)).max() < 1e-3
    return quantise(scanner(scan.pixels, scan.digest), np.uint8 if is_shallow else np.uint16)


def quantise(pixels: Slices, dtype: type[np.uint8 | np.uint16]) -> np.ndarray:
    """Fill the integer type's range, and put the channels last."""
    return np.rint(pixels * np.iinfo(dtype).max).astype(dtype).transpose(0, 2, 3, 1)
