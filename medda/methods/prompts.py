"""Classifiers that a frozen CLIP model makes from the classes' names."""

from typing import Annotated

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from sklearn.metrics import balanced_accuracy_score
from torch import Tensor, nn

from medda.errors import InputError
from medda.methods.base import (
    Batch,
    Confidence,
    Losses,
    Method,
    Needs,
    Optimisation,
    Published,
    Weight,
    gather,
)
from medda.models.encoder import Encoder
from medda.models.foundation import repository_of
from medda.models.inputs import Inputs
from medda.models.model import Model
from medda.models.network import Head, Network
from medda.models.statistics import read_statistics, spread_sample
from medda.models.text_tower import TextTower, text_config
from medda.recipe.schema import Recipe, TrainSettings
from medda.training.data import TrainingData
from medda.training.trainer import NotAdaptedError, Trainer
from medda.training.validation import validate_finished

TOKENS = 16
"""So many are learnt for both sites, and as many for each."""
LEAST_SKILL = 0.5
"""The share of the way from chance to no error that plain prompts must go at the source."""


class ZeroShot(Method):
    """Radford et al., "Learning Transferable Visual Models From Natural Language Supervision".

    The prompts' features become the weights of a linear head, so the model needs no text tower.
    Such a head cannot divide each image's features by their length. It divides by the source's
    mean length, which leaves the likeliest class the same.
    """

    # The run keeps the baseline, if the prompts are not understood.
    needs = Needs(baseline=True, text=True)
    head = "linear"
    prompt: Annotated[str, Field(description="The words before a class's name.")] = "a photo of a"

    def fit(self, trainer: Trainer, data: TrainingData) -> Model:
        trainer.require_like_prevalence()
        source, settings = data.require_source(), trainer.recipe.model
        self.text = TextTower(
            repository_of(settings.backbone, settings.weights), trainer.hardware.device
        )
        self.names = [f"{name.replace('_', ' ')}." for name in data.labels.classes]
        lengths = source.train.inputs.take(spread_sample(source.own_samples)).norm(dim=1)
        self.scale = self.text.scale / float(lengths.mean())
        plain = self.text.phrases([f"{self.prompt} {name}" for name in self.names])
        self.plain = self.scale * self.text.read(plain)[0]
        self._require_understanding(trainer, source.validation.inputs, source.validation.labels)

        network, fitted = trainer.new_network(data), {}
        for site, weight in zip(self.needs.sites, self.weights(trainer, data), strict=True):
            data.measure(network, site, trainer.hardware)
            network.head.set_linear(weight, weight.new_zeros(len(weight)))
            fitted[site] = read_statistics(network)
        model = trainer.finish(network, data, fitted=fitted)
        if not trainer.log.history:  # Otherwise the training loop has judged it.
            trainer.require_sound(validate_finished(model, data, trainer.hardware))
        return model

    def weights(self, trainer: Trainer, data: TrainingData) -> Tensor:
        """The source's and the target's: 2 × classes × features."""
        return self.plain.expand(2, -1, -1)

    def matches_by_default(self, settings: TrainSettings) -> bool:
        """It aligns nothing, so another prevalence cannot mislead it."""
        return False

    def check(self, recipe: Recipe, encoder: Encoder, processes: int = 1) -> None:
        super().check(recipe, encoder, processes)
        model, name = recipe.model, self.settings.name
        if model.head not in (None, "linear"):
            raise InputError(f"{name} cannot use the {model.head} head. Leave model.head out.")
        text_config(repository_of(model.backbone, model.weights))

    def _require_understanding(self, trainer: Trainer, cases: Inputs, labels: np.ndarray) -> None:
        """A general CLIP knows few findings by name, and would teach the target its guesses."""
        logits = cases.pool(cases.take(np.arange(len(cases))) @ self.plain.T)
        accuracy = balanced_accuracy_score(labels, logits.argmax(axis=1))
        chance = 1 / len(self.names)
        result = f"balanced accuracy of {accuracy:.1%} at the source, where chance has {chance:.1%}"
        if trainer.recipe.train.guard and accuracy < chance + LEAST_SKILL * (1 - chance):
            raise NotAdaptedError(
                f"{self.settings.name} was not applied, because its plain prompts have a {result}. "
                "Reword them with method.prompt and data.rename."
            )
        trainer.log.notes.append(f"The plain prompts have a {result}.")


class LearntPrompts(nn.Module):
    """Stands in for the last layer while it is trained, and scores as at the target."""

    def __init__(self, text: TextTower, names: list[str], scale: float) -> None:
        super().__init__()
        self.text, self.phrases, self.scale = text, text.phrases(names, 2 * TOKENS), scale
        width = self.phrases.tokens.shape[1]
        self.shared = nn.Parameter(0.02 * torch.randn(1, TOKENS, width))
        self.by_site = nn.Parameter(0.02 * torch.randn(2, TOKENS, width))

    def weights(self) -> Tensor:
        fillings = torch.cat([self.shared.expand_as(self.by_site), self.by_site], dim=1)
        return self.scale * self.text.read(self.phrases, fillings)

    def forward(self, features: Tensor) -> Tensor:
        return features @ self.weights()[1].T


class DAPL(ZeroShot):
    """Ge et al., "Domain Adaptation via Prompt Learning"."""

    optimisation = Optimisation(rate=3e-3, warm_up=0.05)
    published = Published(optimisation, options={"confidence": 0.5})
    weight: Weight = 1.0
    confidence: Confidence | None = None

    def weights(self, trainer: Trainer, data: TrainingData) -> Tensor:
        self.prompts = LearntPrompts(self.text, self.names, self.scale)
        width = trainer.encoder.width
        raw = trainer.encoder.architecture("linear", width).model_copy(update={"freeze": "none"})
        head = Head(width, raw, len(data.labels))
        head.classifier = self.prompts
        trainer.train(self, Network(trainer.encoder, head), data)
        return self.prompts.weights().detach()

    def forward(self, batch: Batch) -> Losses:
        at_source, at_target = self.prompts.weights()
        source, labels, target = map(gather, (batch.source, batch.labels, batch.target))
        with torch.autocast(source.device.type, enabled=False):
            sureness, guesses = (target @ self.plain.T).softmax(dim=1).max(dim=1)
            # Half way from chance to certainty. The published 0.5 passes all of two classes.
            is_sure = sureness >= (self.confidence or (1 + 1 / len(self.plain)) / 2)
            errors = F.cross_entropy(target @ at_target.T, guesses, reduction="none")
            return {
                "classification": self.label_space.loss(source @ at_source.T, labels),
                "pseudo_labels": self.weight * (errors * is_sure).sum() / is_sure.sum().clamp(1),
            }
