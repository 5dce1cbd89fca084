"""From a path that a user gives to its cases."""

import logging
from pathlib import Path

from medda.data.cases import Cases
from medda.data.datasets import ADAPTERS
from medda.data.labelling import label_by_listed_finding
from medda.data.paths import locate
from medda.data.sources.folders import read_folder
from medda.data.sources.headers import with_headers
from medda.data.sources.manifests import MANIFEST_SUFFIXES, read_manifest
from medda.errors import InputError
from medda.imaging.discovery import ref_for
from medda.names import NamedColumns
from medda.recipe.data import FindingSettings
from medda.tables.columns import parse_columns

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".7z", ".rar")

log = logging.getLogger(__name__)


def read_cases(
    path: str | Path,
    dataset: str | None = None,
    findings: FindingSettings | None = None,
    *,
    columns: NamedColumns = None,
    keep_missing: bool = False,
) -> Cases:
    """List the cases of class folders, a flat folder, one image, a manifest or a published set.

    Published layouts are recognised; `dataset` names the adapter outright. No pixel is decoded.
    `columns` names a manifest's columns by role, as a mapping or as `ROLE=NAME` strings.
    With `keep_missing`, a manifest's row whose file is absent is a case, which cannot be read.
    """
    place = locate(path)
    if not place.exists():
        raise InputError(f"{place} does not exist. Give a folder of images, or a manifest.")
    findings, columns = findings or FindingSettings(), parse_columns(columns)
    if place.is_file() and place.name.lower().endswith(ARCHIVE_SUFFIXES):
        raise InputError(f"{place} is an archive. Unpack it, and give the folder.")
    if dataset := dataset or find_adapter(place):
        cases = ADAPTERS.load(dataset)().read(place, findings)
    elif place.is_dir():
        cases = label_by_listed_finding(read_folder(place), findings, place)
    elif place.suffix.lower() in MANIFEST_SUFFIXES:
        cases = read_manifest(place, findings, columns, keep_missing)
    else:
        cases = with_headers(Cases.build([ref_for(place)], {}))
    unknown = int((~cases.has_patient).sum())
    if 0 < unknown < len(cases):
        cases = cases.with_notes(f"Cases with no {cases.unit}, each counted as one: {unknown:,}.")
    for note in cases.notes:
        log.info("%s: %s", place.name, note)
    return cases


def find_adapter(path: Path) -> str | None:
    """The dataset whose published layout this is."""
    return next((name for name in ADAPTERS if ADAPTERS.load(name)().recognises(path)), None)
