"""What DICOM headers add to a case table."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

import pandas as pd

from medda.data.cases import COLUMNS, Cases
from medda.imaging.dicom_tags import USUAL_TAGS, read_tags
from medda.imaging.refs import ImageRef
from medda.names import column_key, fold, names_nobody
from medda.progress import track
from medda.tables.columns import OTHER_NAMES

TAG_OF_COLUMN = {
    "patient": "PatientID",
    "site": "InstitutionName",
    "scanner": "Manufacturer",
    "sex": "PatientSex",
    "age": "PatientAge",
}
TAGS_OF_STUDY_COLUMN = {
    "accession": ["AccessionNumber"],
    "study_uid": ["StudyInstanceUID"],
    "date": ["StudyDate", "StudyTime"],
    "view": ["ViewPosition"],
    "device": ["Manufacturer", "ManufacturerModelName", "StationName"],
    "software": ["SoftwareVersions"],
}
STUDY_KEYWORDS = [keyword for tags in TAGS_OF_STUDY_COLUMN.values() for keyword in tags]
AGE_UNITS_IN_A_YEAR = {"": 1, "Y": 1, "M": 12, "W": 52.18, "D": 365.25}


def read_headers(refs: Sequence[ImageRef], keywords: Sequence[str]) -> pd.DataFrame:
    """One row for each case and a column for each tag; empty where a case has no such tag."""
    tags = (read_tags(ref, keywords) for ref in track(refs, "Reading headers", total=len(refs)))
    rows = [[found.get(keyword, "").strip() for keyword in keywords] for found in tags]
    return pd.DataFrame(rows, columns=list(keywords), dtype=str)


def column_or_tag(cases: Cases, key: str) -> pd.Series | None:
    """Each case's value, if a column, a DICOM keyword or a role has that name."""
    from pydicom.datadict import keyword_dict

    for column in cases.table.columns:
        if column_key(column) == column_key(key):
            return cases.table[column]
    for keyword in keyword_dict:
        if keyword and fold(keyword) == fold(key):
            return read_headers(cases.refs, [keyword])[keyword]
    for role in COLUMNS:
        if column_key(key) in OTHER_NAMES[role]:
            return cases.table[role]
    return None


def with_headers(cases: Cases) -> Cases:
    """Fill the patient, site, scanner, sex and age from DICOM wherever they are still unknown."""
    refs = track(cases.refs, "Reading headers", total=len(cases))
    refs = (replace(ref, tags=read_tags(ref, USUAL_TAGS)) for ref in refs)
    cases = replace(cases, refs=tuple(refs))
    headers = read_headers(cases.refs, list(TAG_OF_COLUMN.values()))
    headers = headers.mask(
        headers.isin(list(filter(names_nobody, set(headers.to_numpy().flat)))), ""
    )
    headers["PatientAge"] = headers["PatientAge"].map(_in_years)
    known = cases.known_columns()
    filled = {
        column: known[column].mask(known[column] == "", headers[tag])
        if column in known
        else headers[tag]
        for column, tag in TAG_OF_COLUMN.items()
        if (headers[tag] != "").any()
    }
    return cases.with_columns(**filled) if filled else cases


def study_columns(headers: pd.DataFrame) -> pd.DataFrame:
    """From `STUDY_KEYWORDS`: which study each image is of, and when and on what it was taken."""
    columns = {
        column: [" ".join(filter(None, values)) for values in headers[tags].to_numpy().tolist()]
        for column, tags in TAGS_OF_STUDY_COLUMN.items()
    }
    columns["date"] = list(map(_iso_date, columns["date"]))
    return pd.DataFrame(columns, dtype=str)


def _iso_date(written: str) -> str:
    """`20240131 0930` as `2024-01-31 09:30:00`. What an anonymiser left is no date."""
    day, _, time = written.partition(" ")
    digits = day.replace(".", "") + time.replace(":", "").partition(".")[0].ljust(6, "0")
    try:
        return datetime.strptime(digits, "%Y%m%d%H%M%S").isoformat(" ") if len(digits) == 14 else ""
    except ValueError:
        return _iso_date(day) if time else ""


def _in_years(age: str) -> str:
    match = re.fullmatch(r"(\d+)([YMWD]?)", age.upper())
    return f"{round(int(match[1]) / AGE_UNITS_IN_A_YEAR[match[2]], 2):g}" if match else ""
