"""One predictions table, and the cohort that several tables of the same cases make."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from medda.errors import InputError
from medda.names import fold, without_missing
from medda.reporting.evaluation import UNLABELLED, Cohort, Output, Role
from medda.reporting.inputs.classes import class_indices
from medda.tables import parse_numbers
from medda.tables.columns import CaseTable, Columns
from medda.tables.units import Units, find_units, identifier_key, read_groupings, read_identifiers

PROBABILITY_PREFIX = "prob_"
IDENTITY_ROLES = ("patient", "lesion", "id")
SUBGROUP_ROLES = ("site", "scanner", "sex", "age")


class PredictionTable(CaseTable):
    """`columns=None` is a run's own table, whose patients were settled when it was written."""

    def __init__(self, path: Path, columns: Columns | None = None) -> None:
        super().__init__(path, columns)
        self.is_of_run = columns is None

    @cached_property
    def labels(self) -> pd.Series:
        return self.require("label")

    @cached_property
    def probability_columns(self) -> dict[str, str]:
        """By class. None count when a score column was asked for."""
        return {
            name[len(PROBABILITY_PREFIX) :]: name
            for name in self.frame
            if name.lower().startswith(PROBABILITY_PREFIX) and not self.asked.get("score")
        }

    @cached_property
    def units(self) -> Units:
        name = self.name("patient")
        if self.is_of_run and name:
            return Units(without_missing(self.frame[name]), "patient")
        patients = read_identifiers(self, name) if name else pd.Series("", self.frame.index)
        lesions, ids = (
            pd.DataFrame(cells, self.frame.index) for cells in read_groupings(self).values()
        )
        # Where medda knew no patient, it wrote the path or the lesion in that column.
        for stand_in in (
            *(self.frame[name] for name in self.names("path")),
            *map(lesions.get, lesions),
        ):
            if patients.equals(stand_in):
                patients = pd.Series("", self.frame.index)
        return find_units(patients, lesions, ids)

    @property
    def unit(self) -> str:
        return self.units.kind or "case"

    @property
    def is_synthetic(self) -> bool:
        """As medda marks the tables that come from its phantom."""
        return "provenance" in self.frame and bool(self.frame["provenance"].eq("SYNTHETIC").any())

    def patients(self) -> np.ndarray:
        """A code for each row's patient. A row that names none is its image's, or its own."""
        names = pd.Series([f"row {row:09}" for row in range(len(self.frame))], self.frame.index)
        if len(paths := self.names("path")) == 1:
            path = without_missing(self.frame[paths[0]])
            names = names.mask(path != "", "path " + path)
        given = self.units.names.map(fold if self.is_of_run else identifier_key)
        names = names.mask(given != "", "patient " + given)
        return pd.factorize(names, sort=True)[0]

    def scores(self, classes: Sequence[str], positive: int | None) -> np.ndarray:
        """Cases × classes. A `score` column is the positive class's."""
        by_class = {fold(name): column for name, column in self.probability_columns.items()}
        columns = [self.frame.get(by_class.get(fold(name))) for name in classes]
        scored = [index for index, column in enumerate(columns) if column is not None]
        if len(scored) == len(classes):
            return np.column_stack([parse_numbers(column, self.path) for column in columns])
        lone, owner = None, positive
        if positive is not None:
            lone = columns[positive] if positive in scored else self.column("score")
            if lone is None and scored:
                lone, owner = columns[scored[0]], scored[0]
        if lone is None:
            wanted = ", ".join(PROBABILITY_PREFIX + name for name in classes)
            raise InputError(f"{self.path} lacks scores for its classes. It needs: {wanted}.")
        score = parse_numbers(lone, self.path).to_numpy()
        return np.column_stack([1 - score, score] if owner else [score, 1 - score])

    def predictions(self, classes: Sequence[str]) -> np.ndarray | None:
        column = self.column("prediction")
        return None if column is None else class_indices(column, classes, self.path)

    def subgroup_columns(self) -> pd.DataFrame:
        private = [name for role in ("path", "patient") for name in self.names(role)]
        private += self.probability_columns.values()
        named = {role: self.column(role) for role in SUBGROUP_ROLES if self.asked.get(role)}
        return self.frame.drop(columns=private).assign(**named)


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
    if other is table:
        return np.arange(len(labels))
    theirs, ours = _identities(other, table)
    for one, keys, another, known in ((table, ours, other, theirs), (other, theirs, table, ours)):
        if len(unmatched := one.frame.index[~keys.isin(known)]):
            raise InputError(
                f"{one.path}, row {unmatched[0]} is a case that {another.path} lacks, going by "
                f"{' and '.join(keys.names)}. Rows without a partner: {len(unmatched):,}. Both "
                "tables must list the same cases."
            )
    rows = theirs.get_indexer(ours)
    if (differs := class_indices(other.labels, classes, other.path)[rows] != labels).any():
        at = differs.argmax()
        raise InputError(
            f"{other.path}, row {other.frame.index[rows[at]]} and {table.path}, row "
            f"{table.frame.index[at]} differ in the label of one case. Make them agree."
        )
    return np.asarray(rows)


def _identities(*tables: PredictionTable) -> list[pd.MultiIndex]:
    """What tells each table's rows apart, from the columns that all the tables have.

    The order of the rows never does: two tables sorted by score agree in every label.
    """
    remedy = (
        "To compare the models, give both tables a `path` or an `id` column that is different "
        "for each case, or name it with --column id=NAME."
    )
    keys = _shared_keys(tables)
    if not keys:
        raise InputError(
            f"{' and '.join(str(table.path) for table in tables)} share no column that says "
            f"which case a row is, and rows are never paired by their order. {remedy}"
        )
    identities = []
    for table, *cells in zip(tables, *keys.values(), strict=True):
        frame = pd.DataFrame(dict(zip(keys, cells, strict=True)))
        if table.is_of_run:  # A run can score one image twice, through two virtual scanners.
            frame["repeat"] = frame.groupby(list(keys)).cumcount()
        if (repeated := frame.duplicated()).any():
            raise InputError(
                f"{table.path}, row {repeated.idxmax()} has the same {' and '.join(keys)} as an "
                f"earlier row, so its partner in the other table is unclear. {remedy}"
            )
        identities.append(pd.MultiIndex.from_frame(frame))
    return identities


def _shared_keys(tables: Sequence[PredictionTable]) -> dict[str, list[pd.Series]]:
    """By name, the cells of each table: its paths, or else every identifier."""
    if all(table.names("path") for table in tables) and not any(
        table.asked.get("id") for table in tables
    ):
        paths = [table.require("path") for table in tables]
        loose = [
            cells.map(lambda p: posixpath.normpath(fold(p).replace("\\", "/"))) for cells in paths
        ]
        # On Linux, a.png and A.png can be two images.
        keys = {"path": loose if all(cells.is_unique for cells in loose) else paths}
        if all(cells.is_unique for cells in paths) or tables[-1].is_of_run:
            return keys
    else:
        keys = {}
    for role in IDENTITY_ROLES:
        names = [table.names(role) for table in tables]
        if all(len(found) == 1 for found in names):
            shared = {names[-1][0]: [found[0] for found in names]}
        else:
            spelt = {name: [table.spelt_like(name) for table in tables] for name in names[-1]}
            shared = {
                name: [each[0] for each in found] for name, found in spelt.items() if all(found)
            }
        for name, columns in shared.items():
            keys[name] = [
                read_identifiers(table, column).map(identifier_key)
                for table, column in zip(tables, columns, strict=True)
            ]
    return keys
