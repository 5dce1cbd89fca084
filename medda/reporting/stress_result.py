"""What a stress test found, and its machine-readable forms."""

from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

from medda.metrics.estimate import Estimate
from medda.runs.record import Unit
from medda.runs.versioned import FORMAT_VERSION

METRICS = ("auc", "sensitivity", "specificity")
CLEAN = 0
"""The severity of the images as they are."""

Metrics = dict[str, Estimate]


@dataclass(frozen=True)
class Curves:
    """One model's metrics against severity."""

    name: str
    """Its part in the command: `model` or `against`."""
    method: str
    site: str
    """Whose normalisation statistics it used."""
    clean: Metrics
    corrupted: dict[str, dict[int, Metrics]]
    """By generator, then by rising severity."""

    def curve(self, corruption: str, metric: str) -> dict[int, Estimate]:
        points = {CLEAN: self.clean, **self.corrupted[corruption]}
        return {severity: metrics[metric] for severity, metrics in points.items()}

    def first_below(self, corruption: str, metric: str, floor: float) -> int | None:
        """The lowest severity tested at which the estimate is under the floor."""
        for severity, estimate in self.curve(corruption, metric).items():
            if estimate.value is not None and estimate.value < floor:
                return severity
        return None


@dataclass(frozen=True)
class StressTest:
    """One or two models, scored on the same corrupted cases."""

    models: list[Curves]
    parameters: dict[str, dict[int, dict[str, float]]]
    """The physical parameters of each generator and severity."""
    floors: dict[str, float]
    positive_class: str | None
    cases: int
    units: int
    unit: Unit
    seed: int
    synthetic: bool
    notes: list[str]

    def breaking_points(self, curves: Curves) -> dict[str, dict[str, int | None]]:
        """By generator and metric, the severity at which the floor is first missed."""
        return {
            corruption: {m: curves.first_below(corruption, m, self.floors[m]) for m in METRICS}
            for corruption in self.parameters
        }

    def as_dict(self) -> dict[str, Any]:
        """The content of stress.json."""
        content = asdict(self)
        for described, curves in zip(content["models"], self.models, strict=True):
            described["first_below_floor"] = self.breaking_points(curves)
        return {"format_version": FORMAT_VERSION, "kind": "stress test", **content}

    def as_table(self) -> pd.DataFrame:
        """The content of stress.csv: a row for each model, generator, severity and metric."""
        return pd.DataFrame(
            {"model": curves.name, "corruption": corruption, "severity": severity, "metric": metric}
            | asdict(estimate)
            | {"floor": self.floors[metric], "synthetic": self.synthetic}
            for curves in self.models
            for corruption in self.parameters
            for metric in METRICS
            for severity, estimate in curves.curve(corruption, metric).items()
        )
