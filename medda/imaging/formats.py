"""Telling formats apart, by content first, because hospital exports often have no extension."""

from pathlib import Path
from typing import Literal

Format = Literal["dicom", "nifti", "raster"]

NIFTI_SUFFIXES = (".nii", ".nii.gz")
RASTER_SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".webp")
DICOM_SUFFIXES = (".dcm", ".dicom", ".dic", ".ima")
UNSUPPORTED_SUFFIXES = (
    ".avif", ".gif", ".heic", ".jp2", ".mgz", ".mha", ".mhd", ".ndpi", ".nrrd", ".svs",
)  # fmt: skip
"""Images all the same: they are reported as unreadable instead of being passed over."""

_RASTER_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# Without a preamble, a file opens on an early element of group 0002 or 0008, in either byte order.
_BARE_DICOM_SIGNATURES = tuple(
    group.to_bytes(2, order) + element.to_bytes(2, order)
    for order in ("little", "big")
    for group, elements in ((0x02, (0x00, 0x01, 0x02)), (0x08, (0x00, 0x05, 0x08, 0x12, 0x16)))
    for element in elements
)


def format_of(path: Path) -> Format | None:
    """The decoder that suits a file, or None if it looks like no supported image."""
    with path.open("rb") as file:
        start = file.read(132)
    name = path.name.lower()
    if start[128:] == b"DICM" or start.startswith(_BARE_DICOM_SIGNATURES):
        return "dicom"
    if start.startswith(_RASTER_SIGNATURES) or name.endswith(RASTER_SUFFIXES):
        return "raster"
    if name.endswith(NIFTI_SUFFIXES):
        return "nifti"
    return "dicom" if name.endswith(DICOM_SUFFIXES) else None
