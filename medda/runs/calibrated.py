"""What `medda calibrate` writes: `decision.json`, and the folder around it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np

from medda.label_space import Calibration
from medda.runs.versioned import Versioned
from medda.settings import Settings

LEAST_PROBABILITY = 1e-12


class Recalibration(Calibration):
    """Probabilities are softmax(x / temperature + bias), over the classes."""

    x: Literal["log_probability", "score"]

    @staticmethod
    def inputs(scores: np.ndarray, x: str) -> np.ndarray:
        return scores if x == "score" else np.log(np.maximum(scores, LEAST_PROBABILITY))

    def of_scores(self, scores: np.ndarray) -> np.ndarray:
        return self.apply(self.inputs(scores, self.x))

    def after(self, first: Calibration) -> Calibration:
        """The one calibration that does both."""
        return Calibration(
            temperature=first.temperature * self.temperature,
            bias=(np.divide(first.bias, self.temperature) + self.bias).tolist(),
            prevalence=self.prevalence,
            origin=self.origin,
        )


class LocalThreshold(Settings):
    threshold: float | None
    """On the scale of the scores that were given. A case is positive at this score or more."""
    patients: int = 0
    """Those that it rests on: for a guarantee, the patients of the class that it is about."""
    flagged: float | None = None
    """The share of the site's cases that it calls positive."""
    sensitivity: float | None = None
    specificity: float | None = None
    """Both as seen in the cases that set the threshold or, without labels, in the reference."""


class DeviceThreshold(LocalThreshold):
    device: dict[str, str]
    """Its value in each column that tells devices apart."""
    refusal: str | None = None
    """Why it has no threshold."""
    model: str | None = None
    """The folder of its own model, within this one."""

    @property
    def name(self) -> str:
        return ", ".join(f"{key} {value or 'not recorded'}" for key, value in self.device.items())


class SiteDecision(LocalThreshold, Versioned):
    """The figures at the top are those of all devices together."""

    method: Literal["guarantee", "alignment", "recalibration"]
    origin: str
    """A sentence on how the threshold was set."""
    classes: tuple[str, ...]
    positive_class: str | None
    synthetic: bool
    previous_threshold: float | None
    guaranteed: dict[str, float] = {}
    """The metric, and the value that it reaches with `confidence`."""
    confidence: float | None = None
    prevalence: float | None = None
    """As stated for an alignment."""
    recalibration: Recalibration | None = None
    devices: tuple[DeviceThreshold, ...] = ()
    parent_sha256: str | None = None
    parent_card_sha256: str | None = None
    """Of the weights and of the card of the model that was calibrated."""
    findings: dict[str, "SiteDecision"] = {}
    """If `classes` are findings, the decision for each that has one. The top then has no figure."""
    refusals: dict[str, str] = {}
    """Why each of the other findings that were tried has none."""


@dataclass(frozen=True)
class CalibrationFolder:
    folder: Path

    @classmethod
    def around(cls, model: Path) -> Self | None:
        """The one that this model folder, the site's or a device's, still lies in."""
        home = cls(model.resolve().parent)
        return home if home.decision.is_file() and home.cases.is_file() else None

    @property
    def decision(self) -> Path:
        return self.folder / "decision.json"

    @property
    def spent(self) -> Path:
        """Digests of the labelled cases that were used. Absent if there were none."""
        return self.folder / "spent_cases.json"

    @property
    def model(self) -> Path:
        return self.folder / "model"

    @property
    def cases(self) -> Path:
        """With a model: `path, patient, site, split` of its parent's cases and of these."""
        return self.folder / "cases.csv"
