from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from medda.losses import InformationLoss
from medda.methods.base import Batch, Losses, Optimisation, Setup, SourceFreeMethod, gather
from medda.methods.pseudo_labels import pseudo_labels
from medda.models.network import Outputs


class SHOT(SourceFreeMethod):
    """Liang et al., "Do We Really Need to Access the Source Data?"."""

    weight: float = 0.3
    passes: int = 15
    learning_rate: float = 0.01

    guesses: Tensor

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.network.head.classifier.requires_grad_(False)
        self.register_buffer("guesses", torch.zeros(setup.target_samples, dtype=torch.long))

    @classmethod
    def optimisation_over(cls, steps: int) -> Optimisation:
        return Optimisation(decay=10 / steps, weight_decay=1e-3, nesterov=True)

    def before_step(self, step: int, view_target: Callable[[], Outputs]) -> None:
        if step % (self.steps // self.passes) == 0:
            self.guesses.copy_(pseudo_labels(*view_target()))

    def forward(self, batch: Batch) -> Losses:
        logits = self.embed(batch.target).logits
        guesses = self.guesses[gather(batch.target_samples)]
        return {
            "information": InformationLoss()(logits),
            "pseudo_labels": self.weight * F.cross_entropy(logits, guesses),
        }
