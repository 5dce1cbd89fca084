"""Kermany et al., Cell 2018: `[split/]NORMAL|PNEUMONIA/name.jpeg`, with patients in the names."""

import re
from itertools import islice
from pathlib import Path

from medda.data.adapters import Adapter
from medda.data.cases import Cases
from medda.data.findings import refuse_findings
from medda.data.folders import read_folder, subfolders
from medda.data.names import split_named
from medda.recipe.findings import FindingSettings

# The numbers restart for bacteria and virus, so the subtype is part of the patient.
UNMISTAKABLE = r"person\d+_(?:bacteria|virus)(?=_\d)|(?:NORMAL2-IM|BACTERIA|VIRUS)-\d+(?=-\d)"
PATIENT = re.compile(UNMISTAKABLE + r"|(?:IM|NORMAL)-\d+(?=-\d)")
FOLDERS_SEARCHED = 10


def recognises(path: Path) -> bool:
    """By file names alone, so that a split or a class folder is told as well as the root."""
    return any(re.match(UNMISTAKABLE, name) for name in _file_names(path, depth=3))


def _file_names(folder: Path, depth: int) -> list[str]:
    if not folder.is_dir():
        return []
    names = [child.name for child in folder.iterdir()]
    for child in islice(subfolders(folder), FOLDERS_SEARCHED if depth else 0):
        names += _file_names(child, depth - 1)
    return names


def read(path: Path, findings: FindingSettings) -> Cases:
    refuse_findings(findings, path)
    cases = read_folder(_without_second_copy(path), patients_in_file_names=False)
    matches = [PATIENT.match(ref.files[0].name) for ref in cases.refs]
    known = cases.known_columns()
    return cases.with_columns(
        patient=[m[0] if m else other for m, other in zip(matches, known["patient"], strict=True)],
        site=["kermany" if m else other for m, other in zip(matches, known["site"], strict=True)],
    )


def _without_second_copy(path: Path) -> Path:
    """Kaggle's archive holds the splits twice: in `chest_xray`, and in `chest_xray/chest_xray`."""
    children = subfolders(path)
    if [child.name for child in children] == ["chest_xray"]:
        return _without_second_copy(children[0])
    has_splits = any(split_named(child.name) for child in children)
    return path / "chest_xray" if has_splits and path / "chest_xray" in children else path


ADAPTER = Adapter(recognises, read)
