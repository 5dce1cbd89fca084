"""Judging a network without target labels: its scores, whether it has collapsed, and which of a
run's validations becomes the model."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn

from medda.drift.scores import label_free_scores
from medda.errors import AGAINST_DIVERGENCE, TrainingError
from medda.label_space import Calibration, LabelSpace
from medda.models.inference import sample_outputs
from medda.models.inputs import Inputs
from medda.models.model import Model
from medda.models.network import Network, Outputs
from medda.models.statistics import measure_statistics, spread_sample
from medda.recipe.schema import TrainSettings
from medda.training.data import TrainingData
from medda.training.hardware import Hardware

SCORED_SAMPLES = 512
STATISTICS_SAMPLES = 128
SOURCE_SCORE = "source_validation"

LEAST_SPREAD_RATIO = 0.1
NO_SPREAD = 1e-6
LEAST_AUC_FALL = 0.1
CLEAR_MINORITY_SHARE = 0.1


class Diagnostics(NamedTuple):
    """What a collapse shows in."""

    feature_spread: float
    """The mean distance of the target's features from their centre."""
    logit_spread: float
    minority_share: float
    """The share of the target's predictions that are not the commonest one."""
    source_auc: float | None = None
    source_samples: int = 0


class Validation(NamedTuple):
    scores: dict[str, float]
    """Empty without source images."""
    diagnostics: Diagnostics
    """Over several findings, both are means."""
    source_aucs: tuple[float | None, ...] = ()
    """Each problem's."""


def validate(
    network: Network, data: TrainingData, hardware: Hardware, *, adapted: bool
) -> Validation:
    """Score the network, leaving it with the statistics that it would use on the target."""
    source, labels = None, np.empty(0)
    with hardware.autocast():
        if data.source:
            own = spread_sample(data.source.own_samples, STATISTICS_SAMPLES)
            measure_statistics(network, data.source.train.inputs, own)
            source, labels = _view_source(network, data)
        if source and not data.target:
            alone = _assess_each(data.labels, source, source, labels)
            return hardware.broadcast(
                alone._replace(scores={SOURCE_SCORE: alone.scores[SOURCE_SCORE]})
            )
        target = view_target(network, data.target, own_statistics=adapted or not data.source)
    return hardware.broadcast(_assess_each(data.labels, source, target, labels))


def validate_finished(model: Model, data: TrainingData, hardware: Hardware) -> Validation:
    with hardware.autocast():
        source, labels = _view_source(model.at_site("source").network, data)
        target = view_target(model.network, data.target, own_statistics=False)
    return hardware.broadcast(_assess_each(data.labels, source, target, labels))


def validate_without_source(model: Model, data: TrainingData, hardware: Hardware) -> Validation:
    """In float32, so that the run's predictions need not score these images again."""
    samples = spread_sample(len(data.target), SCORED_SAMPLES)
    target = sample_outputs(model.network, data.target, samples)
    model.remember(data.target, samples, target.logits.cpu().numpy())
    return hardware.broadcast(_assess_each(data.labels, None, target, np.empty(0)))


def view_target(network: Network, target: Inputs, *, own_statistics: bool) -> Outputs:
    if own_statistics:
        measure_statistics(network, target, spread_sample(len(target), STATISTICS_SAMPLES))
    return sample_outputs(network, target, spread_sample(len(target), SCORED_SAMPLES))


def _assess_each(
    space: LabelSpace, source: Outputs | None, target: Outputs, labels: np.ndarray
) -> Validation:
    each = []
    for problem in space.problems:
        own, known = None, labels
        if source:
            is_known = problem.labels_of(labels) >= 0
            own = Outputs(source.features[is_known], problem.logits_of(source.logits)[is_known])
            known = problem.labels_of(labels)[is_known]
        each.append(assess(own, target._replace(logits=problem.logits_of(target.logits)), known))
    scores = {name: fmean(one.scores[name] for one in each) for name in each[0].scores}
    signs = zip(*(one.diagnostics for one in each), strict=True)
    *means, _ = (None if None in values else fmean(values) for values in signs)
    diagnostics = Diagnostics._make([*means, len(labels)])
    return Validation(scores, diagnostics, tuple(one.diagnostics.source_auc for one in each))


