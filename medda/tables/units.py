"""Which rows of a table belong to one person, so that splits and intervals keep them together."""

import re
from collections.abc import Sequence
from decimal import Decimal
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import scipy
from numpy.typing import NDArray

from medda.errors import InputError
from medda.names import fold, names_nobody, plain_number
from medda.tables.columns import CaseTable

SCIENTIFIC = re.compile(r"(\d(?:[.,]\d+)?)[eE]\+(\d{1,3})")
GROUPED_DIGITS = re.compile(r"\d{1,3}(?:[,.' ]\d{3})+")
MONTH = "(?:Jan|Feb|Mar|Mrz|Apr|May|Mai|Jun|Jul|Aug|Sep|Oct|Okt|Nov|Dec|Dez)"
DATE = re.compile(
    rf"\d\d?(?:-|\. ){MONTH}(?:-\d+)?|{MONTH}[- ]\d\d"
    r"|(?:19|20)\d\d-(?:0\d|1[0-2])-[0-3]\d(?: 00:00:00)?|[0-3]?\d([/.])[0-3]?\d\1(?:19|20)\d\d"
)
SPREADSHEET_DIGITS = 15
"""A spreadsheet turns the later digits of a number into zeros."""
LONG_NUMBER = re.compile(rf"[1-9]\d{{{SPREADSHEET_DIGITS},}}")
PLAIN = re.compile(rf"(?!{DATE.pattern}|{LONG_NUMBER.pattern})[A-Za-z_-]*[0-9][A-Za-z0-9_-]*")
"""Such as `P-0042`. Nearly all identifiers are like this, and need no closer look."""
FIRST_SHORTENED_EXPONENT = 11
"""From here on, Excel writes 1.23457E+11. Below it, R writes 1e+05 and loses nothing."""
MOST_PATIENTS_OF_A_LESION = 3
"""A lesion identifier under more patients than this only counts the lesions within each."""

Links = NDArray[np.int64]
"""Pairs of cases that belong together, one pair in each row."""
Groups = NDArray[np.int64]
"""A number for each case, equal for cases that belong together."""


class Units(NamedTuple):
    names: pd.Series
    """Each row's patient, or what stands in for it. Empty where nothing is known."""
    kind: Literal["patient", "lesion"] | None
    notes: tuple[str, ...] = ()


def identifier_key(identifier: str) -> str:
    """The form in which identifiers are compared.

    A spreadsheet saves `007` as `7`, and may save `1000` as `1,000`.
    """
    key = fold(identifier)
    if not key[:1].isdigit():
        return key
    if GROUPED_DIGITS.fullmatch(key):
        key = re.sub(r"\D", "", key)
    return (key.lstrip("0") or "0") if key.isdigit() else key


def read_identifiers(table: CaseTable, name: str) -> pd.Series:
    """A column of identifiers. Those that a spreadsheet has spoilt no longer tell people apart."""
    column = table.frame[name]
    is_unusual = np.array([not PLAIN.fullmatch(cell) for cell in column.tolist()], bool)
    cells = table.known(column[is_unusual]).map(cache(_restored))
    long = list(filter(LONG_NUMBER.fullmatch, cells.tolist()))
    tails = "".join(cell[SPREADSHEET_DIGITS:] for cell in long)
    damage = {
        "was shortened": [cell for cell in cells.unique() if SCIENTIFIC.fullmatch(cell)],
        "was turned into a date": [cell for cell in cells.unique() if DATE.fullmatch(cell)],
        "lost its last digits": long if len(tails) > 2 and not tails.strip("0") else [],
    }
    for what, spoilt in damage.items():
        if spoilt:
            raise InputError(
                f"{table.path}, row {cells.eq(spoilt[0]).idxmax()}: the identifier '{spoilt[0]}' "
                f"in column '{name}' {what}, as Excel does, so different people may now look "
                "alike. Take the identifiers from the original export, and format the column as "
                "text before you paste them. If they are right, put a letter before each."
            )
    return column.mask(is_unusual, cells)


def _restored(cell: str) -> str:
    if names_nobody(cell):
        return ""
    if match := SCIENTIFIC.fullmatch(cell):
        mantissa, exponent = match[1].replace(",", "."), int(match[2])
        if exponent < FIRST_SHORTENED_EXPONENT or len(mantissa) > exponent + 1:
            return plain_number(f"{Decimal(f'{mantissa}e{exponent}'):f}")
    return plain_number(cell)


