"""Manifests and prediction tables: which column plays which role, and which rows are cases."""

import logging
import re
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path

import pandas as pd

from medda.errors import InputError, some_of, unknown_name
from medda.names import NamedColumns, column_key, fold, without_missing
from medda.tables.numbers import NUMBER
from medda.tables.spreadsheets import read_table

log = logging.getLogger(__name__)


def _joined(stems: str, endings: str) -> set[str]:
    return {stem + ending for stem, ending in product(stems.split(), endings.split("|"))}


OTHER_NAMES: dict[str, set[str]] = {
    "path": _joined("image img file", "|path|name|file|filename|filepath"),
    "label": {"labels", "class", "truelabel", "trueclass", "ytrue", "groundtruth", "findinglabels"},
    "patient": _joined("patient subject participant", "|id|no|nr|num|number|code|identifier")
    | _joined("person pat pt subj", "id")
    | {"mrn", "pid", "medicalrecordnumber"},
    "lesion": _joined("lesion nodule tumor tumour polyp", "id|uid|no|nr|number|code"),
    "id": _joined("study exam series sop case scan slide specimen sample video image img", "id|uid")
    | _joined("study series sop", "instanceuid")
    | _joined("accession", "|no|number")
    | {"uid"},
    "site": set(),
    "split": set(),
    "scanner": set(),
    "sex": set(),
    "age": set(),
    "date": set(),
    "device": set(),
    "software": set(),
    "score": {"yscore", "yprob"},
    "prediction": {"predictedlabel", "predictedclass"},
    "sampling_weight": {"samplingweight", "sampleweight", "surveyweight"},
}
"""Each role, and the other names of its column as `column_key` writes them."""
LONGER_PATIENT_NAME = re.compile(
    r".*(patient|subject|participant)(id|uid|uuid|key|hash|name|pseudonym)"
    r"((anon|pseudo|hash|deid)\w*)?"
)
"""Such as `anon_patient_id` and `PatientName`, which serve where no column has a usual name."""
SUMMARY_WORD = re.compile(
    r"((grand |sub-?)?totals?|sum|mean|average|median|count|summe|gesamt\w*|ergebnis|totale|totaal"
    r"|somme|suma)( \(.*\))? ?:?"
)
SPREADSHEET_ERROR = r"#(?:REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|#+)"

Columns = Mapping[str, str]
"""The user's own name for the column of a role. An empty name says that there is none."""


def parse_columns(given: NamedColumns) -> dict[str, str]:
    """Checked roles and names, from a mapping or from the `ROLE=NAME` strings of `--column`."""
    if isinstance(given, Mapping):
        given = [f"{role}={name}" for role, name in given.items()]
    columns: dict[str, str] = {}
    for text in [given] if isinstance(given, str) else given or ():
        role, equals, name = (part.strip() for part in text.partition("="))
        if not equals:
            raise InputError(f"--column {text}: write ROLE=NAME, such as label=diagnosis.")
        if fold(role) not in OTHER_NAMES:
            raise InputError(f"--column {text}: {unknown_name('role', role, OTHER_NAMES)}")
        if columns.setdefault(fold(role), name) != name:
            raise InputError(f"--column names two columns as the {fold(role)}. Keep one.")
    return columns


class CaseTable:
    """A table with a row for each case, whose columns are looked up by role."""

    def __init__(self, path: Path, columns: Columns | None = None) -> None:
        self.path = path
        self.asked = parse_columns(columns)
        usual = [name for names in OTHER_NAMES.values() for name in names]
        frame = read_table(path, OTHER_NAMES, hints=[*usual, *filter(None, self.asked.values())])
        self.frame = _without_totals(frame, path)

    def names(self, role: str) -> list[str]:
        """The columns that could play the role."""
        if role in self.asked:
            if found := self.spelt_like(self.asked[role]):
                return found
            if self.asked[role]:
                problem = unknown_name("column", self.asked[role], self.frame.columns)
                raise InputError(f"{self.path}, for the {role}: {problem}")
            return []
        return self.usual_names(role)

    def usual_names(self, role: str) -> list[str]:
        """One with the role's own name has no rival, but a row can have several ids."""
        taken = {column_key(name) for name in self.asked.values()}
        free = [name for name in self.frame if column_key(name) not in taken]
        own = [role] if role in free else [name for name in free if column_key(name) == role]
        others = [name for name in free if column_key(name) in OTHER_NAMES[role]]
        if role == "patient" and not others:
            others = [name for name in free if LONGER_PATIENT_NAME.fullmatch(column_key(name))]
        return own + others if role in ("lesion", "id") else own or others

    def spelt_like(self, name: str) -> list[str]:
        if name in self.frame:
            return [name]
        return [column for column in self.frame if column_key(column) == column_key(name)]

    def name(self, role: str) -> str | None:
        names = self.names(role)
        if len(names) > 1:
            raise InputError(
                f"{self.path} has several columns that could be the {role}: {some_of(names)}. "
                f"Choose one with --column {role}=NAME."
            )
        return names[0] if names else None

    def column(self, role: str) -> pd.Series | None:
        """The role's cells as they are written."""
        name = self.name(role)
        return None if name is None else self.frame[name]

    def require(self, role: str) -> pd.Series:
        if (cells := self.column(role)) is None:
            raise InputError(
                f"{self.path} has no '{role}' column, only: {some_of(list(self.frame), 30)}. "
                f"Name it with --column {role}=NAME."
            )
        return cells

    def known(self, cells: pd.Series) -> pd.Series:
        """The cells with missing values emptied. A failed formula is no class, and no patient."""
        if (failed := cells.str.fullmatch(SPREADSHEET_ERROR)).any():
            row = failed.idxmax()
            raise InputError(
                f"{self.path}, row {row}: '{cells[row]}' in column '{cells.name}' is a "
                "spreadsheet's error. Correct the cell, or leave it empty."
            )
        return without_missing(cells)


def share_columns(tables: Sequence[CaseTable]) -> None:
    """One --column serves tables from different programs. A name that none has is still refused."""
    for role, name in {role: name for one in tables for role, name in one.asked.items()}.items():
        lacking = [table for table in tables if not table.spelt_like(name)]
        for table in lacking if len(lacking) < len(tables) else ():
            table.asked.pop(role, None)


def _without_totals(frame: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Drop the last rows that say `Total` or the like, and otherwise hold only numbers."""
    while len(frame) > 1:
        last = frame.iloc[-1]
        words = last[[bool(cell) and not _is_figure(cell) for cell in last]]
        if words.empty or not all(SUMMARY_WORD.fullmatch(fold(word)) for word in words):
            break
        if frame[words.index[0]].eq(words.iloc[0]).sum() > 1:  # A class, as in total occlusion.
            break
        log.info("%s: row %d holds totals, and is left out.", path.name, last.name)
        frame = frame.iloc[:-1]
    return frame


def _is_figure(cell: str) -> bool:
    return cell.startswith("=") or NUMBER.fullmatch(re.sub(r"[\s,.%']", "", cell) + "0") is not None
