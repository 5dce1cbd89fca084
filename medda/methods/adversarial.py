"""Methods that train the features to hide the site from an adversary."""

import torch
from torch import Tensor, nn

from medda import losses
from medda.methods.base import (
    Batch,
    Interval,
    Losses,
    Method,
    Optimisation,
    Published,
    Ramp,
    Weight,
)
from medda.models.network import Network, Outputs
from medda.training.data import TrainingData

# The reference code of several adversarial methods ramps over this many steps, however long
# the run.
RAMP_STEPS = 1000


class DANN(Method):
    """Ganin et al., "Domain-Adversarial Training of Neural Networks"."""

    serves_findings = True
    published = Published(Optimisation(rate=0.01, decay=1e-3, weight_decay=1e-3))
    weight: Weight = 1.0
    ramp: Ramp = 1.0

    def set_up(self, network: Network, data: TrainingData, steps: int) -> None:
        super().set_up(network, data, steps)
        self.adversary = site_adversary(self.network.head.width, 256)

    def align(self, source: Outputs, target: Outputs, batch: Batch) -> Losses:
        strength = batch.ramp(self.steps, self.ramp)
        return {"site": self.weight * self.adversary(source.features, target.features, strength)}


class CDAN(Method):
    """Long et al., "Conditional Adversarial Domain Adaptation"."""

    serves_findings = True
    published = Published(
        Optimisation(rate=0.01, decay=1e-3, weight_decay=1e-3, nesterov=True), "normalised"
    )
    weight: Weight = 1.0

    def set_up(self, network: Network, data: TrainingData, steps: int) -> None:
        super().set_up(network, data, steps)
        head = self.network.head
        self.adversary = site_adversary(head.class_count * head.width, 1024)

    def align(self, source: Outputs, target: Outputs, batch: Batch) -> Losses:
        strength = batch.ramp(RAMP_STEPS)
        site = self.adversary(self._conditioned(source), self._conditioned(target), strength)
        return {"site": self.weight * site}

    def _conditioned(self, outputs: Outputs) -> Tensor:
        """Each row's outer product of prediction and features."""
        probabilities = self.label_space.activate(outputs.logits.detach())
        return (probabilities[:, :, None] * outputs.features[:, None, :]).flatten(1)


class DAAN(Method):
    """Yu et al., "Transfer Learning with Dynamic Adversarial Adaptation Network"."""

    weight: Weight = 1.0
    interval: Interval = 200

    local_share: Tensor
    loss_sums: Tensor

    def set_up(self, network: Network, data: TrainingData, steps: int) -> None:
        super().set_up(network, data, steps)
        head = self.network.head
        self.adversary = site_adversary(head.width, 256)
        self.class_adversaries = [site_adversary(head.width, 256) for _ in range(head.class_count)]
        self.add_module("by_class", nn.ModuleList(self.class_adversaries))
        self.register_buffer("local_share", torch.tensor(0.5))
        self.register_buffer("loss_sums", torch.zeros(2))

    def align(self, source: Outputs, target: Outputs, batch: Batch) -> Losses:
        strength = batch.ramp(RAMP_STEPS).clamp(max=losses.ramp(1))
        overall = 0.05 * self.adversary(source.features, target.features, strength)
        by_class = zip(_by_class(source, strength), _by_class(target, strength), strict=True)
        class_losses = [
            adversary.discriminate(*sites)
            for adversary, sites in zip(self.class_adversaries, by_class, strict=True)
        ]
        local = 0.01 * torch.stack(class_losses).sum()
        self.loss_sums += torch.stack([overall, local / len(class_losses)]).detach()
        return {
            "site": self.weight * (1 - self.local_share) * overall,
            "site_by_class": self.weight * self.local_share * local,
        }

    def after_step(self, step: int) -> None:
        if (step + 1) % self.interval == 0:
            distances = 2 * (1 - 2 * self.loss_sums / self.interval)
            self.local_share.copy_(distances[1] / distances.sum())
            self.loss_sums.zero_()


def _by_class(outputs: Outputs, strength: Tensor) -> Tensor:
    """(classes, n, width): the features, weighted by each class's probability.

    Only the features' gradient is reversed, not the probabilities'.
    """
    features = losses.reverse_gradient(outputs.features, strength)
    return outputs.logits.softmax(dim=1).T[:, :, None] * features


class DALN(Method):
    """Chen et al., "Reusing the Task-specific Classifier as a Discriminator"."""

    published = Published(
        Optimisation(rate=0.005, decay=1e-3, weight_decay=1e-3, nesterov=True), "normalised"
    )
    weight: Weight = 1.0

    def align(self, source: Outputs, target: Outputs, batch: Batch) -> Losses:
        strength = batch.ramp(RAMP_STEPS)
        logits = (
            self.network.head.classifier(losses.reverse_gradient(site.features, strength))
            for site in (source, target)
        )
        return {"discrepancy": -self.weight * losses.NuclearWasserstein()(*logits)}


def site_adversary(inputs: int, width: int) -> losses.DomainAdversarial:
    """A discriminator of two hidden layers, behind a gradient reversal."""
    return losses.DomainAdversarial(
        nn.Sequential(
            *(nn.Linear(inputs, width, bias=False), nn.BatchNorm1d(width), nn.ReLU()),
            *(nn.Linear(width, width, bias=False), nn.BatchNorm1d(width), nn.ReLU()),
            nn.Linear(width, 1),
        )
    )
