"""DICOM headers, read without touching the pixels."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from pydicom import Dataset, dcmread
from pydicom.multival import MultiValue

from medda.imaging.formats import format_of
from medda.imaging.refs import ImageRef


def read_header(path: Path, keywords: Collection[str] | None = None) -> Dataset:
    """All that precedes the pixel data, or just the named elements, which is quicker."""
    wanted: Any = None if keywords is None else list(keywords)
    return dcmread(path, stop_before_pixels=True, force=True, specific_tags=wanted)


def read_tags(ref: ImageRef, keywords: Collection[str]) -> dict[str, str]:
    """The named elements of a case that have a value; several values are joined by a backslash.

    A case that is not DICOM has none. Nor has a damaged file, which decoding goes on to report.
    """
    try:
        if format_of(ref.files[0]) != "dicom":
            return {}
        header = read_header(ref.files[0], keywords)
        texts = {keyword: _as_text(header.get(keyword)) for keyword in keywords}
    except Exception:  # pydicom has no one type for a malformed file.
        return {}
    return {keyword: text for keyword, text in texts.items() if text}


def numbers(tags: Dataset, keyword: str) -> list[float]:
    """The values of a numeric element; none if it is absent or empty."""
    return [float(value) for value in _values(tags.get(keyword)) if str(value).strip()]


def frame_tags(header: Dataset, frame: int, macro: str) -> Dataset:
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
    return list(value) if isinstance(value, MultiValue | list) else [value]


def _as_text(value: object) -> str:
    return "\\".join(str(part).strip() for part in _values(value))
