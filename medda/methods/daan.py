import torch
from torch import Tensor, nn

from medda.losses import ramp, reverse_gradient
from medda.methods.base import Batch, Losses, Method, Setup
from medda.methods.discriminator import RAMP_STEPS, site_adversary
from medda.models.network import Outputs


class DAAN(Method):
    """Yu et al., "Transfer Learning with Dynamic Adversarial Adaptation Network"."""

    repeatable_step = True
    weight: float = 1.0
    interval: int = 200

    local_share: Tensor
    loss_sums: Tensor

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        head = self.network.head
        self.adversary = site_adversary(head.width, 256)
        self.class_adversaries = [site_adversary(head.width, 256) for _ in range(head.class_count)]
        self.add_module("by_class", nn.ModuleList(self.class_adversaries))
        self.register_buffer("local_share", torch.tensor(0.5))
        self.register_buffer("loss_sums", torch.zeros(2))

    def align(self, source: Outputs, target: Outputs, batch: Batch) -> Losses:
        strength = batch.ramp(RAMP_STEPS).clamp(max=ramp(1))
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
    features = reverse_gradient(outputs.features, strength)
    return outputs.logits.softmax(dim=1).T[:, :, None] * features
