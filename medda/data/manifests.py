"""Cases from a table with a `path` column."""

import os
import re
from itertools import product
from pathlib import Path

import pandas as pd

from medda.data.cases import COLUMNS, Cases
from medda.data.findings import apply_policies, choose_finding, label_finding, read_codes
from medda.data.headers import TAG_OF_COLUMN, with_headers
from medda.data.names import fold, plain_number, split_named
from medda.errors import InputError, some_of
from medda.imaging.discovery import ref_for
from medda.imaging.refs import ImageRef
from medda.recipe.findings import FindingSettings
from medda.tables import read_table

MANIFEST_SUFFIXES = frozenset(
    {".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".xlsb", ".ods", ".numbers"}
)
OTHER_NAMES = {
    "path": r"(image|img|file)(path|name)?",
    "label": r"labels|class",
    "patient": r"(patient|subject|participant)(id|no|number|code)?|mrn|pid",
}
"""A `patient_id` column that rode along as a subgroup would let patients leak between splits."""
SPELLINGS_OF_MISSING = frozenset({"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "?", "-"})
PREDICTION_COLUMN = re.compile(r"prediction|prob_.*", re.IGNORECASE)
HEADER_NAMES = (
    *COLUMNS, *TAG_OF_COLUMN, "class", "file", "image",
    *map("".join, product(["file", "image"], ["", " ", "_"], ["name", "path"])),
)  # fmt: skip


def read_manifest(manifest: Path, findings: FindingSettings) -> Cases:
    table = _with_standard_names(read_table(manifest, HEADER_NAMES), manifest)
    refs = _locate(table["path"], manifest)
    table["path"] = [ref.name for ref in refs]
    ref_named = dict(zip(table["path"], refs, strict=True))

    finding = findings.finding and choose_finding(findings, list(table.columns))
    if finding:
        table["label"] = read_codes(table.pop(finding), manifest)
    for column in ("label", "patient"):
        table[column] = table[column].map(plain_number) if column in table else ""
    if "age" in table:
        table["age"] = table["age"].map(plain_number).str.replace(",", ".")
    merged = one_row_per_image(table, "path", manifest)
    notes = []
    if len(merged) < len(table):
        notes.append(f"Rows that repeat an image, and were merged: {len(table) - len(merged):,}.")
    if finding:
        merged["label"], note = label_finding(merged["label"], finding, findings)
        notes.append(note)
    elif _labels_are_codes(merged["label"], findings):
        names = {"positive": "1", "negative": "0", "own_class": "-1"}
        merged["label"], counts = apply_policies(merged["label"], names, findings)
        notes.append(f"Labels: {counts}.")
    if doubtful := set(merged["label"]) & SPELLINGS_OF_MISSING:
        notes.append(f"Taken as a class: {some_of(sorted(doubtful))}. Leave unknown labels empty.")
    refs = [ref_named[name] for name in merged.pop("path")]
    return with_headers(Cases.build(refs, dict(merged.items()), notes=notes))


def one_row_per_image(table: pd.DataFrame, image: str, source: Path) -> pd.DataFrame:
    """Merge the rows of each image, keeping every column's first value. They must agree."""
    repeated = table[table[image].duplicated(keep=False)]
    if repeated.empty:
        return table.copy()
    for column in table.columns.intersection(COLUMNS[1:]):
        stated = repeated[repeated[column] != ""]
        values = stated[column].map(lambda cell, name=column: _comparable(cell, name))
        conflicting = stated[values.groupby(stated[image]).transform("nunique") > 1]
        if len(conflicting):
            rows = conflicting.groupby(image, sort=False).groups.values()
            listed = some_of([" and ".join(map(str, numbers)) for numbers in rows], separator="; ")
            raise InputError(
                f"{source} gives one image more than one {column}, in rows {listed}. "
                "Keep one row for each image, or make the rows agree."
            )
    return table.mask(table == "").groupby(image, sort=False, as_index=False).first().fillna("")


def _comparable(cell: str, column: str) -> str:
    return (column == "split" and split_named(cell)) or fold(cell)


def _with_standard_names(table: pd.DataFrame, manifest: Path) -> pd.DataFrame:
    # A predictions file is a valid manifest, and its results must not pass for new ones.
    names = {name: f"given_{name}" for name in table if PREDICTION_COLUMN.fullmatch(name)}
    for standard, pattern in OTHER_NAMES.items():
        others = [name for name in table if re.fullmatch(pattern, re.sub(r"[\W_]", "", fold(name)))]
        if standard in table or not others:
            continue
        if len(others) > 1:
            raise InputError(
                f"{manifest} has several columns that could be the {standard}: "
                f"{some_of(others)}. Name the right one '{standard}'."
            )
        names[others[0]] = standard
    table = table.rename(columns=names)
    if "path" not in table:
        raise InputError(
            f"{manifest} has no 'path' column, only: {some_of(list(table))}. "
            "Give that name to the column that says where each image is."
        )
    return table


def _locate(paths: pd.Series, manifest: Path) -> list[ImageRef]:
    refs, problems = [], []
    for row, cell in paths.items():
        # Explorer's "Copy as path" adds quotation marks.
        written = os.path.expanduser(cell.strip('"').replace("\\", "/"))  # noqa: PTH111
        place = os.path.normpath(manifest.parent / written)
        if not cell:
            problems.append(f"row {row}: the path is empty")
        elif not (os.path.exists(place) or _is_item_of_file(place)):  # noqa: PTH110
            problems.append(f"row {row}: {cell} does not exist")
        else:
            try:
                refs.append(ref_for(place))
            except InputError as error:
                problems.append(f"row {row}: {error}")
    if problems:
        raise InputError(
            f"{manifest} lists {len(problems):,} of {len(paths):,} images that cannot be found. "
            f"Correct or remove these rows; paths are relative to {manifest.parent}.\n  "
            + some_of(problems, 20, "\n  ")
        )
    return refs


def _is_item_of_file(place: str) -> bool:
    return "#" in place and Path(place.rpartition("#")[0]).exists()


def _labels_are_codes(labels: pd.Series, findings: FindingSettings) -> bool:
    """Beside 0 and 1, -1 means uncertain. Beside only one of them, it may be the other class."""
    found = set(labels) - {""}
    asked = findings != FindingSettings()
    if asked and not found <= {"1", "0", "-1"}:
        raise InputError(
            "The recipe's `uncertain` and `blank` apply to labels that are 1, 0 or -1, and this "
            f"manifest's are {some_of(sorted(found))}. Remove them, or name a `finding`."
        )
    return asked or found == {"1", "0", "-1"}
