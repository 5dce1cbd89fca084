"""Who is who: which cases show one person, within a dataset and between datasets."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from medda.data.domains import Domain
from medda.data.sources.headers import read_headers
from medda.imaging.dicom_tags import is_pseudonym, pseudonym
from medda.names import fold, without_split
from medda.recipe.data import Identifiers
from medda.tables.units import Groups, Links, connect, identifier_key, link_equal

LATEST_DUMMY_DATE = "19010101"
"""Anonymisers give everyone a birth date such as 00010101 or 19000101."""
ENOUGH_TO_SHOW_GAPS = 10
"""Fewer short identifiers may be what is left of a count."""
RECORD_NUMBER = re.compile(r"[1-9](\D*\d){5}")
LAST_DIGIT = re.compile(r"\d(?=\D*$)")


def person_key(patient: str) -> str:
    """Equal for an identifier, for what a spreadsheet makes of it, and for its pseudonym."""
    return pseudonym(identifier_key(patient))


def identify_people(domains: Sequence[Domain], identifiers: Identifiers) -> Groups:
    """Equal identifiers are one person, unless two datasets may each have counted their own."""
    cases = pd.concat(
        [
            pd.DataFrame(
                {
                    "written": domain.cases.known_columns()["patient"],
                    "site": domain.cases.table["site"].map(fold),
                    "dataset": str(_dataset_of(domain.path)),
                }
            )
            for domain in domains
        ],
        ignore_index=True,
    )
    cases["patient"] = cases["written"].map(person_key)
    known = cases[cases["patient"] != ""]
    has_site = known["site"] != ""
    in_one_dataset = known[~has_site] if identifiers == "per_site" else known
    links = [
        link_equal(known.loc[has_site, ["site", "patient"]]),
        link_equal(in_one_dataset[["dataset", "patient"]]),
    ]
    if identifiers == "shared":
        links.append(link_equal(known[["patient"]]))
    elif identifiers == "per_dataset":
        registered = known.groupby("dataset").filter(lambda rows: _are_scattered(rows["written"]))
        links.append(link_equal(registered[["patient"]]))
    known = known.assign(person=connect(len(cases), links)[known.index])
    namesakes = known[known.groupby("patient")["person"].transform("nunique") > 1]
    return connect(len(cases), [*links, *_link_by_headers(namesakes, domains)])


def _are_scattered(patients: pd.Series) -> bool:
    """Whether they are like record numbers, which two sites share too rarely to matter by chance.

    Those of a count, such as P001 to P200, mostly have a neighbour that differs in the last digit.
    """
    keys = {identifier_key(name) for name in patients.unique() if not is_pseudonym(name)}
    if len(keys) < ENOUGH_TO_SHOW_GAPS and not all(map(RECORD_NUMBER.search, keys)):
        return False
    tens = pd.Series([LAST_DIGIT.sub("", key) for key in keys], dtype=str)
    return bool(2 * tens.duplicated(keep=False).sum() < len(keys))


def _link_by_headers(namesakes: pd.DataFrame, domains: Sequence[Domain]) -> list[Links]:
    """DICOM headers can settle whether two exports come from one patient register.

    A copy by `corrupt` has lost its birth date, so it goes with the namesakes of its site.
    """
    refs = [ref for domain in domains for ref in domain.cases.refs]
    tags = ["PatientBirthDate", "PatientID"]
    headers = read_headers([refs[case] for case in namesakes.index], tags).set_axis(namesakes.index)
    dated = namesakes[["patient"]].assign(born=headers["PatientBirthDate"])
    is_copy = headers["PatientID"].map(is_pseudonym).astype(bool)
    copied = namesakes[namesakes["patient"].isin(namesakes["patient"][is_copy])]
    return [
        link_equal(dated[dated["born"] > LATEST_DUMMY_DATE]),
        link_equal(copied[["site", "patient"]]),
    ]


def _dataset_of(path: Path) -> Path:
    """`export/train` and `export/test`, like `train.csv` and `test.csv`, are one dataset."""
    return path.parent / without_split(path.name)
