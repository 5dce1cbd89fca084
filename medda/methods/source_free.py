"""Methods that go on from a finished model, with the target's images alone."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from medda import losses
from medda.errors import InputError
from medda.methods.base import Batch, Losses, Method, Needs, Optimisation, Weight, gather
from medda.methods.sharpening import PrevalenceAnchor, mean_over_problems
from medda.models.encoder import Encoder
from medda.models.model import Model
from medda.models.network import Network, Outputs
from medda.models.statistics import batch_norms
from medda.recipe.schema import Recipe, TrainSettings
from medda.runs.card import ModelCard, Site
from medda.training.data import TrainingData
from medda.training.trainer import Trainer

Passes = Annotated[int, Field(ge=1, description="How often the method goes through the target.")]
LearningRate = Annotated[
    float,
    Field(gt=0, description="The method's own; `train.learning_rate` is the source model's."),
]


class AdaBN(Method):
    """Li et al., "Revisiting Batch Normalization for Practical Domain Adaptation".

    Every adapted model ends by measuring the target's statistics. This method does only that.
    """

    serves_findings = True
    needs = Needs(source=False, batch_norm=True)

    def fit(self, trainer: Trainer, data: TrainingData) -> Model:
        baseline = trainer.require_baseline()
        trainer.require_like_prevalence()
        trainer.require_sound(baseline.with_target_statistics)
        return with_target_statistics(baseline.model, self.settings.name)

    def check_origin(self, card: ModelCard, recipe: Recipe, encoder: Encoder) -> None:
        if not card.architecture.standardised:
            super().check_origin(card, recipe, encoder)


class FineTuning(Method):
    """Trains the baseline's weights further. Calibration and threshold stay the baseline's."""

    serves_findings = True
    needs = Needs(source=False)
    passes: Passes
    learning_rate: LearningRate

    def fit(self, trainer: Trainer, data: TrainingData) -> Model:
        baseline = trainer.require_baseline().model
        trainer.require_like_prevalence()
        network = baseline.network.copy()
        self.anchor = PrevalenceAnchor(data.labels, data.prevalence, baseline.card)
        trainer.train(self, network, data)
        data.measure(network, "target", trainer.hardware)
        return baseline.adapted(self.settings.name, {"target": network})

    def schedule(self, settings: TrainSettings, data: TrainingData) -> tuple[int, Optimisation]:
        assert settings.batch_size is not None
        steps = self.passes * math.ceil(len(data.target) / settings.batch_size)
        return steps, replace(self.optimisation_over(steps), rate=self.learning_rate)

    def optimisation_over(self, steps: int) -> Optimisation:
        raise NotImplementedError

    def check_origin(self, card: ModelCard, recipe: Recipe, encoder: Encoder) -> None:
        super().check_origin(card, recipe, encoder)
        if card.architecture.head == "projection":
            raise InputError(f"A {card.method} model has no layers to train. Use --method adabn.")
        if card.architecture.translator and encoder.frozen:
            raise InputError(
                f"{self.settings.name} would learn from untranslated images, which this "
                "model never sees. Use --method auto, or adapt the baseline/ of its run."
            )


class Tent(FineTuning):
    """Wang et al., "Tent: Fully Test-Time Adaptation by Entropy Minimization", run offline.

    It trains the scales and shifts of the batch norms, or in a backbone that has none, of its
    layer and group norms.
    """

    passes: Passes = 1
    learning_rate: LearningRate = 1e-3

    def set_up(self, network: Network, data: TrainingData, steps: int) -> None:
        super().set_up(network, data, steps)
        self.network.requires_grad_(False)
        for layer in _norms(self.network):
            layer.requires_grad_(True)

    def check(self, recipe: Recipe, encoder: Encoder, processes: int = 1) -> None:
        super().check(recipe, encoder, processes)
        has_own = encoder.frozen or recipe.model.head in ("normalised", "wide")
        if not (has_own or batch_norms(encoder) or _layer_norms(encoder)):
            raise InputError(
                f"tent adapts batch norm or layer norm, and {recipe.model.backbone} has neither. "
                "Use shot, or another backbone."
            )

    def optimisation_over(self, steps: int) -> Optimisation:
        return Optimisation(decay=0, weight_decay=0, adam=True, backbone_factor=1)

    def forward(self, batch: Batch) -> Losses:
        logits = self.embed(batch.target).logits
        entropy = mean_over_problems(self.label_space, losses.Entropy(), logits)
        return {"entropy": entropy, **self.anchor(logits)}


class SHOT(FineTuning):
    """Liang et al., "Do We Really Need to Access the Source Data?"."""

    weight: Weight = 0.3
    passes: Passes = 15
    learning_rate: LearningRate = 0.01

    pseudo_labels: Tensor

    def set_up(self, network: Network, data: TrainingData, steps: int) -> None:
        super().set_up(network, data, steps)
        self.network.head.classifier.requires_grad_(False)
        blank = data.labels.joined_labels([np.zeros(len(data.target), np.int64)] * len(data.labels))
        self.register_buffer("pseudo_labels", torch.from_numpy(blank))

    def optimisation_over(self, steps: int) -> Optimisation:
        return Optimisation(decay=10 / steps, weight_decay=1e-3, nesterov=True)

    def before_step(self, step: int, view_target: Callable[[], Outputs]) -> None:
        if step % (self.steps // self.passes) == 0:
            (features, logits), problems = view_target(), self.label_space.problems
            each = [cluster_labels(features, one.logits_of(logits)) for one in problems]
            self.pseudo_labels.copy_(torch.stack(each, dim=1).view_as(self.pseudo_labels))

    def forward(self, batch: Batch) -> Losses:
        logits = self.embed(batch.target).logits
        pseudo_labels = self.pseudo_labels[gather(batch.target_samples)]
        space = self.label_space
        information = losses.InformationLoss() if space.exclusive else losses.Entropy()
        errors = [
            one.labels.loss(one.logits_of(logits), one.labels_of(pseudo_labels))
            for one in space.problems
        ]
        return {
            "information": mean_over_problems(space, information, logits),
            "pseudo_labels": self.weight * torch.stack(errors).mean(),
            **self.anchor(logits),
        }


def _norms(network: Network) -> list[nn.Module]:
    others = [] if batch_norms(network.encoder) else _layer_norms(network.encoder)
    return [*batch_norms(network), *others]


def _layer_norms(module: nn.Module) -> list[nn.Module]:
    kinds = nn.LayerNorm | nn.GroupNorm | nn.RMSNorm
    return [one for one in module.modules() if isinstance(one, kinds) and one.weight is not None]


def with_target_statistics(baseline: Model, method: str) -> Model:
    """The baseline holds them already."""
    sites: tuple[Site, ...] = ("source", "target")
    return baseline.adapted(method, {site: baseline.networks[site] for site in sites})


@torch.no_grad()
def cluster_labels(features: Tensor, logits: Tensor) -> Tensor:
    """Give each row the class of the cosine-nearest centroid, from m×d features and m×C logits.

    The first centroids are weighted by the predicted probabilities, the second by the labels
    that the first gave. A class that no row predicts is never assigned.
    """
    with torch.autocast(features.device.type, enabled=False):
        rows = F.normalize(F.pad(features.float(), (0, 1), value=1.0))
        first = _nearest_centroids(rows, logits.float().softmax(1))
        return _nearest_centroids(rows, F.one_hot(first, logits.shape[1]).float())


def _nearest_centroids(rows: Tensor, weights: Tensor) -> Tensor:
    predicted = torch.bincount(weights.argmax(1), minlength=weights.shape[1]) > 0
    similarities = rows @ F.normalize(weights.T @ rows).T
    return similarities.masked_fill(~predicted, -torch.inf).argmax(1)
