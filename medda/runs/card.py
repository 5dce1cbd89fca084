"""`model.json`: all that a model needs beside its weights, and nothing about any one patient."""

from collections.abc import Iterable
from typing import Literal, Self

import numpy as np

from medda.imaging.settings import Preprocessing
from medda.label_space import Calibration, Decision, LabelSpace
from medda.runs.known import KnownImages
from medda.runs.versioned import Versioned
from medda.settings import Settings

CARD_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"

Site = Literal["source", "target"]
Freeze = Literal["none", "early", "all", "after_tuning"]
FROZEN: tuple[Freeze, ...] = ("all", "after_tuning")
"""Under these, only a head is trained by the methods, on cached features."""
HeadKind = Literal["plain", "normalised", "wide", "linear", "projection"]


class Architecture(Settings):
    """What rebuilds the network without any download."""

    backbone: str
    freeze: Freeze
    head: HeadKind
    width: int
    """Width of the features between bottleneck and classifier."""

    @property
    def is_linear_on_frozen(self) -> bool:
        """Such a head is fitted and adapted in closed form."""
        return self.head == "linear" and self.freeze in FROZEN


class SourceSummary(Settings):
    """Aggregates of the source site, for label-free estimates where its images are absent."""

    prevalence: tuple[float, ...]
    """Share of each class among the validation cases."""
    mean_probabilities: tuple[float, ...]
    confusion: tuple[tuple[int, ...], ...]
    """Validation cases by label (rows) and decision (columns)."""
    validation_units: int
    """Independent patients, lesions or images behind those counts."""
    confidence_quantiles: tuple[float, ...]
    """Percentiles 0 to 100 of the validation cases' highest probability."""
    test_metrics: dict[str, float | None] = {}
    """AUC, sensitivity, specificity, accuracy and balanced accuracy on the source's test split."""
    class_activations: tuple[tuple[float, ...], ...] = ()
    """Each class's mean in a sample of the batch norms' channels, which tells a change in
    prevalence from a change of scanner. Empty without batch norm, and in format 1."""


class Labelling(Settings):
    """How the training tables' cells became classes, so that later tables are read alike."""

    findings: dict[str, str] = {}
    """The recipe's `finding`, `uncertain`, `blank` and `other_findings`, where it gave them."""
    rename: dict[str, str] = {}


class ModelCard(Versioned):
    classes: tuple[str, ...]
    method: str
    synthetic: bool
    """True when the model was trained on generated images and has no clinical meaning."""
    preprocessing: Preprocessing
    architecture: Architecture
    sites: tuple[Site, ...]
    """Whose normalisation statistics the weights hold. The last is used by default."""
    calibration: Calibration
    decision: Decision
    source: SourceSummary
    labelling: Labelling = Labelling()
    known: dict[Site, KnownImages] = {}
    """What tells an image of another kind. Format 1 has none."""
    weights_sha256: str | None = None
    """Of the weights file beside this card. Format 1 has none."""
    parent_sha256: str | None = None
    """Of the weights file of the saved model that `adapt` or `calibrate` made this one from."""

    @property
    def labels(self) -> LabelSpace:
        return LabelSpace(self.classes, self.decision.positive_class)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """The index of each case's class at the stored operating point."""
        return self.labels.decide(probabilities, self.decision, self.prevalence)

    @property
    def prevalence(self) -> tuple[float, ...]:
        """The share of each class at which the probabilities hold."""
        return self.calibration.prevalence or self.source.prevalence

    def at_prevalence(self, shares: Iterable[float]) -> Self:
        """Move the probabilities to other class shares, and the threshold with them."""
        wanted = tuple(map(float, shares))
        if wanted == self.prevalence:
            return self
        ratios = np.divide(wanted, self.prevalence)
        calibration = Calibration(
            temperature=self.calibration.temperature,
            bias=(self.calibration.bias + np.log(ratios)).tolist(),
            prevalence=None if wanted == self.source.prevalence else wanted,
            origin=self.calibration.origin,
        )
        decision = self.labels.move_decision(self.decision, ratios)
        return self.model_copy(update={"calibration": calibration, "decision": decision})
