"""Who is who: which cases show one person, within a dataset and between datasets."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from medda.data.headers import read_headers
from medda.data.names import without_split
from medda.imaging.dicom_tags import is_pseudonym, pseudonym
from medda.recipe.data import Identifiers
from medda.tables.names import fold
from medda.tables.units import identifier_key

if TYPE_CHECKING:
    from medda.data.domains import Domain

LATEST_DUMMY_DATE = "19010101"
"""Anonymisers give everyone a birth date such as 00010101 or 19000101."""

Links = NDArray[np.int64]
"""Pairs of cases that belong together, one pair in each row."""
Groups = NDArray[np.int64]
"""A number for each case, equal for cases that belong together."""


def person_key(patient: str) -> str:
    """Equal for an identifier, for what a spreadsheet makes of it, and for its pseudonym."""
    return pseudonym(identifier_key(patient))


def identify_people(domains: Sequence["Domain"], identifiers: Identifiers) -> Groups:
    """Equal identifiers are one person in one dataset, at one site, or with one birth date."""
    cases = pd.concat(
        [
            pd.DataFrame(
                {
                    "patient": domain.cases.known_columns()["patient"].map(person_key),
                    "site": domain.cases.table["site"].map(fold),
                    "dataset": str(_dataset_of(domain.path)),
                }
            )
            for domain in domains
        ],
        ignore_index=True,
    )
    known = cases[cases["patient"] != ""]
    has_site = known["site"] != ""
    in_one_dataset = known[~has_site] if identifiers == "per_site" else known
    links = [
        link_equal(known.loc[has_site, ["site", "patient"]]),
        link_equal(in_one_dataset[["dataset", "patient"]]),
    ]
    if identifiers == "shared":
        links.append(link_equal(known[["patient"]]))
    known = known.assign(person=connect(len(cases), links)[known.index])
    namesakes = known[known.groupby("patient")["person"].transform("nunique") > 1]
    return connect(len(cases), [*links, *_link_by_headers(namesakes, domains)])


def _link_by_headers(namesakes: pd.DataFrame, domains: Sequence["Domain"]) -> list[Links]:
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


def link_equal(keys: pd.DataFrame) -> Links:
    """Link each row to the first with the same cells. The index holds the cases' positions."""
    positions = keys.index.to_series()
    first = positions.groupby([keys[column] for column in keys], sort=False).transform("first")
    return np.column_stack([positions, first]).astype(np.int64)


def connect(count: int, links: Sequence[Links]) -> Groups:
    """Group `count` cases so that no link, nor any chain of links, joins two groups."""
    pairs = np.concatenate(links)
    graph = coo_array((np.ones(len(pairs), dtype=bool), pairs.T), shape=(count, count))
    return connected_components(graph, directed=False)[1].astype(np.int64)
