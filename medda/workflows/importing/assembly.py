"""Putting a given network, its classes and its preprocessing together as a model."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from pydantic import ValidationError

from medda.errors import InputError, some_of, unknown_name
from medda.findings import Findings
from medda.imaging.dicom_kinds import implied_by
from medda.imaging.settings import OwnPreprocessing, Preprocessing
from medda.label_space import Calibration, Decision, LabelSpace
from medda.methods import BASELINE
from medda.models.encoder import Encoder
from medda.models.imported.architectures import UNTRAINED, XRV
from medda.models.imported.headless import Ending, Headless, find_ending
from medda.models.imported.readers import Given
from medda.models.model import Model
from medda.models.network import Head, Network
from medda.names import fold
from medda.runs.card import ImportedNetwork, ImportRecord, ModelCard, SourceSummary
from medda.runs.known import KnownImages
from medda.settings import explain

USUAL_THRESHOLD = 0.5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Assembly:
    """`--check` varies its parts, to find the one that is wrong."""

    given: Given
    own: OwnPreprocessing
    modality: str
    ending: Ending
    labels: LabelSpace
    findings: tuple[str, ...]
    """The network's outputs, if each has a sigmoid of its own. All are told, or one is a class."""
    decisions: Sequence[Decision]
    """One for each of the label space's problems."""
    device: torch.device | None = None

    @classmethod
    def of(
        cls,
        given: Given,
        own: OwnPreprocessing,
        modality: str | None,
        *,
        classes: tuple[str, ...],
        findings: tuple[str, ...],
        positive_class: str | None,
        threshold: float | None,
    ) -> Self:
        ending = find_ending(given.network, (own.channels, *own.image_size))
        if given.card and given.card.findings:
            given = replace(given, classes=(), findings=given.card.classes)
        classes, findings = classes or given.classes, findings or given.findings
        if given.card:
            positive_class = positive_class or given.card.decision.positive_class
        if ending.outputs == 1 and classes:
            findings = classes[-1:]
        _require_names(findings or classes, ending.outputs)
        _require_activation({given.activation, ending.activation}, findings)
        labels: LabelSpace
        if findings[1:] and not (classes or positive_class):
            labels = Findings(_trained(given, findings))
        else:
            if findings:
                classes = _of_one_finding(findings, classes, positive_class)
                positive_class = positive_class or (classes[1] if len(findings) > 1 else None)
            labels = LabelSpace.of(classes, positive_class, "--positive-class")
        if ending.outputs == 1:
            log.info("The network's one output is taken for the score of %s.", findings[0])
        modality = modality or ("chest_xray" if given.name == XRV else "neutral")
        spaces = [problem.labels for problem in labels.problems]
        decisions = [_decision(one, threshold, _own_threshold(given, one)) for one in spaces]
        if given.card and given.card.labels == labels and threshold is None:
            decisions = [card.decision for _, card in given.card.parts]
        return cls(given, own, modality, ending, labels, findings, decisions)

    @property
    def preprocessing(self) -> Preprocessing:
        if self.given.card:
            return self.given.card.preprocessing
        settings = {"modality": self.modality, "image_size": max(self.own.image_size)}
        try:
            return Preprocessing.model_validate(settings | {"own": self.own})
        except ValidationError as error:
            raise InputError(f"--{explain(error)}") from None

    @property
    def rescaled_at(self) -> list[float]:
        """torchxrayvision reports scores on scales that have these probabilities at 0.5."""
        own = (_own_threshold(self.given, problem.labels) for problem in self.labels.problems)
        return [threshold for threshold in own if threshold]

    def model(self, record: ImportRecord | None = None) -> Model:
        """It shares the given network."""
        given, classes, preprocessing = self.given, self.labels.classes, self.preprocessing
        description = ImportedNetwork(
            shape=(self.own.channels, *self.own.image_size),
            bgr=self.own.bgr,
            replaced=given.replaced,
            outputs=self.findings or classes,
            exclusive=not self.findings,
            last_layer=self.ending.last_layer,
            gives_probabilities=self.ending.gives_probabilities,
        )
        backbone = Headless(given.network.cpu(), given.arguments, description)
        encoder = Encoder(given.name, preprocessing.image_size, "none", backbone)
        encoder.normalise_by(*self.own.normalisation)
        with torch.random.fork_rng(devices=[]):
            head = Head(encoder.width, encoder.architecture("linear", encoder.width), len(classes))
        head.start_as_imported(encoder, self.labels)
        parts = [
            ModelCard(
                classes=problem.labels.classes,
                method=BASELINE,
                synthetic=bool(given.card and given.card.synthetic),
                preprocessing=preprocessing,
                architecture=head.architecture,
                sites=("source",),
                calibration=Calibration(temperature=1, bias=(0,) * len(problem.labels)),
                decision=decision,
                source=SourceSummary.unknown(len(problem.labels)),
                known={"source": KnownImages(headers=implied_by(preprocessing.modality))},
                imported=record,
            )
            for problem, decision in zip(self.labels.problems, self.decisions, strict=True)
        ]
        if given.card:
            parts = [_as_exported(card, given.card) for card in parts]
        card = ModelCard.joined(self.labels, parts)
        return Model(card, {"source": Network(encoder, head).to(self.device).eval()}, "source")


