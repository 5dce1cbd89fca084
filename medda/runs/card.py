"""`model.json`: all that a model needs beside its weights, and nothing about any one patient."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import JsonValue

from medda.errors import InputError, unknown_name
from medda.findings import Findings
from medda.imaging.settings import Preprocessing
from medda.label_space import Calibration, Decision, LabelSpace, Problem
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
PoolingKind = Literal["attention", "mean", "max"]

ONNX = "onnx"
VOLUMETRIC = "monai:"
"""Starts the name of a 3-D backbone."""
LIBRARIES = ("torchvision", "timm", "monai", "torchxrayvision", "transformers", ONNX)
Shapes = dict[str, tuple[int, ...]]


def holds_model(path: str | Path) -> Path | None:
    """The model's folder, if `path` is that or its run's."""
    folders = (Path(path) / "model", Path(path))
    return next((folder for folder in folders if (folder / CARD_FILE).is_file()), None)


def is_hub_name(backbone: str) -> bool:
    return "/" in backbone


def is_own_code(architecture: str) -> bool:
    """Of an imported model: whether its name is a function of the user's, and no library's."""
    return architecture.partition(":")[0] not in LIBRARIES


class ImportedNetwork(Settings):
    """How a network from elsewhere differs from its architecture, and how it is read."""

    shape: tuple[int, int, int]
    """Channels, rows and columns of its input."""
    bgr: bool = False
    replaced: dict[str, Shapes] = {}
    """The layers that its makers exchanged, each with the shapes of its tensors."""
    outputs: tuple[str, ...]
    """The class or finding that each output stands for."""
    exclusive: bool
    """Whether they share a softmax. Otherwise each has a sigmoid of its own."""
    last_layer: str | None
    """The linear layer that gives them. Without one, the outputs stand in for features."""
    gives_probabilities: bool = False


class BagPooling(Settings):
    """How the features of a case's images become one row."""

    kind: PoolingKind
    channels: int
    """Of one image. A bag's images are stacked along the channels."""
    findings: int = 1
    """Each has attention of its own."""


TranslatorKind = Literal["tone_curves", "band_gains", "generator", "restorer"]


class Translation(Settings):
    """What rebuilds the translator that stands before the backbone."""

    kind: TranslatorKind
    channels: int


class Architecture(Settings):
    """What rebuilds the network without any download."""

    backbone: str
    freeze: Freeze
    head: HeadKind
    width: int
    """Width of the features between bottleneck and classifier."""
    arguments: dict[str, JsonValue] = {}
    """What its library needs besides the name, such as a hub model's configuration."""
    imported: ImportedNetwork | None = None
    translator: Translation | None = None
    keeps_origin: bool = False
    """The network also holds its weights from before it began to follow a changing site."""
    standardised: bool = False
    """An imported network without batch norm has its features standardised for each site."""
    optic_disc: bool = False
    """The features end in those of a close-up of the optic disc."""
    pooling: BagPooling | None = None
    """Without it, a 2-D backbone scores each image alone, and a case gets their mean logits."""

    @property
    def takes_bags(self) -> bool:
        """Whether the network is given whole cases."""
        return self.pooling is not None or self.backbone.startswith(VOLUMETRIC)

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

    @classmethod
    def of(
        cls,
        probabilities: np.ndarray,
        labels: np.ndarray,
        decided: np.ndarray,
        units: int,
        class_activations: list[list[float]],
    ) -> Self:
        one_hot = np.eye(probabilities.shape[1], dtype=int)
        return cls(
            prevalence=one_hot[labels].mean(axis=0).tolist(),
            mean_probabilities=probabilities.mean(axis=0).tolist(),
            confusion=(one_hot[labels].T @ one_hot[decided]).tolist(),
            validation_units=units,
            confidence_quantiles=np.percentile(probabilities.max(axis=1), np.arange(101)).tolist(),
            class_activations=class_activations,
        )

    @classmethod
    def unknown(cls, class_count: int) -> Self:
        """Of a model that was imported without reference images. Even classes are assumed."""
        even = (1 / class_count,) * class_count
        return cls(
            prevalence=even,
            mean_probabilities=even,
            confusion=(),
            validation_units=0,
            confidence_quantiles=(),
        )

    @property
    def is_known(self) -> bool:
        return bool(self.confusion)


class ImportRecord(Settings):
    """What `medda import` established."""

    checked_images: int = 0
    largest_difference: float | None = None
    """From the probabilities that the user gave for those images."""
    reference_cases: int = 0
    reference_has_labels: bool = False

    @property
    def sentence(self) -> str:
        if self.largest_difference is None:
            return (
                "The model was imported, and NOT checked against its own predictions: a mistake "
                "in its preprocessing or class order would go unnoticed."
            )
        return (
            f"The model was imported, and checked against its own predictions for "
            f"{self.checked_images:,} images: the largest difference in probability was "
            f"{self.largest_difference:.4f}."
        )


class Labelling(Settings):
    """How the training tables' cells became classes, so that later tables are read alike."""

    findings: dict[str, str] = {}
    """The recipe's `finding`, `uncertain`, `blank` and `other_findings`, where it gave them."""
    rename: dict[str, str] = {}
    bag_by: str | None = None
    """What the images of one case share."""


