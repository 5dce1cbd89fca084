"""What lies in the inbox, which is only ever read."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from medda.imaging.dicom_tags import read_header, text
from medda.imaging.discovery import GROUPING_TAGS, is_clutter, is_image, series_of_slice
from medda.imaging.refs import ImageRef, format_of

UID = re.compile(r"[0-9][0-9.]{0,63}")
NO_STUDY = "file-"
"""Starts the key of a file that names no study, and so counts as one of its own."""
PREAMBLE_BYTES = 128
STILL_COPYING = (".tmp", ".part", ".partial", ".filepart", ".crdownload")


class Arrival(NamedTuple):
    """A file, by what its header said when it last changed."""

    path: bytes
    version: str
    study: str
    """A key that is safe as a file's name: the study's UID, if that is well formed."""
    instance: str = ""
    volume: str = ""
    """The series, for a slice."""
    is_image: bool = True

    @property
    def file(self) -> Path:
        return Path(os.fsdecode(self.path))


def list_inbox(inbox: Path) -> dict[bytes, str]:
    """Each file's version, which changes whenever the file does."""
    versions, folders = {}, [inbox]
    while folders:
        folder = folders.pop()
        try:
            entries = list(os.scandir(folder))
        except OSError:
            if folder == inbox:
                raise
            continue
        for entry in entries:
            if is_clutter(entry.name) or entry.name.endswith(STILL_COPYING):
                continue
            with suppress(OSError):  # It has just been renamed.
                if entry.is_dir(follow_symlinks=False):
                    folders.append(Path(entry.path))
                elif entry.is_file():
                    status = entry.stat()
                    version = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
                    versions[os.fsencode(entry.path)] = version
    return versions


def identify(path: bytes, version: str) -> Arrival:
    stray = Arrival(path, version, NO_STUDY + _digest(path))
    with suppress(Exception):  # pydicom has no one type for a malformed file. Decoding reports it.
        if (kind := format_of(stray.file)) is None:  # A router's notes, or a DICOM's blank start.
            with stray.file.open("rb") as file:
                return stray._replace(is_image=not any(file.read(PREAMBLE_BYTES)))
        if kind == "dicom":
            header = read_header(stray.file, [*GROUPING_TAGS, "StudyInstanceUID", "SOPInstanceUID"])
            study = text(header, "StudyInstanceUID")
            key = study if UID.fullmatch(study) else _digest(study.encode())
            return stray._replace(
                study=key if study else stray.study,
                instance=text(header, "SOPInstanceUID"),
                volume=series_of_slice(header),
                is_image=is_image(header),
            )
    return stray


def cases_of(files: Iterable[Arrival]) -> list[ImageRef]:
    """A study's images and volumes. Of an image that came twice, the larger file counts."""
    by_size = sorted(files, key=lambda file: (int(file.version.split()[0]), file.path))
    cases = defaultdict(list)
    for file in sorted({file.instance or file.path: file for file in by_size}.values()):
        cases[file.volume or file.path].append(file.file)
    return [ImageRef(tuple(paths)) for paths in cases.values()]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
