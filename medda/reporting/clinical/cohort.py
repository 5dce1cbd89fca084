"""The cases that a report is about, and the predictions tables that they are read from."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd

from medda.errors import InputError, unknown_name
from medda.label_space import LabelSpace
from medda.metrics.summary import Scored
from medda.names import MISSING, fold, without_missing
from medda.reporting.wording import counted
from medda.tables import parse_numbers
from medda.tables.columns import CaseTable, Columns
from medda.tables.units import Units, find_units, identifier_key, read_groupings, read_identifiers

Role = Literal["baseline", "adabn", "model"]
"""`model` is the one that the report judges; the others are there for comparison."""

UNLABELLED = -1
PROBABILITY_PREFIX = "prob_"
IDENTITY_ROLES = ("patient", "lesion", "id")
SUBGROUP_ROLES = ("site", "scanner", "sex", "age")


@dataclass(frozen=True)
class Output:
    """One model's scores, cases × classes, and its decisions as labels."""

    title: str
    scores: np.ndarray
    predictions: np.ndarray
    threshold: float | None

    def select(self, cases: np.ndarray) -> Self:
        return replace(self, scores=self.scores[cases], predictions=self.predictions[cases])


@dataclass(frozen=True)
class Cohort:
    """Cases that every model in `outputs` has scored."""

    label_space: LabelSpace
    unit: str
    """What `patients` identifies."""
    labels: np.ndarray
    patients: np.ndarray
    columns: pd.DataFrame
    """Text that may define subgroups. It holds no identifier and no path."""
    outputs: dict[Role, Output]
    unscored: dict[str, int]
    """How many rows of the table were left out on reading, by reason."""

    @classmethod
    def join(
        cls,
        models: Mapping[Role, tuple["PredictionTable", Output]],
        label_space: LabelSpace,
        unit: str,
    ) -> Self:
        """From tables of the same cases, each with its model's output in its own order of rows."""
        table, _ = models["model"]
        labels = table.encode(table.labels, label_space)
        outputs = {
            role: output.select(_matching_rows(own, table, label_space, labels))
            for role, (own, output) in models.items()
        }
        no_score = np.any([np.isnan(o.scores).any(axis=1) for o in outputs.values()], axis=0)
        undecided = np.any([o.predictions == UNLABELLED for o in outputs.values()], axis=0)
        if not (usable := ~no_score & ~undecided).any():
            raise InputError(
                f"{table.path} has no row with a score and a prediction. Fill them in."
            )
        unscored = {
            "no score": int(no_score.sum()),
            "no prediction": int((undecided & ~no_score).sum()),
        }
        patients, columns = table.patients(), table.subgroup_columns()
        every_row = cls(label_space, unit, labels, patients, columns, outputs, unscored)
        return every_row.select(np.flatnonzero(usable))

    def __len__(self) -> int:
        return len(self.labels)

    def __str__(self) -> str:
        cases = counted(len(self), "case")
        if self.unit in ("case", "image") and self.patient_count == len(self):
            return cases
        return f"{cases} from {counted(self.patient_count, self.unit)}"

    @property
    def patient_count(self) -> int:
        return len(pd.unique(self.patients))

    @property
    def classes_present(self) -> int:
        return len(set(np.unique(self.labels)) - {UNLABELLED})

    def scored(self, role: Role) -> Scored:
        output = self.outputs[role]
        return Scored(self.labels, output.scores, output.predictions, self.label_space.positive)

    def select(self, cases: np.ndarray) -> Self:
        return replace(
            self,
            labels=self.labels[cases],
            patients=self.patients[cases],
            columns=self.columns.iloc[cases],
            outputs={role: output.select(cases) for role, output in self.outputs.items()},
        )

    def labelled(self) -> Self:
        return self.select(np.flatnonzero(self.labels != UNLABELLED))

    def of_class(self, label: int) -> Self:
        return self.select(np.flatnonzero(self.labels == label))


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

    def scores(self, label_space: LabelSpace) -> np.ndarray:
        """Cases × classes. A `score` column is the positive class's."""
        by_class = {fold(name): column for name, column in self.probability_columns.items()}
        columns = {
            label: self.frame[by_class[fold(name)]]
            for label, name in enumerate(label_space.classes)
            if fold(name) in by_class
        }
        for finding in label_space.thresholded:
            if finding not in columns and (score := self.column("score")) is not None:
                columns = {finding: score}
        given = {label: parse_numbers(one, self.path).to_numpy() for label, one in columns.items()}
        if (scores := label_space.all_scores(given)) is None:
            wanted = ", ".join(label_space.probability_columns)
            raise InputError(f"{self.path} lacks scores for its classes. It needs: {wanted}.")
        return scores

    def predictions(self, label_space: LabelSpace) -> np.ndarray | None:
        column = self.column("prediction")
        return None if column is None else self.encode(column, label_space)

    def encode(self, column: pd.Series, label_space: LabelSpace) -> np.ndarray:
        """Each cell's label, or `UNLABELLED` where it is empty. An unknown class is refused."""
        places, names = pd.factorize(column)
        labels = label_space.encode(names)
        for name, label in zip(names, labels, strict=True):
            if label == UNLABELLED and fold(name) not in MISSING:
                row = column.eq(name).idxmax()
                problem = unknown_name("class", name, label_space.classes)
                raise InputError(f"{self.path}, row {row}, column '{column.name}': {problem}")
        return labels[places]

    def subgroup_columns(self) -> pd.DataFrame:
        private = [name for role in ("path", "patient") for name in self.names(role)]
        private += self.probability_columns.values()
        named = {role: self.column(role) for role in SUBGROUP_ROLES if self.asked.get(role)}
        return self.frame.drop(columns=private).assign(**named)


def _matching_rows(
    other: PredictionTable, table: PredictionTable, label_space: LabelSpace, labels: np.ndarray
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
    if (differs := other.encode(other.labels, label_space)[rows] != labels).any():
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
