"""Finding the cases in a folder."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from medda.errors import InputError, some_of
from medda.imaging.archives import archive_entries
from medda.imaging.dicom_tags import USUAL_TAGS, numbers, read_header, tags_in
from medda.imaging.refs import (
    BAG_MARK,
    DICOM_SUFFIXES,
    NIFTI_SUFFIXES,
    PAIR_HEADER_SUFFIXES,
    RASTER_SUFFIXES,
    UNSUPPORTED_SUFFIXES,
    ImageRef,
    format_of,
    other_half,
)

if TYPE_CHECKING:
    from pydicom import Dataset

_CLUTTER = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}
_KNOWN_BY_NAME = RASTER_SUFFIXES + NIFTI_SUFFIXES + UNSUPPORTED_SUFFIXES
_CROSS_SECTIONAL = ("CT", "MR", "PT")
GROUPING_TAGS = (
    "SOPClassUID", "Modality", "SeriesInstanceUID", "Rows", "NumberOfFrames",
    "SecondaryCaptureDeviceManufacturer",
)  # fmt: skip


class Found(NamedTuple):
    images: list[ImageRef]
    not_images: int
    """Files that are neither images nor clutter: tables, notes, DICOMDIR, reports."""


class _ImageFile(NamedTuple):
    series_uid: str = ""
    """Of a slice. An image on its own has none."""
    tags: dict[str, str] | None = None


def is_clutter(path: str | Path) -> bool:
    """Whether a file or folder is hidden, or was left by an operating system or a notebook."""
    name = os.path.basename(path).casefold()  # noqa: PTH119 - several times quicker than a Path
    return name in _CLUTTER or (name.startswith(".") and name != "..")


def find_images(folder: str | Path) -> Found:
    """Every case in and below a folder, sorted by path.

    The CT, MR or PET slices of one series in one folder are one case. A damaged file that looks
    like an image is a case too, so that decoding reports it.
    """
    images, not_images = [], 0
    for files in _walk(Path(folder), frozenset()):
        found = _cases_among(files)
        images += found.images
        not_images += found.not_images
    return Found(sorted(images, key=lambda ref: ref.files[0].parts), not_images)


def ref_for(path: str | Path) -> ImageRef:
    """The case that `ImageRef.name` calls `path`: a file, a series' folder, or `place#item`.

    A bag is called by its members' names, as in `left.jpg|right.jpg`.
    """
    if is_bag(path):
        return ImageRef.bag(map(ref_for, str(path).split(BAG_MARK)))
    path = Path(path)
    if path.is_dir():
        cases = _cases_in(path)
        if len(cases) != 1:
            names = f": {some_of([case.name for case in cases], 3)}" if cases else ""
            raise InputError(
                f"{path} is a folder with {len(cases):,} images or series{names}. "
                "Name one file, or a folder that holds one DICOM series."
            )
        return cases[0]
    place, mark, item = str(path).rpartition("#")
    if not mark or path.exists():
        return ImageRef((path,))
    if place.lower().endswith(".npz"):
        return ImageRef((Path(place),), item.replace(os.sep, "/"))
    in_folder = _cases_in(Path(place)) if Path(place).is_dir() else []
    return next((case for case in in_folder if case.item == item), ImageRef((path,)))


def is_bag(path: str | Path) -> bool:
    """Whether a path names several. A file or its folder may have the mark in its name."""
    if BAG_MARK not in (text := str(path)):
        return False
    holder, _, item = text.rpartition("#")
    places = [text] if BAG_MARK in item else [text, holder]
    return not any(map(os.path.exists, places))


def _list(folder: Path) -> tuple[list[Path], list[Path]]:
    """The files and the subfolders, without clutter."""
    files: list[Path] = []
    subfolders: list[Path] = []
    try:
        with os.scandir(folder) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                if not is_clutter(entry.name):
                    (subfolders if entry.is_dir() else files).append(folder / entry.name)
    except OSError as error:
        message = f"Cannot list the folder {folder}: {error.strerror}. Check its path and access."
        raise InputError(message) from error
    return files, subfolders


def _walk(folder: Path, ancestors: frozenset[Path]) -> Iterator[list[Path]]:
    """Each folder's files. Links are followed, unless they lead back up."""
    if (real := folder.resolve()) not in ancestors:
        files, subfolders = _list(folder)
        yield files
        for subfolder in subfolders:
            yield from _walk(subfolder, ancestors | {real})


