"""The cases that a report is about."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import pandas as pd

from medda.errors import InputError
from medda.label_space import LabelSpace
from medda.metrics.resampling import Bootstrap
from medda.metrics.summary import Scored
from medda.metrics.weighting import Sampling, bootstrap_of
from medda.reporting.clinical.prediction_table import UNLABELLED, PredictionTable, matching_rows
from medda.reporting.wording import counted
from medda.tables.worklists import is_for_training

Role = Literal["baseline", "adabn", "model"]
"""`model` is the one that the report judges; the others are there for comparison."""

NOT_APPLICABLE, PICKED = "not applicable", "picked for training"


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
    rows: np.ndarray
    """Each case's position in the model's table."""
    sampling: Sampling | None
    """None where every case counts alike."""
    unscored: dict[str, np.ndarray]
    """By reason, the labels of the table's rows that were left out on reading."""

    @classmethod
    def join(
        cls,
        models: Mapping[Role, tuple[PredictionTable, Output]],
        label_space: LabelSpace,
        unit: str,
        spent: Mapping[str, np.ndarray] | None = None,
    ) -> Self:
        """From tables of the same cases, each with its model's output in its own order of rows.

        `spent` gives, by reason, the rows of the model's table that are no test of it.
        """
        table, _ = models["model"]
        table.restore_design(label_space)
        labels = table.encode(table.labels, label_space)
        outputs, is_refused = {}, np.zeros(len(labels), bool)
        for role, (own, output) in models.items():
            rows = matching_rows(own, table, label_space, labels)
            outputs[role], is_refused = output.select(rows), is_refused | own.is_refused[rows]
        spent = {PICKED: np.zeros(len(labels), bool), **(spent or {})}
        spent[PICKED] = spent[PICKED] | np.isin(
            table.patients, table.patients[is_for_training(table.frame)]
        )
        faults = spent | {
            NOT_APPLICABLE: is_refused,
            "no score": np.any([np.isnan(o.scores).any(axis=1) for o in outputs.values()], axis=0),
            "no prediction": np.any(
                [o.predictions == UNLABELLED for o in outputs.values()], axis=0
            ),
        }
        usable, unscored = np.ones(len(labels), bool), {}
        for reason, is_faulty in faults.items():
            if (is_faulty := is_faulty & usable).any():
                unscored[reason], usable = labels[is_faulty], usable & ~is_faulty
        has_label = labels != UNLABELLED
        _require_a_test(table, unscored, usable, has_label)
        every_row = cls(
            label_space,
            unit,
            labels,
            table.patients,
            table.subgroup_columns(),
            outputs,
            np.arange(len(labels)),
            table.sampling(has_label & ~spent[PICKED]),
            unscored,
        )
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

    @property
    def weights(self) -> np.ndarray:
        return self.sampling.weights if self.sampling else np.ones(len(self))

    def cases_of(self, patients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cases of these patients in turn, and for each its patient's place among them.

        Patients are numbered from 0 here, without gaps.
        """
        places = np.full(self.patient_count, -1)
        places[patients] = np.arange(len(patients))
        places = places[np.unique(self.patients, return_inverse=True)[1]]
        cases = np.argsort(places, kind="stable")[(places < 0).sum() :]
        return cases, places[cases]

    def bootstrap(self, resamples: int = 2000) -> Bootstrap:
        """Of a cohort whose cases all have a label."""
        return bootstrap_of(self.patients, self.sampling, resamples)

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
            rows=self.rows[cases],
            sampling=self.sampling and self.sampling.select(cases),
        )

    def labelled(self) -> Self:
        return self.select(np.flatnonzero(self.labels != UNLABELLED))

    def of_class(self, label: int) -> Self:
        return self.select(np.flatnonzero(self.labels == label))


def _require_a_test(
    table: PredictionTable,
    unscored: Mapping[str, np.ndarray],
    usable: np.ndarray,
    has_label: np.ndarray,
) -> None:
    if usable.any() and (table.is_of_run or (usable & has_label).any() or not has_label.any()):
        return
    counts = ", ".join(f"{len(labels):,} ({reason})" for reason, labels in unscored.items())
    if unscored.keys() <= {"no score", "no prediction", NOT_APPLICABLE}:
        if usable.any():
            return
        raise InputError(f"{table.path} has no row with a score and a prediction: {counts}.")
    raise InputError(
        f"{table.source_of_labels} has no case left that is a fair test. Left out: {counts}. "
        "Draw other patients with `medda sample --for testing`."
    )
