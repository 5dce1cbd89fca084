"""Worklists: cases for a reader to label, with the columns that say how they were chosen.

Those columns are on every row, so they survive sorting, deleting rows, and `medda predict`.
"""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from medda.errors import InputError, some_of
from medda.names import column_key
from medda.tables.columns import CaseTable
from medda.tables.numbers import parse_numbers
from medda.tables.spreadsheets import write_csv

Purpose = Literal["testing", "training"]

NAME, STRATUM, WEIGHT = "worklist", "sampling_stratum", "sampling_weight"
DESIGN_COLUMNS = (WEIGHT, STRATUM, NAME)
SUFFIXES = (".csv", ".xlsx")
WORKLIST_NAME = re.compile(r"(testing|training)-[0-9a-f]{12}")
STRATUM_CELL = r"^(\d{1,4}) of (\d{1,4}) \((\d{1,12}) patients\)$"
LONGEST_CHOICES = 255  # Of a spreadsheet's drop-down list.
WIDEST_COLUMN = 70


class Strata(NamedTuple):
    of_rows: np.ndarray
    sizes: np.ndarray
    """The site's patients in each; 0 where the table has no row of it."""


def stratum_cells(strata: Iterable[int], sizes: Sequence[int]) -> list[str]:
    return [f"{one + 1} of {len(sizes)} ({sizes[one]} patients)" for one in strata]


def with_usual_headings(rows: pd.DataFrame) -> pd.DataFrame:
    """`Sampling Stratum` is `sampling_stratum`, however a spreadsheet's user has tidied it."""
    absent = {column_key(name): name for name in DESIGN_COLUMNS if name not in rows}
    return rows.rename(columns=lambda name: absent.pop(column_key(name), name))


def worklist_names(rows: pd.DataFrame) -> pd.Series:
    """The worklist that each row comes from, or nothing."""
    cells = rows.get(NAME, pd.Series("", rows.index))
    return cells.where(cells.isin(list(filter(WORKLIST_NAME.fullmatch, cells.unique()))), "")


def is_for_training(rows: pd.DataFrame) -> np.ndarray:
    names = worklist_names(rows)
    return names.isin([name for name in names.unique() if "training" in name]).to_numpy()


def states_design(table: CaseTable) -> bool:
    """Whether the table or its user says how its rows were chosen, or that they count alike."""
    columns = table.frame.filter([*table.usual_names(WEIGHT), STRATUM])
    return WEIGHT in table.asked or bool(columns.ne("").any(axis=None))


def read_strata(table: CaseTable, has_label: np.ndarray) -> Strata | None:
    """Those of a worklist for testing. Rows that are not on it count as of the first."""
    if WEIGHT in table.asked or STRATUM not in table.frame:
        return None
    parts = table.frame[STRATUM].str.extract(STRATUM_CELL).astype(float)
    if not (is_listed := parts[0].between(1, parts[1]).to_numpy()).any():
        return None  # The user's own strata, which their weights speak for.
    _require_weighted(table, has_label & ~is_listed)
    stratum, count, size = parts[is_listed].astype(int).to_numpy().T
    sizes = np.zeros(count.max(), int)
    sizes[stratum - 1] = size
    names = sorted(set(worklist_names(table.frame)[is_listed]))
    if len(names) > 1 or (sizes[stratum - 1] != size).any() or count.min() < count.max():
        raise InputError(
            f"{table.path} mixes several worklists ({some_of(names)}), whose weights do not add "
            "up. For more labels, repeat `medda sample` with a larger --n and --labels."
        )
    return Strata(np.where(is_listed, parts[0].fillna(1) - 1, 0).astype(int), sizes)


def read_weights(table: CaseTable, has_label: np.ndarray) -> np.ndarray | None:
    """Sampling weights that come without a worklist's strata."""
    if (cells := table.column(WEIGHT)) is None or cells.eq("").all():
        if WEIGHT not in table.asked and worklist_names(table.frame)[has_label].ne("").any():
            raise InputError(
                f"{table.path} has labels from a worklist, without its columns {WEIGHT} and "
                f"{STRATUM}. Unweighted, they misjudge the model. Put the columns back."
            )
        return None
    weights = parse_numbers(cells, table.path).to_numpy()
    _require_weighted(table, has_label & ~(weights > 0))
    return np.where(weights > 0, weights, np.nanmax(weights))


def _require_weighted(table: CaseTable, lacks_weight: np.ndarray) -> None:
    if (lacks_weight := lacks_weight & ~is_for_training(table.frame)).any():
        raise InputError(
            f"{table.path}, row {table.frame.index[lacks_weight][0]} has a label, and no valid "
            "sampling weight or stratum as other rows have. A case that was found in another way, "
            "such as a confirmed positive, belongs in a table of its own."
        )


def write_worklist(frame: pd.DataFrame, classes: Sequence[str], path: Path) -> None:
    """A workbook offers the classes in a list, and hides the columns that hint at the score."""
    if path.suffix.lower() == ".csv":
        return write_csv(frame, path)
    from openpyxl import Workbook  # Slow to import.
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.styles import Font
    from openpyxl.worksheet.datavalidation import DataValidation

    workbook = Workbook()
    sheet = workbook.active
    sheet.title, sheet.freeze_panes = "Worklist", "A2"
    for place, (name, values) in enumerate(frame.items(), start=1):
        for row, value in enumerate([name, *values], start=1):
            cell = sheet.cell(row, place)
            if isinstance(value, str):  # Neither a formula, nor a number that loses its zeros.
                cell.value = ILLEGAL_CHARACTERS_RE.sub("", value)
                cell.data_type, cell.number_format = "s", "@"
            else:
                cell.value = value
        header = sheet.cell(1, place)
        header.font, column = Font(bold=True), sheet.column_dimensions[header.column_letter]
        column.width = np.clip(values.astype(str).str.len().max() + 2, 16, WIDEST_COLUMN)
        column.hidden = name in DESIGN_COLUMNS
        choices = ",".join(classes)
        is_plain = all(re.fullmatch(r"\w[\w .()-]*", one) for one in classes)
        if name == "label" and is_plain and 0 < len(choices) <= LONGEST_CHOICES:
            choice = DataValidation("list", f'"{choices}"', allow_blank=True)
            choice.add(f"{header.column_letter}2:{header.column_letter}{len(frame) + 1}")
            sheet.add_data_validation(choice)
    return workbook.save(path)
