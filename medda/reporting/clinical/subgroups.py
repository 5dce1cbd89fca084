"""Dividing cases into groups that are few enough to read."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from medda.names import MISSING, column_key, fold, one_spelling, without_missing

USUAL_COLUMNS = {
    "Site": ("site",),
    "Scanner": ("scanner", "manufacturer"),
    "Sex": ("sex", "patientsex", "gender", "patientgender"),
    "Age": ("ageband", "agegroup", "age", "patientage", "ageyears"),
}
AGE_EDGES = (0, 18, 40, 60, 80)
YEARS_IN = {"": 1, "y": 1, "m": 1 / 12, "w": 1 / 52, "d": 1 / 365}
MOST_GROUPS = 30
MOST_UNBANDED_NUMBERS = 10
UNKNOWN = "not recorded"

Groups = dict[str, np.ndarray]
"""The positions of each group's cases, in reading order."""


def divide(columns: pd.DataFrame, asked: Sequence[str]) -> dict[str, Groups]:
    """The groups of each usual column that varies, and of each column asked for."""
    titles = {column: title for title, column in usual_columns(columns).items()}
    wanted = [column for name in asked if (column := find_column(name, columns))]
    titles |= {column: column for column in wanted if column not in titles}
    divided = {
        title: groups_of(columns[column], is_age=title == "Age") for column, title in titles.items()
    }
    return {
        title: divided[title]
        for column, title in titles.items()
        if len(divided[title]) > 1 or column in wanted
    }


def usual_columns(columns: pd.DataFrame) -> dict[str, str]:
    """By title, those that the table has."""
    found = {
        title: next(filter(None, (find_column(name, columns) for name in names)), None)
        for title, names in USUAL_COLUMNS.items()
    }
    return {title: column for title, column in found.items() if column}


def find_column(name: str, columns: Iterable[str]) -> str | None:
    return next((column for column in columns if column_key(column) == column_key(name)), None)


def distinct(cells: pd.Series) -> list[str]:
    """The names in a column, each in its commonest spelling, in alphabetical order."""
    return sorted(set(one_spelling(without_missing(cells))) - {""}, key=fold)


def groups_of(cells: pd.Series, *, is_age: bool = False) -> Groups:
    keys = cells.map({cell: fold(cell) for cell in cells.unique()})
    known = ~keys.isin(MISSING).to_numpy()
    numbers = years(keys) if is_age else _numbers(keys)
    values = numbers.to_numpy(dtype=float)
    is_number = np.isfinite(values)
    if is_age and is_number.any():
        groups = _bands(values, AGE_EDGES) | _categories(cells, keys, known & ~is_number)
    elif (is_number == known).all() and numbers.nunique() > MOST_UNBANDED_NUMBERS:
        edges = np.nanquantile(values, [0, 0.25, 0.5, 0.75], method="higher")
        groups = _bands(values, np.unique(edges).tolist())
    else:
        groups = _categories(cells, keys, known)
    groups[UNKNOWN] = groups.get(UNKNOWN, ~known) | ~known
    return {name: np.flatnonzero(members) for name, members in groups.items() if members.any()}


def years(cells: pd.Series) -> pd.Series:
    """Ages as numbers of years, or as DICOM writes them: `045Y`, `006M`."""
    spelt = pd.Series(cells.unique(), cells.unique(), dtype=str)
    parts = spelt.str.lower().str.extract(r"^(\d+(?:[.,]\d+)?) ?([ymwd]?)$")
    return cells.map(pd.to_numeric(parts[0].str.replace(",", ".")) * parts[1].map(YEARS_IN))


def _numbers(keys: pd.Series) -> pd.Series:
    spelt = pd.Series(keys.unique(), keys.unique(), dtype=str)
    return keys.map(pd.to_numeric(spelt.str.replace(",", "."), errors="coerce"))


def _bands(values: np.ndarray, edges: Sequence[float]) -> Groups:
    bands = {
        f"{low:g} to <{high:g}": (values >= low) & (values < high) for low, high in pairwise(edges)
    }
    return bands | {f"{edges[-1]:g} and over": values >= edges[-1]}


def _categories(cells: pd.Series, keys: pd.Series, known: np.ndarray) -> Groups:
    sizes = keys[known].value_counts().sort_index().sort_values(ascending=False, kind="stable")
    shown = sizes.index if len(sizes) <= MOST_GROUPS else sizes.index[: MOST_GROUPS - 1]
    is_shown = keys.isin(shown).to_numpy()
    groups = {name: (keys == fold(name)).to_numpy() for name in distinct(cells[is_shown])}
    return groups | {f"{len(sizes) - len(shown):,} smaller groups": known & ~is_shown}
