from torch import Tensor

from medda.methods.base import Batch, Losses, Method, Optimisation, Published, Setup
from medda.methods.discriminator import RAMP_STEPS, site_adversary
from medda.models.network import Outputs


class CDAN(Method):
    """Long et al., "Conditional Adversarial Domain Adaptation"."""

    published = Published(
        Optimisation(rate=0.01, decay=1e-3, weight_decay=1e-3, nesterov=True), "normalised"
    )
    repeatable_step = True
    weight: float = 1.0

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        head = self.network.head
        self.adversary = site_adversary(head.class_count * head.width, 1024)

    def align(self, source: Outputs, target: Outputs, batch: Batch) -> Losses:
        strength = batch.ramp(RAMP_STEPS)
        site = self.adversary(_conditioned(source), _conditioned(target), strength)
        return {"site": self.weight * site}


def _conditioned(outputs: Outputs) -> Tensor:
    """Each row's outer product of prediction and features."""
    probabilities = outputs.logits.detach().softmax(dim=1)
    return (probabilities[:, :, None] * outputs.features[:, None, :]).flatten(1)
