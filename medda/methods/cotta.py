"""Adapting one model again and again, as its site keeps changing."""

from dataclasses import replace
from functools import partial
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from medda.methods.base import Batch, Losses, Optimisation, Published
from medda.methods.predictions import disturb
from medda.methods.sharpening import mean_over_problems
from medda.methods.source_free import FineTuning, LearningRate, Passes
from medda.models.model import Model
from medda.models.network import Network
from medda.training.data import TrainingData
from medda.training.trainer import Trainer


class CoTTA(FineTuning):
    """Wang et al., "Continual Test-Time Domain Adaptation".

    A student learns to answer for disturbed images as its own running mean does for plain ones.
    That mean, the teacher, becomes the model. Some of the student's weights go back to the
    source's at each step, so that errors do not pile up. The model keeps those weights as its
    `origin`, for the next time that it is adapted.
    """

    published = Published(options={"passes": 1, "learning_rate": 1e-3, "momentum": 0.999})
    passes: Passes = 2
    learning_rate: LearningRate = 1e-5
    momentum: Annotated[
        float, Field(ge=0, lt=1, description="How much of itself the teacher keeps at each step.")
    ] = 0.9
    restored: Annotated[
        float,
        Field(ge=0, le=1, description="The share of weights that each step sets to the source's."),
    ] = 0.01

    def fit(self, trainer: Trainer, data: TrainingData) -> Model:
        before = trainer.require_baseline().model.network
        self.origin = before.flat_weights() if before.origin is None else before.origin
        self.reseed = partial(trainer.hardware.seed, trainer.recipe.seed)
        model = super().fit(trainer, data)
        model.network.origin = self.origin
        return replace(model, card=model.card.with_architecture(keeps_origin=True))

    def set_up(self, network: Network, data: TrainingData, steps: int) -> None:
        super().set_up(network, data, steps)
        network.origin = None  # Or each checkpoint would hold it thrice.
        self.student = network.copy()
        # Target labels or a stated prevalence may have set it, which no restoring must undo.
        self.student.head.last_layer.requires_grad_(False)
        network.requires_grad_(False)

    def optimisation_over(self, steps: int) -> Optimisation:
        return Optimisation(decay=0, weight_decay=0, adam=True)

    def forward(self, batch: Batch) -> Losses:
        with torch.no_grad():
            taught = self.network(batch.target)
        logits = self.student(disturb(batch.target))
        errors = mean_over_problems(self.label_space, _cross_entropy, logits, taught)
        return {"consistency": errors, **self.anchor(logits)}

    @torch.no_grad()
    def after_step(self, step: int) -> None:
        learnt = list(self.student.parameters())
        origins = self.origin.split([weight.numel() for weight in learnt])
        self.reseed(self.steps + step)  # The step's own draws differ between processes.
        for mean, weight, origin in zip(self.network.parameters(), learnt, origins, strict=True):
            if weight.requires_grad:
                mean.lerp_(weight, 1 - self.momentum)
                is_restored = torch.rand_like(weight) < self.restored
                weight.copy_(origin.view_as(weight).where(is_restored, weight))


def _cross_entropy(logits: Tensor, taught: Tensor) -> Tensor:
    return F.cross_entropy(logits, taught.softmax(dim=1))