def read_groupings(table: CaseTable) -> dict[str, dict[str, pd.Series]]:
    """The lesion and id columns that hold rows together, by role and name."""
    lesions = [name for name in table.names("lesion") if _identifies_lesions(table, name)]
    patients, ids = table.column("patient"), table.names("id")
    needs_ids = ids and (patients is None or any(map(names_nobody, patients.unique())))
    ids = [name for name in ids if needs_ids and _divides_into_groups(table.frame[name])]
    return {
        role: {name: read_identifiers(table, name) for name in names}
        for role, names in (("lesion", lesions), ("id", ids))
    }


def _identifies_lesions(table: CaseTable, name: str) -> bool:
    """A column that is only called `lesion` may as well hold a finding, or a kind of lesion."""
    if name != "lesion" or "lesion" in table.asked:
        return True
    values = {fold(cell) for cell in table.frame[name].unique()} - {"0", "1", "-1"}
    return any(re.search(r"\d", value) for value in values)


def _divides_into_groups(cells: pd.Series) -> bool:
    known = cells[~cells.map(names_nobody).astype(bool)]
    return 1 < known.nunique() < len(known)


def find_units(patients: pd.Series, lesions: pd.DataFrame, ids: pd.DataFrame) -> Units:
    """The patient is the unit. Rows without one are held together by a lesion, or by an id."""
    has_patient = patients != ""
    others = pd.concat([lesions, ids], axis="columns")
    others = others.loc[:, (others != "").any()]
    if others.empty:
        return Units(patients, "patient" if has_patient.any() else None)

    people = patients.map(identifier_key)
    joining = [people]
    for name, cells in others.items():
        keys = cells.map(identifier_key)
        shared = people[has_patient & (keys != "")].groupby(keys).nunique()
        most = min(MOST_PATIENTS_OF_A_LESION, people.nunique() // 2) if name in lesions else 1
        joining.append(keys.mask(has_patient, "") if (shared > max(most, 1)).any() else keys)
    in_order = (keys.reset_index(drop=True) for keys in joining)
    group = connect(len(people), [link_equal(keys[keys != ""].to_frame()) for keys in in_order])

    names = _first_by_group(patients, group)
    for name, cells in others.items():
        # A prefix keeps lesion 7 apart from patient 7. The first column's names stay as they are
        # otherwise, so that train.csv and test.csv agree on them.
        needs_prefix = bool(has_patient.any()) or name != others.columns[0]
        stand_in = _first_by_group(cells, group)
        names = names.mask((names == "") & (stand_in != ""), f"{name} " * needs_prefix + stand_in)
    is_joined = people.mask(~has_patient).groupby(group).transform("nunique") > 1
    names = names.mask(has_patient & ~is_joined, patients)

    notes = []
    if is_joined.any():
        joined = people[is_joined & has_patient].nunique()
        notes.append(f"Patients who share a lesion, and are kept together: {joined:,}.")
    stand_ins = int((~has_patient & (names != "")).sum())
    by_lesion = not has_patient.any() and others.columns[0] in lesions
    if stand_ins and not by_lesion:
        columns = " and ".join(f"'{name}'" for name in others)
        note = f"Cases whose {columns} stands in for an unknown patient: {stand_ins:,}."
        remedy = " If it does not tell who a case is, turn it off with --column id=."
        notes.append(note if others.columns[0] in lesions else note + remedy)
    return Units(names, "lesion" if by_lesion else "patient", tuple(notes))


def link_equal(keys: pd.DataFrame) -> Links:
    """Link each row to the first with the same cells. The index holds the cases' positions."""
    positions = keys.index.to_series()
    first = positions.groupby([keys[column] for column in keys], sort=False).transform("first")
    return np.column_stack([positions, first]).astype(np.int64)


def connect(count: int, links: Sequence[Links]) -> Groups:
    """Group `count` cases so that no link, nor any chain of links, joins two groups."""
    pairs = np.concatenate(links)
    graph = scipy.sparse.coo_array((np.ones(len(pairs), dtype=bool), pairs.T), shape=(count, count))
    return scipy.sparse.csgraph.connected_components(graph, directed=False)[1].astype(np.int64)


def _first_by_group(cells: pd.Series, group: Groups) -> pd.Series:
    """The name that sorts first in each group, so that the order of the rows does not matter."""
    known = pd.Series(cells.to_numpy(), index=group)[(cells != "").to_numpy()].sort_values()
    first = known[~known.index.duplicated()]
    return pd.Series(first.reindex(group, fill_value="").to_numpy(), cells.index, dtype=str)