def _cases_in(folder: Path) -> list[ImageRef]:
    status = folder.stat()
    return _remembered_cases(folder, (status.st_ino, status.st_mtime_ns, status.st_size))


@lru_cache(maxsize=16)
def _remembered_cases(folder: Path, folder_version: tuple[int, ...]) -> list[ImageRef]:
    """A manifest may name hundreds of series in one folder, whose headers are then read once.

    Their tags are not remembered, since a file can be edited without its folder showing it.
    """
    return [replace(ref, tags=None) for ref in _cases_among(_list(folder)[0]).images]


def _cases_among(files: list[Path]) -> Found:
    """The cases that the files of one folder make."""
    cases, not_images = [], 0
    series, listed = defaultdict(list), set(files)
    for path in files:
        name = path.name.lower()
        if name.endswith(_KNOWN_BY_NAME):
            cases.append(ImageRef((path,)))
        elif name.endswith(PAIR_HEADER_SUFFIXES) and other_half(path) in listed:
            continue  # The pair's .img is the case.
        elif name.endswith(".npz"):
            cases += (entries := _entries_of(path))
            not_images += not entries
        elif (image := _identify(path)) is None:
            not_images += 1
        elif image.series_uid:
            series[image.series_uid].append(path)
        else:
            cases.append(ImageRef((path,), tags=image.tags))
    shares_folder = len(cases) + len(series) > 1
    for series_uid, paths in series.items():
        needs_item = shares_folder and len(paths) > 1
        cases.append(ImageRef(tuple(paths), series_uid if needs_item else None))
    return Found(cases, not_images)


def _entries_of(archive: Path) -> list[ImageRef]:
    try:
        return archive_entries(archive)
    except Exception:  # zipfile and NumPy raise all sorts. Decoding reports it.
        return [ImageRef((archive,))]


def _identify(path: Path) -> _ImageFile | None:
    if not path.is_file():
        is_named_as_image = path.name.lower().endswith(DICOM_SUFFIXES)
        return _ImageFile() if is_named_as_image or other_half(path) else None
    try:
        kind = format_of(path)
        if kind != "dicom":
            return _ImageFile() if kind else None
        header = read_header(path, [*GROUPING_TAGS, *USUAL_TAGS])
        if not is_image(header):
            return None
        series_uid = series_of_slice(header)
        return _ImageFile(series_uid, None if series_uid else tags_in(header, USUAL_TAGS))
    except Exception:  # pydicom has no one type for a malformed file. Decoding reports it.
        return _ImageFile()


def series_of_slice(header: "Dataset") -> str:
    """The series with which an image makes one volume; empty for an image on its own."""
    is_one_frame = max(numbers(header, "NumberOfFrames"), default=1) <= 1
    is_slice = is_one_frame and header.get("Modality") in _CROSS_SECTIONAL
    return str(header.get("SeriesInstanceUID") or "") if is_slice else ""


def is_image(header: "Dataset") -> bool:
    """Judged by the kind of object where possible, since a truncated image may have lost Rows."""
    from pydicom.uid import UID

    if header.get("SecondaryCaptureDeviceManufacturer") == "medda":  # An earlier result.
        return False
    kind = UID(header.file_meta.get("MediaStorageSOPClassUID") or header.get("SOPClassUID") or "")
    if kind.keyword:
        return any(word in kind.keyword for word in ("Image", "USVolume", "ParametricMap"))
    is_private_object = bool(header.get("SOPClassUID")) and kind.is_private
    return "Rows" in header or not is_private_object
