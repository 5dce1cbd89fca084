"""What a method fits a model with: a network, the loop, the checks, and the finishing steps."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np
import torch

from medda.errors import AGAINST_DIVERGENCE, TrainingError
from medda.label_space import Calibration, LabelSpace
from medda.losses import GeneralisedCrossEntropy
from medda.models.encoder import Encoder
from medda.models.inference import case_logits
from medda.models.model import Model
from medda.models.network import HEAD_WIDTHS, Head, Network
from medda.models.statistics import Statistics, spread_sample, use_statistics
from medda.recipe.schema import Recipe
from medda.runs.card import ModelCard, Site, SourceSummary
from medda.runs.record import Choice
from medda.training import prevalence
from medda.training.checkpoint import Checkpoint
from medda.training.concentration import acquisition_changes
from medda.training.data import TrainingData
from medda.training.few_labels import refit
from medda.training.hardware import Hardware
from medda.training.loop import History, Loop, Observer
from medda.training.scanner_offset import scanner_offset, with_offset
from medda.training.validation import (
    SCORED_SAMPLES,
    Diagnostics,
    Selector,
    Validation,
    collapse,
    minority_share,
    validate,
    validate_without_source,
)

if TYPE_CHECKING:
    from medda.methods.base import Method

log = logging.getLogger(__name__)


class NotAdaptedError(TrainingError):
    """A method has no model to give, so the run keeps its baseline."""


class CollapseError(NotAdaptedError):
    def __init__(self, method: str, cause: str) -> None:
        super().__init__(f"{method} collapsed: {cause}. It was sound at no validation.")
        self.cause = cause


@dataclass
class TrainingLog:
    """How a model came about."""

    history: History = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    choice: Choice | None = None


@dataclass(frozen=True, eq=False)
class Baseline:
    """The unadapted model, and what it shows of the target: worked out once, for all methods."""

    model: Model
    data: TrainingData
    encoder: Encoder
    """As it was before any training."""
    hardware: Hardware
    log: TrainingLog = field(default_factory=TrainingLog)

    @cached_property
    def with_target_statistics(self) -> Validation:
        if not self.data.source:
            return validate_without_source(self.model.at_site("target"), self.data, self.hardware)
        return validate(self.model.network.copy(), self.data, self.hardware, adapted=True)

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """What an adapted model is held against, to tell a collapse."""
        target, problems = self.data.target, self.data.labels.problems
        unadapted = self.model.sample_logits(target, spread_sample(len(target), SCORED_SAMPLES))
        shares = (minority_share(one.logits_of(torch.from_numpy(unadapted))) for one in problems)
        share = self.hardware.broadcast(fmean(shares))
        return self.with_target_statistics.diagnostics._replace(minority_share=share)

    @cached_property
    def evidence(self) -> prevalence.Evidence:
        aucs = self.with_target_statistics.source_aucs
        return prevalence.gather_evidence(self.model, self.data, self.encoder, self.hardware, aucs)

    @cached_property
    def acquisition_changes(self) -> np.ndarray:
        return acquisition_changes(self.model, self.data.target)

    def has_features_of(self, model: Model) -> bool:
        """Whether the two differ in no more than their last layers."""
        if model.network.translator is not self.model.network.translator:
            return False
        ours, theirs = (one.network.trainable_part().state_dict() for one in (self.model, model))
        *before_last, _, _ = ours
        return ours.keys() == theirs.keys() and all(ours[k].equal(theirs[k]) for k in before_last)

    @cached_property
    def pseudo_labels(self) -> np.ndarray:
        return prevalence.pseudo_labels(self.model, self.data, self.hardware)


@dataclass
class Trainer:
    """Makes one model, going on from whatever the folder `checkpoints` holds."""

    recipe: Recipe
    """With every default written out."""
    encoder: Encoder
    """It is copied before it is trained."""
    hardware: Hardware
    checkpoints: Path
    baseline: Baseline | None = None
    observer: Observer | None = None
    log: TrainingLog = field(default_factory=TrainingLog, init=False)

    def fit(self, method: "Method", data: TrainingData) -> Model:
        """The method's model, or the baseline where the method is unsafe or collapses."""
        if (stated := self.recipe.decision.prevalence) is not None:
            data = replace(data, prevalence=data.labels.shares(stated))
        try:
            with self.hardware.own_randomness(self.recipe.seed):
                model = method.fit(self, data)
        except NotAdaptedError as error:
            if self.baseline is None:
                raise TrainingError(
                    f"{error} There is no baseline to return to. {AGAINST_DIVERGENCE}"
                ) from None
            model, self.log.notes = self.baseline.model, []
            kept = "has the baseline's weights" if stated else "is the unadapted baseline"
            self._warn(f"{error} This run's model {kept}.")
        if data.prevalence is not None:
            model = self._at_stated_prevalence(model, method, data)
        if data.few_labels:
            changes = self.acquisition_changes(model, data)
            model = refit(model, data.few_labels, data.target, changes, self.recipe.method.name)
            count = len(data.few_labels.labels)
            self.log.notes.append(f"The last layer was then refitted to {count:,} labelled cases.")
        return model

    def acquisition_changes(self, model: Model, data: TrainingData) -> np.ndarray:
        """Nil where the user wants no image to be varied."""
        if not self.recipe.train.augment:
            return np.zeros((1, model.network.head.width))
        if self.baseline and self.baseline.has_features_of(model):
            return self.baseline.acquisition_changes
        return acquisition_changes(model, data.target)

    def _at_stated_prevalence(self, model: Model, method: "Method", data: TrainingData) -> Model:
        assert data.prevalence is not None
        baseline, problems = self.baseline, data.labels.problems
        is_futile = [len(set(data.target.pixels.keys)) < prevalence.LEAST_CASES] * len(problems)
        if baseline:
            is_futile = [bool(one.futility) for one in baseline.evidence.by_problem]
        moved = [
            place
            for place, problem in enumerate(problems)
            if problem.shares_of(data.prevalence) and not is_futile[place]
        ]
        if method.needs.target and moved:
            what = "Only the" if baseline and model is baseline.model else "The"
            model = self.without_scanner_offset(model, data, moved)
            self.log.notes.append(f"{what} threshold was placed by the stated prevalence.")
        return model.at_prevalence(data.prevalence)

    def without_scanner_offset(
        self, model: Model, data: TrainingData, problems: Collection[int]
    ) -> Model:
        """Move the target's scores back by as much as the scanner is likely to have moved them."""
        logits, offsets = model.logits(data.target), []
        for place, (problem, card) in enumerate(model.card.parts):
            offset = np.zeros(len(card.classes))
            if place in problems:
                gap = self.baseline.evidence.by_problem[place].scanner_gap if self.baseline else 0
                stated = problem.shares_of(data.prevalence)
                offset = scanner_offset(card, problem.logits_of(logits), gap, stated)
            offsets.append(offset)
        offset = self.hardware.broadcast(data.labels.joined_logits(offsets))
        return with_offset(model, offset, self.recipe.method.name)

    def require_baseline(self) -> Baseline:
        if self.baseline is None:
            raise TypeError("This step needs the baseline.")
        return self.baseline

    def require_like_prevalence(self) -> None:
        """Every method would take another mix of classes for another scanner."""
        if self.recipe.train.match_classes and (danger := self.require_baseline().evidence.danger):
            name = self.recipe.method.name
            log.info("To apply %s whatever the prevalence, set train.match_classes=false.", name)
            reason = self.require_baseline().evidence.about(danger)
            raise NotAdaptedError(f"{name} was not applied, because {reason}.")

    def matches_classes(self, data: TrainingData) -> bool:
        """Whether a method that trains on both sites is to see the source's mix at the target.

        No one draw could match the mix of every finding.
        """
        train = self.recipe.train
        return bool(train.match_classes) and train.balance_classes and data.labels.exclusive

    def with_pseudo_labels(self, data: TrainingData) -> TrainingData:
        """The baseline's, by which target batches are drawn, if classes are to be matched."""
        if not self.matches_classes(data):
            return data
        return replace(data, pseudo_labels=self.require_baseline().pseudo_labels)

    def measure_target(
        self, network: Network, card: ModelCard, data: TrainingData, *, matched: bool
    ) -> Statistics:
        """Give the network the target's statistics, if `matched` at the source's mix of classes."""
        if matched:
            return prevalence.matched_statistics(network, card, data, self.hardware)
        return data.measure(network, "target", self.hardware)

    def new_network(self, data: TrainingData, width: int | None = None) -> Network:
        """The backbone under a new head, of the head's usual width unless another is given."""
        settings = self.recipe.model
        assert settings.head is not None
        width = width or HEAD_WIDTHS.get(settings.head, self.encoder.width)
        architecture = self.encoder.architecture(settings.head, width)
        head = Head(self.encoder.width, architecture, len(data.labels))
        head.start_as_imported(self.encoder, data.labels)
        return Network(self.encoder, head).copy().to(self.hardware.device)

    def train(self, method: "Method", network: Network, data: TrainingData) -> dict[str, float]:
        """Descend on the method's losses. The network is left with the weights of the selected
        validation, whose scores are returned."""
        name = self.recipe.method.name
        selector = Selector(self.recipe.train, self._unadapted)
        checkpoint = Checkpoint(self.checkpoint_of(name), self.hardware)
        if data.source:
            data = replace(data, labels=data.labels.balanced_for(data.source.train.labels))
        if self.recipe.train.noisy_labels and method.needs.source:
            robust = GeneralisedCrossEntropy().by_class
            data = replace(data, labels=replace(data.labels, robust=robust))
        loop = Loop(method, network.trainable_part(), data, self.recipe, self.hardware)
        self.log.history = loop.run(selector, checkpoint, self.observer)
        if selector.weights is None:
            raise CollapseError(name, str(selector.latest_collapse))
        network.trainable_part().load_state_dict(selector.weights)
        kept = f"step {selector.step} of {loop.steps}"
        if selector.latest_collapse:
            self._warn(f"{name} collapsed: {selector.latest_collapse}. The run returned to {kept}.")
        elif selector.policy != "last":
            self.log.notes.append(f"{name}: the {selector.policy} score chose {kept}.")
        return selector.scores

    def checkpoint_of(self, method: str) -> Path:
        return self.checkpoints / f"{method}.pt"

    def require_sound(self, validation: Validation) -> None:
        """What `train` checks, for a model that is made in one step."""
        self.log.history = [{"step": 0, **validation.scores}]
        cause = collapse(validation.diagnostics, [], self._unadapted)
        if cause and self.recipe.train.guard:
            raise CollapseError(self.recipe.method.name, cause)

    def finish(
        self,
        network: Network,
        data: TrainingData,
        *,
        default_site: Site = "target",
        matched: bool = False,
        fitted: dict[Site, Statistics] | None = None,
    ) -> Model:
        """Give trained weights each site's statistics, a calibration and an operating point.

        `matched` takes the target's statistics at the source's mix of classes. `fitted` is what
        the method found for each site, besides what is measured here.
        """
        fitted = fitted or {}
        use_statistics(network, fitted.get("source", {}))
        statistics: dict[Site, Statistics] = {
            "source": data.measure(network, "source", self.hardware)
        }
        card = self._card(network, data)
        use_statistics(network, fitted.get("target", {}))
        if matched or data.target:
            statistics["target"] = self.measure_target(network, card, data, matched=matched)
        sites = sorted(statistics, key=lambda site: site == default_site)
        return Model.of(card, network, {site: statistics[site] for site in sites})

    @property
    def _unadapted(self) -> Diagnostics | None:
        return self.baseline.diagnostics if self.baseline else None

    def _card(self, network: Network, data: TrainingData) -> ModelCard:
        """For a network with the source's statistics, from the source's validation cases alone."""
        source, space = data.require_source(), data.labels
        logits = case_logits(network, source.validation.inputs)
        activations = prevalence.class_activations(network, source, space, self.hardware)
        parts = []
        for problem, own_activations in zip(space.problems, activations, strict=True):
            labels = problem.labels_of(source.validation.labels)
            known = problem.logits_of(logits)[labels >= 0], labels[labels >= 0]
            parts.append(self._card_of(problem.labels, network, data, *known, own_activations))
        return ModelCard.joined(space, parts)

    def _card_of(
        self,
        space: LabelSpace,
        network: Network,
        data: TrainingData,
        logits: np.ndarray,
        labels: np.ndarray,
        activations: list[list[float]],
    ) -> ModelCard:
        units, wanted = data.require_source().validation_units, self.recipe.decision
        calibration = Calibration.fit(logits, labels)
        probabilities = calibration.apply(logits)
        decision = space.fit_decision(probabilities, labels, wanted.rule, wanted.wanted)
        one_hot = np.eye(len(space), dtype=int)
        shares = one_hot[labels].mean(axis=0)
        if network.head.architecture.freeze == "after_tuning":
            # Balanced training data put the boundary where the logits are equal.
            is_balanced = self.recipe.train.balance_classes
            boundary = calibration.apply(np.zeros((1, len(shares))))[0] if is_balanced else shares
            # A rare finding's softened labels lift all its probabilities above its share.
            usual = shares if data.labels.exclusive else probabilities.mean(axis=0)
            decision = space.steady_decision(decision, usual, boundary)
        decided = space.decide(probabilities, decision, shares)
        return ModelCard(
            classes=space.classes,
            method=self.recipe.method.name,
            synthetic=data.synthetic,
            preprocessing=self.recipe.pipeline,
            architecture=network.head.architecture,
            sites=("source",),
            calibration=calibration,
            decision=decision,
            labelling=data.labelling,
            source=SourceSummary.of(probabilities, labels, decided, units, activations),
        )

    def _warn(self, note: str) -> None:
        log.warning(note)
        self.log.notes.append(note)
