"""What DICOM headers add to a case table."""

import re
from collections.abc import Sequence

import pandas as pd

from medda.data.cases import Cases
from medda.imaging.dicom_tags import read_tags
from medda.imaging.refs import ImageRef
from medda.names import names_nobody
from medda.progress import track

TAG_OF_COLUMN = {
    "patient": "PatientID",
    "site": "InstitutionName",
    "scanner": "Manufacturer",
    "sex": "PatientSex",
    "age": "PatientAge",
}
AGE_UNITS_IN_A_YEAR = {"": 1, "Y": 1, "M": 12, "W": 52.18, "D": 365.25}


def read_headers(refs: Sequence[ImageRef], keywords: Sequence[str]) -> pd.DataFrame:
    """One row for each case and a column for each tag; empty where a case has no such tag."""
    tags = (read_tags(ref, keywords) for ref in track(refs, "Reading headers", total=len(refs)))
    rows = [[found.get(keyword, "").strip() for keyword in keywords] for found in tags]
    return pd.DataFrame(rows, columns=list(keywords), dtype=str)


def with_headers(cases: Cases) -> Cases:
    """Fill the patient, site, scanner, sex and age from DICOM wherever they are still unknown."""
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


def _in_years(age: str) -> str:
    match = re.fullmatch(r"(\d+)([YMWD]?)", age.upper())
    return f"{round(int(match[1]) / AGE_UNITS_IN_A_YEAR[match[2]], 2):g}" if match else ""
