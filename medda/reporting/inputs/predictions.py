"""One predictions table, and the cohort that several tables of the same cases make."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from medda.errors import InputError, unknown_name
from medda.reporting.evaluation import UNLABELLED, Cohort, Output, Role
from medda.reporting.inputs.classes import MISSING, class_indices, spelling
from medda.tables import parse_numbers, read_table

PROBABILITY_PREFIX = "prob_"
# Overlooking a patient column would narrow every interval, so its usual names are all known.
UNIT_COLUMN = re.compile(r"(patient|subject|participant|lesion)[ _.-]?(id|no|number)?")


class Columns(NamedTuple):
    """Other names for the usual columns."""

    label: str | None = None
    score: str | None = None
    prediction: str | None = None
    patient: str | None = None


USUAL_NAMES = Columns()


class PredictionTable:
    def __init__(self, path: Path, named: Columns = USUAL_NAMES) -> None:
        self.path = path
        self._asked = named._asdict()
        expected = [name or usual for usual, name in self._asked.items()]
        self.frame = read_table(path, {*expected, "path", "site"})
        for usual, name in self._asked.items():
            if name and name not in self.frame:
                raise InputError(f"{path}: --{usual}-column: {self.unknown_column(name)}")

    def unknown_column(self, name: str) -> str:
        return unknown_name("column", name, self.frame.columns)

    def column(self, usual: str) -> pd.Series | None:
        return self.frame.get(self._asked.get(usual) or usual)

    @cached_property
    def labels(self) -> pd.Series:
        if (labels := self.column("label")) is None:
            hint = "Name the column of true classes with --label-column."
            raise InputError(f"{self.path}: {self.unknown_column('label')} {hint}")
        return labels

    @cached_property
    def probability_columns(self) -> dict[str, str]:
        """By class. None count when a score column was asked for."""
        return {
            name[len(PROBABILITY_PREFIX) :]: name
            for name in self.frame
            if name.lower().startswith(PROBABILITY_PREFIX) and not self._asked["score"]
        }

    @cached_property
    def patient_column(self) -> str | None:
        usual = [name for name in self.frame if UNIT_COLUMN.fullmatch(name.lower())]
        return self._asked["patient"] or min(usual, key=_is_lesion, default=None)

    @property
    def unit(self) -> str:
        if self.patient_column is None or self.frame[self.patient_column].eq("").all():
            return "case"
        return "lesion" if _is_lesion(self.patient_column) else "patient"

    @property
    def is_synthetic(self) -> bool:
        """As medda marks the tables that come from its phantom."""
        return "provenance" in self.frame and bool(self.frame["provenance"].eq("SYNTHETIC").any())

    def patients(self) -> np.ndarray:
        """A code for each row's patient. A row that names none is its image's, or its own."""
        names = pd.Series([f"row {row:09}" for row in range(len(self.frame))], self.frame.index)
        if "path" in self.frame:
            names = names.mask(self.frame["path"] != "", "path " + self.frame["path"])
        if self.patient_column is not None:
            given = self.frame[self.patient_column].map(spelling)
            names = names.mask(~given.isin(MISSING), "patient " + given)
        return pd.factorize(names, sort=True)[0]

    def scores(self, classes: Sequence[str], positive: int | None) -> np.ndarray:
        """Cases × classes. A lone column is the positive class's."""
        by_class = {spelling(name): column for name, column in self.probability_columns.items()}
        if all(spelling(name) in by_class for name in classes):
            columns = [self.frame[by_class[spelling(name)]] for name in classes]
            return np.column_stack([parse_numbers(column, self.path) for column in columns])
        lone = None
        if positive is not None:
            lone = self.frame.get(by_class.get(spelling(classes[positive])), self.column("score"))
        if lone is None:
            wanted = ", ".join(PROBABILITY_PREFIX + name for name in classes)
            raise InputError(f"{self.path} lacks scores for its classes. It needs: {wanted}.")
        score = parse_numbers(lone, self.path).to_numpy()
        return np.column_stack([1 - score, score] if positive else [score, 1 - score])

    def predictions(self, classes: Sequence[str]) -> np.ndarray | None:
        column = self.column("prediction")
        return None if column is None else class_indices(column, classes, self.path)

    def subgroup_columns(self) -> pd.DataFrame:
        private = {"path", self.patient_column, *self.probability_columns.values()}
        return self.frame[[name for name in self.frame if name not in private]]


def _is_lesion(column: str) -> bool:
    return column.lower().startswith("lesion")


@dataclass(frozen=True)
class ModelTable:
    table: PredictionTable
    output: Output


def join(
    models: Mapping[Role, ModelTable], classes: Sequence[str], positive: int | None, unit: str
) -> tuple[Cohort, dict[str, int]]:
    """The cases that every model scored, and a count of the other rows by reason."""
    table = models["model"].table
    labels = class_indices(table.labels, classes, table.path)
    outputs = {}
    for role, model in models.items():
        rows, output = _matching_rows(model.table, table, classes, labels), model.output
        outputs[role] = Output(
            output.title, output.scores[rows], output.predictions[rows], output.threshold
        )
    no_score = np.any([np.isnan(o.scores).any(axis=1) for o in outputs.values()], axis=0)
    undecided = np.any([o.predictions == UNLABELLED for o in outputs.values()], axis=0) & ~no_score
    if (no_score | undecided).all():
        raise InputError(f"{table.path} has no row with a score and a prediction. Fill them in.")
    cohort = Cohort(
        tuple(classes), positive, unit, labels, table.patients(), table.subgroup_columns(), outputs
    )
    unscored = {"no score": int(no_score.sum()), "no prediction": int(undecided.sum())}
    return cohort.select(np.flatnonzero(~no_score & ~undecided)), {
        reason: count for reason, count in unscored.items() if count
    }


def _matching_rows(
    other: PredictionTable, table: PredictionTable, classes: Sequence[str], labels: np.ndarray
) -> np.ndarray:
    """For each row of `table`, the row of `other` that is the same case."""
    remedy = "Both tables must list the same cases: by `path`, or in the same order."
    if len(other.frame) != len(table.frame):
        counts = f"{len(other.frame):,} rows, and {table.path} has {len(table.frame):,}"
        raise InputError(f"{other.path} has {counts}. {remedy}")
    rows = np.arange(len(table.frame))
    if "path" in other.frame and "path" in table.frame:
        theirs, ours = (
            np.argsort(t.frame["path"].to_numpy(), kind="stable") for t in (other, table)
        )
        rows[ours] = theirs
        differs = other.frame["path"].to_numpy()[rows] != table.frame["path"].to_numpy()
    elif other.patient_column and table.patient_column:
        differs = other.patients() != table.patients()
    else:
        differs = np.zeros(len(rows), dtype=bool)
    differs |= class_indices(other.labels, classes, other.path)[rows] != labels
    if differs.any():
        at = differs.argmax()
        raise InputError(
            f"{other.path}, row {other.frame.index[rows[at]]} and {table.path}, row "
            f"{table.frame.index[at]} differ in their case or label. {remedy}"
        )
    return rows