def _as_exported(card: ModelCard, exported: ModelCard) -> ModelCard:
    """The graph of a file that medda exported holds the calibration, and its card the rest."""
    if exported.findings:
        exported = exported.of_finding(str(card.decision.positive_class))
    calibration = card.calibration.model_copy(
        update={"prevalence": exported.calibration.prevalence}
    )
    kept = {"source": exported.source, "labelling": exported.labelling, "calibration": calibration}
    return card.model_copy(update=kept)


def _trained(given: Given, findings: tuple[str, ...]) -> tuple[str, ...]:
    thresholds = dict(zip(given.findings, given.thresholds or (), strict=False))
    if untrained := [name for name in findings if thresholds.get(name) == UNTRAINED]:
        log.warning("These weights were not trained for %s: left out.", some_of(untrained, 30))
    return tuple(name for name in findings if name not in untrained)


def _require_names(names: tuple[str, ...], outputs: int) -> None:
    if len(names) != outputs:
        wanted = "its two classes, the one that it scores last" if outputs == 1 else "them in order"
        raise InputError(
            f"The network has {outputs:,} output(s), and {len(names) or 'no'} names are given. "
            f"Name {wanted} with --classes. ImageFolder orders classes by their folders' names. "
            "Outputs that each have a sigmoid of their own are named with --findings."
        )
    counts = Counter(map(fold, names))
    if odd := [name for name in names if not name or counts[fold(name)] > 1]:
        raise InputError(f"Each output needs a name of its own, and '{odd[0]}' is none.")


def _require_activation(activations: set[str], findings: tuple[str, ...]) -> None:
    if "sigmoid" in activations and not findings:
        raise InputError(
            "Each of the network's outputs has a sigmoid of its own. Name them with --findings "
            "instead of --classes."
        )
    if activations & {"softmax", "log_softmax"} and len(findings) > 1:
        raise InputError(
            "The network's outputs share a softmax. Name them with --classes instead of --findings."
        )


def _of_one_finding(
    findings: tuple[str, ...], classes: tuple[str, ...], wanted: str | None
) -> tuple[str, ...]:
    """Two classes, of which exactly one is among the network's findings."""
    known = {fold(name): name for name in findings}
    if not classes:
        if (finding := known.get(fold(wanted or findings[0]))) is None:
            raise InputError(f"--positive-class: {unknown_name('finding', wanted, findings)}")
        return f"No {finding}", finding
    if len(classes) != 2 or "" in classes or sum(fold(name) in known for name in classes) != 1:
        raise InputError(
            f"--classes needs two names, of which one is what the network scores: "
            f"{some_of(findings, 30)}."
        )
    return classes if fold(classes[1]) in known else classes[::-1]


def _own_threshold(given: Given, labels: LabelSpace) -> float | None:
    if not given.thresholds:
        return None
    [place] = np.flatnonzero(labels.encode(given.findings) >= 0)
    if given.thresholds[place] == UNTRAINED:
        raise InputError(f"These weights were not trained for {given.findings[place]}.")
    return given.thresholds[place]


def _decision(labels: LabelSpace, stated: float | None, own: float | None) -> Decision:
    if labels.positive is None:
        if stated is not None:
            raise InputError(f"--threshold needs two classes, and there are {len(labels)}.")
        return Decision(rule="given")
    if stated is not None and not 0 < stated < 1:
        raise InputError(f"--threshold is a probability, between 0 and 1, and not {stated:g}.")
    origin = "That threshold came with the imported model."
    if not (stated or own):
        origin = "No threshold was stated when the model was imported, so that is the usual one."
    return Decision(
        rule="given",
        positive_class=labels.positive_class,
        threshold=stated or own or USUAL_THRESHOLD,
        origin=origin,
    )
