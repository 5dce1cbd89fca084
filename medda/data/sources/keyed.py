"""A table that names no files: its rows find the DICOMs beside it by their identifiers."""

from collections.abc import Sequence

import pandas as pd

from medda.data.sources.headers import read_headers
from medda.errors import InputError
from medda.imaging.discovery import find_images
from medda.imaging.refs import ImageRef
from medda.names import column_key, names_nobody
from medda.tables.columns import CaseTable
from medda.tables.units import identifier_key, read_identifiers

UIDS = ("SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID")
ACCESSION, PATIENT = "AccessionNumber", "PatientID"

Key = tuple[str, str]
"""A column, and the DICOM keyword that it may hold."""


def key_columns(table: CaseTable) -> list[Key]:
    """The most specific first. The patient serves only where nothing names a study."""
    ids = table.names("id")
    with_uids = [name for name in ids if table.frame[name].str.fullmatch(r"\d+(\.\d+){3,}").any()]
    keys = [(name, keyword) for keyword in UIDS for name in with_uids]
    keys += [
        (name, ACCESSION)
        for name in ids
        if name not in with_uids and ("id" in table.asked or "accession" in column_key(name))
    ]
    if not keys and (patient := table.name("patient")):
        return [(patient, PATIENT)]
    return keys


def match_by_key(table: CaseTable, keys: Sequence[Key]) -> tuple[pd.DataFrame, list[ImageRef], str]:
    """A row for each pair of a row and an image, those images, and a note on what is left out."""
    if (labels := table.column("label")) is not None:
        table.known(labels)  # A spoilt cell is reported while its row is still one.
    refs = find_images(table.path.parent).images
    headers = read_headers(refs, [*UIDS, ACCESSION, PATIENT]).apply(_comparable)
    cells = {name: _comparable(read_identifiers(table, name)) for name in dict(keys)}
    name, keyword = max(keys, key=lambda key: cells[key[0]].isin(headers[key[1]].dropna()).sum())
    images = headers.assign(key=headers[keyword], image=range(len(refs)))
    pairs = cells[name].dropna().to_frame("key").join(images.set_index("key"), "key", how="inner")
    if pairs.empty:
        otherwise = "" if keyword == PATIENT else " To match by patient, add --column id=."
        raise InputError(
            f"{table.path} has no 'path' column, and no value of its '{name}' is the {keyword} of "
            f"a DICOM image in or below {table.path.parent}. Put the table in the images' folder, "
            f"or name its paths with --column path=NAME.{otherwise}"
        )
    _require_one_patient(table, pairs, name)
    rows_left = len(table.frame) - pairs.index.nunique()
    images_left = len(refs) - pairs["image"].nunique()
    note = (
        f"Rows are matched to images by {keyword}. Rows without an image: {rows_left:,} of "
        f"{len(table.frame):,}. Images without a row, left out: {images_left:,} of {len(refs):,}."
    )
    return table.frame.loc[pairs.index], [refs[image] for image in pairs["image"]], note


def _comparable(identifiers: pd.Series) -> pd.Series:
    known = {cell: identifier_key(cell) for cell in identifiers.unique() if not names_nobody(cell)}
    return identifiers.map(known).astype(object)


def _require_one_patient(table: CaseTable, pairs: pd.DataFrame, name: str) -> None:
    """A shared or mistyped key would give one patient's label to another."""
    is_wrong = pairs.groupby("key")[PATIENT].transform("nunique") > 1
    if patient := table.name("patient"):
        stated = _comparable(read_identifiers(table, patient)).loc[pairs.index]
        agrees = stated == pairs[PATIENT]
        if agrees.mean() > 0.5:  # Otherwise the table or the images have pseudonyms.
            is_wrong |= ~agrees & stated.notna() & pairs[PATIENT].notna()
    if is_wrong.any():
        raise InputError(
            f"{table.path}, row {is_wrong.idxmax()}: its '{name}' is that of another patient's "
            "images. Correct the row, or key the table by study UID or by path."
        )
