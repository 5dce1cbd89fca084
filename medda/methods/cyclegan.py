"""A translator that is learnt against discriminators, from patches of unpaired images."""

from copy import deepcopy
from dataclasses import replace
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from medda.methods.base import Batch, Losses, Method, Optimisation, Published, Weight
from medda.methods.source_free import LearningRate
from medda.methods.translation import Translating, random_patches
from medda.models.network import Network
from medda.models.translators import WIDTH, Translator
from medda.recipe.schema import TrainSettings
from medda.training.data import TrainingData
from medda.training.trainer import Trainer

PATCHES = 16
DIAGNOSED = 2
"""Whole images of each batch that go through the classifier, which costs far more than a patch."""


class AgainstAdversary(Optimisation):
    """Adam with little momentum, as what it has to follow keeps moving."""

    def optimiser(self, method: Method, fused: bool) -> torch.optim.Optimizer:
        optimiser = super().optimiser(method, fused)
        for group in optimiser.param_groups:
            group["betas"] = (0.5, 0.999)
        return optimiser


class CycleGAN(Translating):
    """Zhu et al., "Unpaired Image-to-Image Translation using Cycle-Consistent Adversarial
    Networks", with the label consistency of Hoffman et al., "CyCADA".

    Distances between images are on their scale, of −1 to 1.
    """

    _kind = "generator"
    published = Published(
        options={"cycle": 10.0, "identity": 5.0, "label_consistency": 1.0, "learning_rate": 2e-4}
    )
    weight: Weight = 1.0
    cycle: Annotated[
        float, Field(ge=0, description="The weight of an image's change, there and back.")
    ] = 1.5
    identity: Annotated[
        float, Field(ge=0, description="The weight of a change to an image that needs none.")
    ] = 0.0
    label_consistency: Annotated[
        float, Field(ge=0, description="The weight of a translated source case's diagnosis.")
    ] = 0.1
    learning_rate: LearningRate = 2e-3

    def learn(
        self, to_source: Translator, to_target: Translator, trainer: Trainer, data: TrainingData
    ) -> None:
        fixed = deepcopy(trainer.require_baseline().model.network).requires_grad_(False).eval()
        self.diagnose = fixed.__call__  # As a part of this module, it would be set to train.
        self.translators = nn.ModuleList([to_source, to_target])
        self.channels = to_source.channels
        self.discriminators = nn.ModuleList(Discriminator(self.channels) for _ in range(2))
        # Wrapped, even a frozen encoder stays in the network that is validated.
        validated = deepcopy(Network(nn.Sequential(fixed.encoder), fixed.head))
        validated.translator = to_source
        recipe = trainer.recipe.changed(
            "train",
            batch_size=min(trainer.recipe.batch_size, PATCHES * trainer.hardware.fabric.world_size),
            balance_classes=data.pseudo_labels is not None,
            augment=False,  # It would vary the very look that is to be learnt.
            corruptions=(),
        )
        own = replace(trainer, recipe=recipe)
        own.log = trainer.log
        own.train(self, validated, data)

    def schedule(self, settings: TrainSettings, data: TrainingData) -> tuple[int, Optimisation]:
        assert settings.steps
        return settings.steps, AgainstAdversary(self.learning_rate, adam=True, weight_decay=0)

    def forward(self, batch: Batch) -> Losses:
        source, target = (
            random_patches(one, self.channels) for one in (batch.source, batch.target)
        )
        one_way, other_way = self._towards(0, source, target), self._towards(1, target, source)
        to_source, to_target = self.translators
        translated, labels = to_target(batch.source[:DIAGNOSED]), batch.labels[:DIAGNOSED]
        logits = self.diagnose(torch.cat([translated, to_source(translated)]))
        errors = self.label_space.loss(logits, torch.cat([labels, labels]))
        both_ways = {name: one_way[name] + other_way[name] for name in one_way}
        return both_ways | {"label_consistency": self.label_consistency * errors}

    def _towards(self, site: int, real: Tensor, foreign: Tensor) -> Losses:
        """Both players step at once, so each one's loss must reach its own weights alone."""
        there, back = self.translators[site], self.translators[1 - site]
        fake, discriminator = there(foreign), self.discriminators[site]
        held = {name: weight.detach() for name, weight in discriminator.named_parameters()}
        fooled = torch.func.functional_call(discriminator, held, fake)
        of_real, of_fake = discriminator(torch.cat([real, fake.detach()])).chunk(2)
        losses = {
            "discriminator": ((of_real - 1).square().mean() + of_fake.square().mean()) / 2,
            "generator": self.weight * (fooled - 1).square().mean(),
            "cycle": self.cycle * 2 * F.l1_loss(back(fake), foreign),
        }
        if self.identity:
            losses["identity"] = self.identity * 2 * F.l1_loss(there(real), real)
        return losses


class Discriminator(nn.Module):
    """A score for each 18 × 18 pixels, which is to be 1 for the site's own images and else 0."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(channels, WIDTH, 4, stride=2, padding=1),
            nn.LeakyReLU(0.2),
            nn.Conv2d(WIDTH, 2 * WIDTH, 4, stride=2, padding=1),
            nn.LeakyReLU(0.2),
            nn.Conv2d(2 * WIDTH, 1, 3, padding=1),
        )

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(4 * images - 2).float()  # Of about unit deviation.
