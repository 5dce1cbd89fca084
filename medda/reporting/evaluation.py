"""What a report is about: cases, what each model made of them, and how that came to be."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from medda.metrics.summary import Scored
from medda.metrics.verdict import Goal
from medda.recipe.report import ReportSettings
from medda.runs.card import ModelCard
from medda.runs.record import RunRecord

Role = Literal["baseline", "adabn", "model"]
"""`model` is the one that the report judges; the others are there for comparison."""

UNLABELLED = -1


@dataclass(frozen=True)
class Output:
    """One model's scores, cases × classes, and its decisions as class indices."""

    title: str
    scores: np.ndarray
    predictions: np.ndarray
    threshold: float | None


@dataclass(frozen=True)
class Cohort:
    """Cases that every model in `outputs` has scored."""

    classes: tuple[str, ...]
    positive: int | None
    unit: str
    """What `patients` identifies."""
    labels: np.ndarray
    patients: np.ndarray
    columns: pd.DataFrame
    """Text that may define subgroups. It holds no identifier and no path."""
    outputs: dict[Role, Output]

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def patient_count(self) -> int:
        return len(pd.unique(self.patients))

    def scored(self, role: Role) -> Scored:
        output = self.outputs[role]
        return Scored(self.labels, output.scores, output.predictions, self.positive)

    def select(self, cases: np.ndarray) -> Self:
        outputs = {
            role: replace(
                output, scores=output.scores[cases], predictions=output.predictions[cases]
            )
            for role, output in self.outputs.items()
        }
        return replace(
            self,
            labels=self.labels[cases],
            patients=self.patients[cases],
            columns=self.columns.iloc[cases],
            outputs=outputs,
        )

    def labelled(self) -> Self:
        return self.select(np.flatnonzero(self.labels != UNLABELLED))


@dataclass(frozen=True)
class Run:
    """What a run folder tells beyond its predictions."""

    record: RunRecord
    card: ModelCard
    recipe: dict[str, Any]
    """Empty when nothing was trained."""
    cases: pd.DataFrame
    history: pd.DataFrame | None
    source: Cohort | None
    """The source's test split."""

    @property
    def is_adapted(self) -> bool:
        """False for a source-only model, and for a method that returned to the baseline."""
        return self.card.sites[-1] == "target"

    @property
    def inherits_from_source(self) -> bool:
        """Whether the card's calibration, threshold and source results predate the adaptation."""
        return self.record.command == "adapt" or "source" not in self.card.sites

    @property
    def is_pretrained(self) -> bool:
        """Whether this run started from the weights that the backbone's name ends in."""
        weights = (self.recipe.get("model") or {}).get("weights")
        return self.record.command == "train" and weights == "pretrained"

    @property
    def backbone(self) -> str:
        name = self.card.architecture.backbone
        return name if self.is_pretrained else name.partition(".")[0]

    @property
    def goal(self) -> Goal | None:
        decision = self.card.decision
        return None if decision.wanted is None else Goal(decision.rule, decision.wanted)


@dataclass(frozen=True)
class Evaluation:
    cohort: Cohort
    settings: ReportSettings
    operating_point: str
    """A sentence on where the decisions come from."""
    synthetic: bool
    run: Run | None
    unscored: dict[str, int]
    """Rows that are not in the cohort, by reason."""
    notes: tuple[str, ...]
