"""Where one case's pixels are stored, and in which format.

Formats are told apart by content first, because hospital exports often have no extension.
"""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Format = Literal["dicom", "nifti", "npz", "raster"]

BAG_MARK = "|"
"""Between the paths of a bag's members."""
NIFTI_SUFFIXES = (".nii", ".nii.gz")
PAIR_HEADER_SUFFIXES, PAIR_VOXEL_SUFFIXES = (".hdr", ".hdr.gz"), (".img", ".img.gz")
"""NIfTI and Analyze can keep a volume's header and its voxels in two files."""
RASTER_SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".webp")
DICOM_SUFFIXES = (".dcm", ".dicom", ".dic", ".ima")
UNSUPPORTED_SUFFIXES = (
    ".avif", ".dcm.gz", ".gif", ".heic", ".heif", ".j2k", ".jp2", ".jxl", ".mgh", ".mgz", ".mha",
    ".mhd", ".mnc", ".ndpi", ".nhdr", ".nii.bz2", ".nrrd", ".pgm", ".ppm", ".svs",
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


@dataclass(frozen=True)
class ImageRef:
    """One case: a file, the files of a DICOM series, an entry of an archive, or a bag of those."""

    files: tuple[Path, ...]
    item: str | None = None
    """The entry of an `.npz` archive (`train_images/12`), or a series that shares its folder."""
    members: tuple["ImageRef", ...] = ()
    """Of a bag, whose `files` are all of theirs."""
    tags: Mapping[str, str] | None = field(default=None, compare=False, repr=False)
    """Its `USUAL_TAGS` that have a value, if they were read when it was listed."""

    @classmethod
    def bag(cls, refs: Iterable["ImageRef"]) -> "ImageRef":
        """One case of all these images. A bag of one is that image."""
        each = {member for ref in refs for member in ref.members or (ref,)}
        members = tuple(sorted(each, key=lambda member: member.name))
        files = tuple(file for member in members for file in member.files)
        return cls(files, members=members) if members[1:] else members[0]

    @property
    def name(self) -> str:
        """What tables and messages call it: the file or the series' folder, and the item."""
        if self.members:
            return BAG_MARK.join(member.name for member in self.members)
        place = self.files[0] if len(self.files) == 1 else self.files[0].parent
        return str(place) if self.item is None else f"{place}#{self.item}"

    @property
    def all_files(self) -> tuple[Path, ...]:
        """Every file that the pixels depend on: with an `.img`, its `.hdr` too."""
        if self.members:
            return tuple(file for member in self.members for file in member.all_files)
        other = other_half(self.files[0])
        return (*self.files, other) if other else self.files


def file_bytes(ref: ImageRef) -> int:
    """Roughly what decoding a case will hold. An archive's entries are small, whatever its size."""
    with suppress(OSError, ValueError):
        if ref.files[0].suffix.lower() != ".npz":
            return sum(path.stat().st_size for path in ref.files)
    return 0


def format_of(path: Path) -> Format | None:
    """The decoder that suits a file, or None if it looks like no supported image."""
    if path.suffix.lower() == ".npz":
        return "npz"
    start, name = _start_of(path), path.name.lower()
    if (other := other_half(path)) and other.exists() and start[128:] != b"DICM":
        return "nifti"  # Bare voxels can begin like anything.
    if _starts_as_dicom(start):
        return "dicom"
    if start.startswith(_RASTER_SIGNATURES) or name.endswith(RASTER_SUFFIXES):
        return "raster"
    if name.endswith(NIFTI_SUFFIXES + PAIR_HEADER_SUFFIXES + PAIR_VOXEL_SUFFIXES):
        return "nifti"
    return "dicom" if name.endswith(DICOM_SUFFIXES) else None


def has_dicom_signature(path: Path) -> bool:
    return _starts_as_dicom(_start_of(path))


def other_half(path: Path) -> Path | None:
    """Where the `.hdr` of an `.img` belongs, or the reverse. None for any other file."""
    if not (match := re.fullmatch(r"(.*)\.(hdr|img)(\.gz)?", path.name, re.IGNORECASE)):
        return None
    stem, half, packing = match.groups("")
    other = "img" if half.lower() == "hdr" else "hdr"
    return path.with_name(f"{stem}.{other.upper() if half.isupper() else other}{packing}")


def _start_of(path: Path) -> bytes:
    with path.open("rb", buffering=0) as file:
        return file.read(132)


def _starts_as_dicom(start: bytes) -> bool:
    return start[128:] == b"DICM" or start.startswith(_BARE_DICOM_SIGNATURES)
