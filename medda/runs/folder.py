"""The layout of a run folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from medda.runs.card import CARD_FILE


@dataclass(frozen=True)
class ModelOutputs:
    """One model and its predictions: the run's own, or the baseline's."""

    root: Path

    @property
    def model(self) -> Path:
        return self.root / "model"

    @property
    def card(self) -> Path:
        return self.model / CARD_FILE

    @property
    def predictions(self) -> Path:
        """For the evaluated cases; `label` is empty where it is unknown."""
        return self.root / "predictions.csv"

    @property
    def source_predictions(self) -> Path:
        """For the source's test split. Absent when the run had no source images."""
        return self.root / "source_predictions.csv"

    @property
    def history(self) -> Path:
        """A `step` column, then losses and selection scores. Absent when nothing was trained."""
        return self.root / "history.csv"


@dataclass(frozen=True)
class RunFolder(ModelOutputs):
    """Written by `train` and `adapt`. `evaluate` writes the same, less what training makes."""

    @classmethod
    def around(cls, model: Path) -> Self | None:
        """The run that this model folder, its own or its baseline's, still lies in."""
        model = model.resolve()
        runs = (cls(root) for root in model.parents[:2])
        homes = (run for run in runs if model in (run.model, run.baseline.model))
        return next((run for run in homes if run.cases.is_file() and run.recipe.is_file()), None)

    @property
    def baseline(self) -> ModelOutputs:
        return ModelOutputs(self.root / "baseline")

    @property
    def adabn_predictions(self) -> Path:
        """The baseline with the target's normalisation statistics."""
        return self.baseline.root / "adabn_predictions.csv"

    @property
    def recipe(self) -> Path:
        return self.root / "recipe.yaml"

    @property
    def record(self) -> Path:
        return self.root / "run.json"

    @property
    def cases(self) -> Path:
        """`path, patient, site, label, domain, split, excluded`, then subgroup columns."""
        return self.root / "cases.csv"

    @property
    def metrics(self) -> Path:
        return self.root / "metrics.json"

    @property
    def report(self) -> Path:
        return self.root / "report.html"

    @property
    def checkpoints(self) -> Path:
        """Present only while the run is unfinished."""
        return self.root / "checkpoints"

    @property
    def identity(self) -> Path:
        """The settings and images that the checkpoints belong to."""
        return self.checkpoints / "identity.json"

    @property
    def is_finished(self) -> bool:
        return self.record.is_file() and not self.checkpoints.exists()