def assess(source: Outputs | None, target: Outputs, labels: np.ndarray) -> Validation:
    if not all(values.isfinite().all() for values in (*(source or ()), *target)):
        raise TrainingError(
            f"Training diverged: the network's outputs are no longer finite. {AGAINST_DIVERGENCE}"
        )
    diagnostics = Diagnostics(
        feature_spread=_spread(target.features),
        logit_spread=_spread(target.logits - target.logits.mean(dim=1, keepdim=True)),
        minority_share=minority_share(target.logits),
    )
    if source is None:
        return Validation({}, diagnostics)
    source_features, source_logits, features, logits = (
        values.cpu().numpy() for values in (*source, *target)
    )
    # Score the model as it would be used: calibrated, and deciding as if classes were even.
    calibration = Calibration.fit(source_logits, labels)
    offset = calibration.bias - np.log(np.bincount(labels) / len(labels))
    source_logits, logits = (
        raw / calibration.temperature + offset for raw in (source_logits, logits)
    )
    scores = label_free_scores(source_features, source_logits, labels, features, logits, seed=0)
    margins = source.logits.cpu().double().log_softmax(dim=1).numpy()
    auc = roc_auc_score(np.eye(margins.shape[1])[labels], margins)
    return Validation(
        scores, diagnostics._replace(source_auc=float(auc), source_samples=len(labels))
    )


def minority_share(logits: Tensor) -> float:
    """The share of predictions that are not the commonest one."""
    return 1 - int(torch.bincount(logits.argmax(dim=1)).max()) / len(logits)


def collapse(
    now: Diagnostics, earlier: Sequence[Diagnostics], unadapted: Diagnostics | None
) -> str | None:
    """How the model has collapsed, if it has, going by its baseline and its own sound past."""
    references = [*earlier, unadapted] if unadapted else earlier

    def has_vanished(sign: str) -> bool:
        widest = max((getattr(one, sign) for one in references), default=0)
        return bool(getattr(now, sign) < max(NO_SPREAD, LEAST_SPREAD_RATIO * widest))

    if has_vanished("feature_spread"):
        return "the features died"
    if now.source_auc is not None:
        best = max((one.source_auc or 0 for one in references), default=0)
        if best - now.source_auc > max(LEAST_AUC_FALL, now.source_samples**-0.5):
            return f"source validation AUC fell from {best:.2f} to {now.source_auc:.2f}"
    # One class for everyone may be right where disease is rare. It is a collapse only if the
    # unadapted model saw plenty of others.
    saw_others = unadapted is not None and unadapted.minority_share >= CLEAR_MINORITY_SHARE
    if has_vanished("logit_spread") or (saw_others and now.minority_share == 0):
        return "the target's predictions went constant"
    return None


class Selector:
    """Keeps the weights of the best sound validation so far, by the recipe's policy."""

    def __init__(self, settings: TrainSettings, unadapted: Diagnostics | None) -> None:
        self.policy, self.guarded, self.unadapted = settings.selection, settings.guard, unadapted
        self.sound: list[Diagnostics] = []
        self.latest_collapse: str | None = None
        self.weights: dict[str, Tensor] | None = None
        self.step = 0
        self.score = -math.inf
        self.scores: dict[str, float] = {}

    def offer(self, step: int, validation: Validation, network: nn.Module) -> None:
        if self.guarded:
            self.latest_collapse = collapse(validation.diagnostics, self.sound, self.unadapted)
            if self.latest_collapse:
                return
        self.sound.append(validation.diagnostics)
        score = step if self.policy == "last" else validation.scores[self.policy]
        if score >= self.score:
            self.score, self.scores = score, validation.scores
            self.keep(step, network)

    def keep(self, step: int, network: nn.Module) -> None:
        self.step = step
        self.weights = {name: value.clone() for name, value in network.state_dict().items()}

    def state_dict(self) -> dict[str, Any]:
        names = ("latest_collapse", "weights", "step", "score", "scores")
        kept = {name: getattr(self, name) for name in names}
        return {**kept, "sound": [tuple(diagnostics) for diagnostics in self.sound]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(
            state, sound=[Diagnostics(*diagnostics) for diagnostics in state["sound"]]
        )


def _view_source(network: Network, data: TrainingData) -> tuple[Outputs, np.ndarray]:
    validation = data.require_source().validation
    samples = _stratified_sample(data.labels.combinations(validation.sample_labels))
    return sample_outputs(network, validation.inputs, samples), validation.sample_labels[samples]


def _spread(rows: Tensor) -> float:
    return float((rows - rows.mean(dim=0)).norm(dim=1).mean())


def _stratified_sample(labels: np.ndarray) -> np.ndarray:
    """About `SCORED_SAMPLES`, with every class in proportion and none left out."""
    share = SCORED_SAMPLES / len(labels)
    members = (np.flatnonzero(labels == label) for label in np.unique(labels))
    return np.concatenate(
        [group[spread_sample(len(group), int(np.ceil(share * len(group))))] for group in members]
    )
