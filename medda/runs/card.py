"""`model.json`: all that a model needs beside its weights, and nothing about any one patient."""

from typing import Literal

from medda.imaging.settings import Preprocessing
from medda.runs.versioned import Versioned
from medda.settings import Settings

Site = Literal["source", "target"]
Freeze = Literal["none", "early", "all"]
HeadKind = Literal["plain", "normalised", "wide", "projection"]
ThresholdRule = Literal["youden", "sensitivity", "specificity"]


class Architecture(Settings):
    """What rebuilds the network without any download."""

    backbone: str
    freeze: Freeze
    head: HeadKind
    width: int
    """Width of the features between bottleneck and classifier."""


class Calibration(Settings):
    """Probabilities are softmax(logits / temperature + bias), at the source's prevalence."""

    temperature: float
    bias: tuple[float, ...]


class Decision(Settings):
    """The operating point, fixed on source validation data."""

    rule: ThresholdRule | Literal["balanced_argmax"]
    wanted: float | None = None
    """The sensitivity or specificity that the rule aimed for."""
    positive_class: str | None = None
    threshold: float | None = None
    """With two classes, a case is positive when its probability is at least this."""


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
    """Percentiles 0 to 100 of the validation cases' confidence: see `Model.confidence`."""
    test_metrics: dict[str, float | None] = {}
    """AUC, sensitivity, specificity, accuracy and balanced accuracy on the source's test split."""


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