class FindingCard(Settings):
    """What a model of several findings has for each, as a binary model would."""

    calibration: Calibration
    decision: Decision
    source: SourceSummary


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
    imported: ImportRecord | None = None
    """Of a model that was trained elsewhere, and of those adapted or calibrated from it."""
    findings: tuple[FindingCard, ...] = ()
    """If `classes` are findings, each one's own. The card's `calibration` and `decision` are then
    blank, and its `source` has each finding's prevalence and the means of their results."""

    @classmethod
    def joined(cls, labels: LabelSpace, parts: Sequence["ModelCard"]) -> "ModelCard":
        """From the cards of the label space's problems, which differ in what a finding has."""
        if labels.exclusive:
            return parts[0]
        sources = [one.source for one in parts]
        results = {
            name: [value for one in sources if (value := one.test_metrics.get(name)) is not None]
            for name in sources[0].test_metrics
        }
        source = SourceSummary(
            prevalence=[one.prevalence[1] for one in sources],
            mean_probabilities=[one.mean_probabilities[1] for one in sources],
            confusion=(),
            validation_units=sources[0].validation_units,
            confidence_quantiles=(),
            test_metrics={name: np.mean(each) if each else None for name, each in results.items()},
        )
        findings = [
            FindingCard(calibration=one.calibration, decision=one.decision, source=one.source)
            for one in parts
        ]
        blank = {
            "calibration": Calibration(temperature=1, bias=()),
            "decision": Decision(rule="given"),
        }
        own = {"classes": labels.classes, "source": source, "findings": tuple(findings)}
        return parts[0].model_copy(update=blank | own)

    @property
    def labels(self) -> LabelSpace:
        if self.findings:
            return Findings(self.classes)
        return LabelSpace(self.classes, self.decision.positive_class)

    @property
    def parts(self) -> list[tuple[Problem, Self]]:
        """Each problem with a card for it alone: this one, or a binary model's for each finding."""
        owns = [dict(own) | {"findings": ()} for own in self.findings] or [{}]
        return [
            (problem, self.model_copy(update=own | {"classes": problem.labels.classes}))
            for problem, own in zip(self.labels.problems, owns, strict=True)
        ]

    def of_finding(self, name: str) -> Self:
        """A binary model's card, for one of this one's findings."""
        finding, own = self.parts[Findings(self.classes).named(name, "--finding").place]
        known = {}
        for site, images in self.known.items():
            logits = np.reshape(images.logit_percentiles, (-1, len(self.classes)))
            pairs = finding.logits_of(logits).tolist()
            known[site] = images.model_copy(update={"logit_percentiles": pairs})
        return own.model_copy(update={"known": known})

    def site_named(self, name: str | None) -> Site:
        """By default the last."""
        if name is not None and name not in self.sites:
            raise InputError(unknown_name("site of this model", name, self.sites))
        return name or self.sites[-1]

    def with_architecture(self, **changes: object) -> Self:
        changed = self.architecture.model_copy(update=changes)
        return self.model_copy(update={"architecture": changed})

    def with_parts(self, parts: Iterable["ModelCard"]) -> "ModelCard":
        return self.joined(self.labels, list(parts))

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Calibrated, cases × classes."""
        return self.labels.joined_probabilities(
            [own.calibration.apply(problem.logits_of(logits)) for problem, own in self.parts]
        )

    @property
    def logit_calibration(self) -> tuple[np.ndarray, np.ndarray]:
        """Logits over the first, plus the second, give the probabilities when activated."""
        calibrations = [own.calibration for _, own in self.parts]
        temperatures = np.array([one.temperature for one in calibrations])
        bias = self.labels.joined_logits([np.array(one.bias) for one in calibrations])
        return temperatures if self.findings else temperatures.squeeze(), bias

    @property
    def taps(self) -> list[str]:
        """The encoder's layers by which any site's images are known."""
        appearances = (one.appearance for one in self.known.values() if one.appearance)
        return sorted({tap.layer for one in appearances for tap in one.taps})

    @property
    def thresholds(self) -> dict[str, float]:
        """By the positive class or finding."""
        decisions = (own.decision for _, own in self.parts)
        return {
            str(one.positive_class): one.threshold for one in decisions if one.threshold is not None
        }

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """Each case's label at the stored operating point."""
        return self.labels.joined_labels(
            [
                own.labels.decide(
                    problem.probabilities_of(probabilities), own.decision, own.prevalence
                )
                for problem, own in self.parts
            ]
        )

    @property
    def prevalence(self) -> tuple[float, ...]:
        """The share of each class at which the probabilities hold."""
        return self.calibration.prevalence or self.source.prevalence

    def at_source_prevalence(self) -> "ModelCard":
        return self.with_parts(own.at_prevalence(own.source.prevalence) for _, own in self.parts)

    def at_prevalence(self, shares: Iterable[float]) -> "ModelCard":
        """Move the probabilities to other class shares, and the threshold with them."""
        wanted = tuple(map(float, shares))
        if self.findings:
            return self.with_parts(
                own.at_prevalence(problem.shares_of(wanted) or own.prevalence)
                for problem, own in self.parts
            )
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
