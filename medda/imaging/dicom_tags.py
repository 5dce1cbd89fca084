"""DICOM headers, read without touching the pixels. pydicom is loaded at the first one."""

import hashlib
import io
import zlib
from collections.abc import Collection, MutableSequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from medda.imaging.refs import ImageRef, format_of
from medda.imaging.scan import DecodingError

if TYPE_CHECKING:
    from pydicom import Dataset

MOST_INFLATED_BYTES = 2**29
"""Of a deflated file, which is inflated whole even to read its header."""
USUAL_TAGS = frozenset({
    "PatientID", "PatientSex", "PatientAge", "InstitutionName", "AccessionNumber",
    "StudyInstanceUID", "StudyDate", "StudyTime", "Modality", "BodyPartExamined", "ViewPosition",
    "SeriesDescription", "Manufacturer", "ManufacturerModelName", "StationName", "SoftwareVersions",
})  # fmt: skip
"""Several steps of a job ask for these, so a listed case carries them."""

_CHUNK = 2**14
_PSEUDONYM_PREFIX = "medda-"
_ELEMENT_START = 8  # Bytes. A whole file ends when pydicom asks for one more of these.


class DicomFile(io.BufferedReader):
    """Python sets aside all that a read asks for, and an element can claim to be 4 GB long."""

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(str(path)))
        self._length = path.stat().st_size
        self.ended_inside_element = False

    def read(self, size: int | None = -1, /) -> bytes:
        if size is None or size < 0:  # pydicom takes the rest only to inflate all of it.
            return _small_enough_to_inflate(super().read())
        content = super().read(min(size, self._length))
        if len(content) < size and (content or size != _ELEMENT_START):
            self.ended_inside_element = True
        return content

    def tell(self) -> int:
        """pydicom asks at each element. Asking the system would make decoding threads queue."""
        return self.seek(0, io.SEEK_CUR)


def _small_enough_to_inflate(deflated: bytes) -> bytes:
    inflater, length = zlib.decompressobj(-zlib.MAX_WBITS), 0
    for start in range(0, len(deflated), _CHUNK):
        length += len(inflater.decompress(deflated[start : start + _CHUNK]))
        if length > MOST_INFLATED_BYTES:
            limit = f"{MOST_INFLATED_BYTES // 2**20:,} MiB"
            raise DecodingError(f"it inflates past the limit of {limit}; export it uncompressed")
    return deflated


def read_header(path: Path, keywords: Collection[str] | None = None) -> "Dataset":
    """All that precedes the pixel data, or just the named elements, which is quicker."""
    from pydicom import dcmread

    wanted: Any = None if keywords is None else list(keywords)
    with DicomFile(path) as file:
        return dcmread(file, stop_before_pixels=True, force=True, specific_tags=wanted)


def read_tags(ref: ImageRef, keywords: Collection[str]) -> dict[str, str]:
    """The named elements of a case that have a value; several values are joined by a backslash.

    A case that is not DICOM has none. Nor has a damaged file, which decoding goes on to report.
    """
    if ref.tags is not None and USUAL_TAGS.issuperset(keywords):
        return {keyword: ref.tags[keyword] for keyword in keywords if keyword in ref.tags}
    try:
        is_dicom = format_of(ref.files[0]) == "dicom"
        return tags_in(read_header(ref.files[0], keywords), keywords) if is_dicom else {}
    except Exception:  # pydicom has no one type for a malformed file.
        return {}


def tags_in(header: "Dataset", keywords: Collection[str]) -> dict[str, str]:
    """A malformed element is left out, and costs no other."""
    tags = {}
    for keyword in keywords:
        with suppress(Exception):
            if value := text(header, keyword):
                tags[keyword] = value
    return tags


def numbers(tags: "Dataset", keyword: str) -> list[float]:
    """The values of a numeric element; none if it is absent or empty."""
    try:
        return [float(value) for value in _values(tags.get(keyword)) if str(value).strip()]
    except ValueError as error:
        problem = f"its {keyword} is '{text(tags, keyword)[:40]}', which is not a DICOM number"
        raise DecodingError(f"{problem}; correct that element") from error


def text(tags: "Dataset", keyword: str) -> str:
    """The values of an element, joined by a backslash."""
    return "\\".join(str(part).strip() for part in _values(tags.get(keyword)))


def pseudonym(patient: str) -> str:
    """What stands for a patient's ID in a copy. A pseudonym stands for itself."""
    if not patient or is_pseudonym(patient):
        return patient
    return _PSEUDONYM_PREFIX + hashlib.sha256(patient.encode()).hexdigest()[:16]


def is_pseudonym(patient: str) -> bool:
    return patient.startswith(_PSEUDONYM_PREFIX)


def frame_tags(header: "Dataset", frame: int, macro: str) -> "Dataset":
    """Where one frame's elements are: in an enhanced file's functional groups, else at the top."""
    per_frame = header.get("PerFrameFunctionalGroupsSequence") or []
    shared = header.get("SharedFunctionalGroupsSequence") or []
    for group in (*per_frame[frame : frame + 1], *shared[:1]):
        if group.get(macro):
            tags: Dataset = group[macro][0]
            return tags
    return header


def _values(value: object) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, MutableSequence) else [value]
