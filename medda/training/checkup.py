"""Looking at a network without target labels: its selection scores and its vital signs."""

from typing import NamedTuple

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor

from medda.drift.scores import label_free_scores
from medda.errors import TrainingError
from medda.label_space import Calibration
from medda.models.inference import sample_outputs
from medda.models.inputs import Inputs
from medda.models.network import Network, Outputs
from medda.models.statistics import measure_statistics, spread_sample
from medda.training.data import SourceData, TrainingData
from medda.training.guard import Vitals

SCORED_SAMPLES = 512
STATISTICS_SAMPLES = 128


class Checkup(NamedTuple):
    scores: dict[str, float]
    """Empty without source images."""
    vitals: Vitals


def examine(network: Network, data: TrainingData, *, adapted: bool) -> Checkup:
    """Score the network, leaving it with the statistics that it would use on the target."""
    if data.source is None:
        return assess(None, view_target(network, data.target), np.empty(0))
    own = spread_sample(data.source.own_samples, STATISTICS_SAMPLES)
    measure_statistics(network, data.source.train.inputs, own)
    validation, labels = view_validation(network, data.source)
    return assess(validation, view_target(network, data.target, own_statistics=adapted), labels)


def view_validation(network: Network, source: SourceData) -> tuple[Outputs, np.ndarray]:
    labels = source.validation.sample_labels
    samples = _stratified_sample(labels)
    return sample_outputs(network, source.validation.inputs, samples), labels[samples]


def view_target(network: Network, target: Inputs, *, own_statistics: bool = True) -> Outputs:
    if own_statistics:
        measure_statistics(network, target, spread_sample(len(target), STATISTICS_SAMPLES))
    return sample_outputs(network, target, spread_sample(len(target), SCORED_SAMPLES))


def assess(validation: Outputs | None, target: Outputs, labels: np.ndarray) -> Checkup:
    if not all(values.isfinite().all() for values in (*(validation or ()), *target)):
        raise TrainingError(
            "Training diverged: the network's outputs are no longer finite. "
            "Lower train.learning_rate or method.weight."
        )
    vitals = Vitals(
        feature_spread=_spread(target.features),
        logit_spread=_spread(target.logits - target.logits.mean(dim=1, keepdim=True)),
        minority_share=minority_share(target.logits),
    )
    if validation is None:
        return Checkup({}, vitals)
    source_features, source_logits, features, logits = (
        values.cpu().numpy() for values in (*validation, *target)
    )
    # Score the model as it would be used: calibrated, and deciding as if classes were even.
    calibration = Calibration.fit(source_logits, labels)
    offset = calibration.bias - np.log(np.bincount(labels) / len(labels))
    source_logits, logits = (
        raw / calibration.temperature + offset for raw in (source_logits, logits)
    )
    scores = label_free_scores(source_features, source_logits, labels, features, logits, seed=0)
    margins = validation.logits.cpu().double().log_softmax(dim=1).numpy()
    auc = roc_auc_score(np.eye(margins.shape[1])[labels], margins)
    return Checkup(scores, vitals._replace(source_auc=float(auc), source_samples=len(labels)))


def minority_share(logits: Tensor) -> float:
    """The share of predictions that are not the commonest one."""
    return 1 - int(torch.bincount(logits.argmax(dim=1)).max()) / len(logits)


def _spread(rows: Tensor) -> float:
    return float((rows - rows.mean(dim=0)).norm(dim=1).mean())


def _stratified_sample(labels: np.ndarray) -> np.ndarray:
    """About `SCORED_SAMPLES`, with every class in proportion and none left out."""
    share = SCORED_SAMPLES / len(labels)
    members = (np.flatnonzero(labels == label) for label in np.unique(labels))
    return np.concatenate(
        [group[spread_sample(len(group), int(np.ceil(share * len(group))))] for group in members]
    )
