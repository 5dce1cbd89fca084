"""Training features against a discriminator, by reversing its gradient."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from medda.errors import InputError
from medda.losses.guards import guarded, nan_unless_finite, require_batches


def ramp(progress: float, steepness: float = 1.0) -> float:
    """2 / (1 + exp(−steepness·progress)) − 1: 0 at the start, and by default 0.462 at 1."""
    return math.tanh(steepness * progress / 2)


def reverse_gradient(x: Tensor, strength: float | Tensor) -> Tensor:
    """Return `x` unchanged in value, with its gradient multiplied by −`strength`."""
    constant = x.detach()
    return constant - strength * (x - constant)


class DomainAdversarial(nn.Module):
    """The discriminator's loss, ½·[mean BCE(source, 1) + mean BCE(target, 0)].

    Ganin et al., "Domain-Adversarial Training of Neural Networks" (DANN).

    Minimising it trains the `discriminator`, which gives one logit per row and whose parameters
    are this module's. The features get the reversed gradient, scaled by `strength`. Both batches
    pass through the discriminator together: normalised apart, their means could not differ. The
    discriminator runs in the caller's precision, the loss in at least float32.

    Shapes: `source` n×d, `target` m×d.
    """

    def __init__(self, discriminator: nn.Module) -> None:
        super().__init__()
        self.discriminator = discriminator

    def forward(self, source: Tensor, target: Tensor, strength: float | Tensor = 1.0) -> Tensor:
        return self.discriminate(
            reverse_gradient(source, strength), reverse_gradient(target, strength)
        )

    def discriminate(self, source: Tensor, target: Tensor) -> Tensor:
        """The loss without the reversal, for inputs of which only a factor is to be reversed."""
        require_batches(source=source, target=target)
        rows = torch.cat([source, target])
        logits = self.discriminator(rows)
        if logits.numel() != len(rows):
            raise InputError(
                f"The discriminator must give one logit per row, but gave shape "
                f"{tuple(logits.shape)} for {len(rows)} rows."
            )
        loss = _cross_entropy(*logits.flatten().split([len(source), len(target)]))
        return loss + nan_unless_finite(rows)


@guarded
def _cross_entropy(source_logits: Tensor, target_logits: Tensor) -> Tensor:
    return -(F.logsigmoid(source_logits).mean() + F.logsigmoid(-target_logits).mean()) / 2
