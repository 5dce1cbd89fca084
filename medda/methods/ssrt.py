import logging
import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from medda.losses import DomainAdversarial, SelfRefinement
from medda.methods.base import Batch, Losses, Method, Needs, Optimisation, Published, Setup, gather
from medda.methods.discriminator import RAMP_STEPS
from medda.methods.safe_training import SafeTraining
from medda.models.network import Outputs, wide_classifier

STEPS_PER_SMALLEST_PIECE = 30  # Over fewer steps, chance alone looks like a collapse.

log = logging.getLogger(__name__)


class SSRT(Method):
    """Sun et al., "Safe Self-Refinement for Transformer-based Domain Adaptation"."""

    needs = Needs(tokens=True)
    head = "wide"
    optimisation = Optimisation(rate=0.004, nesterov=True)
    published = Published(
        Optimisation(rate=0.002, decay=1e-3, nesterov=True),
        options={"confidence": 0.4, "diversity_drop": 1.0, "interval": 1000},
    )
    weight: float = 0.2
    perturbation: float = 0.2
    confidence: float | None = None
    diversity_drop: float | None = None
    interval: int | None = None

    diversities: Tensor

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        head = self.network.head
        self.adversary = DomainAdversarial(wide_classifier(head.width, 1))
        # Both defaults give the published values at 31 classes, and still bite at two.
        chance = 1 / head.class_count
        self.refinement = SelfRefinement(self.confidence or chance + 0.38 * (1 - chance))
        drop = self.diversity_drop or min(1.0, head.class_count / 8)
        interval = self.interval or min(1000, max(1, self.steps // 10))
        depth = min(4, int(math.log2(max(1, interval / STEPS_PER_SMALLEST_PIECE))))
        self.safety = SafeTraining(interval, depth, drop)
        self.register_buffer("diversities", torch.zeros(interval))
        self.snapshot: dict[str, Tensor] = {}
        self.step = 0

    def before_step(self, step: int, view_target: Callable[[], Outputs]) -> None:
        self.step = step
        if step % self.safety.interval == 0:
            self.snapshot = {name: value.detach().clone() for name, value in self._tensors()}

    def forward(self, batch: Batch) -> Losses:
        strength = self.safety.strength(self.step)
        source = self.embed(batch.source)
        target, perturbed = self._embed_with_copies(batch.target, strength * self.perturbation)
        predicted = F.one_hot(target.logits.argmax(dim=1), target.logits.shape[1])
        self.diversities[self.step % self.safety.interval] = predicted.amax(dim=0).sum()
        pair = (target.logits, perturbed) if torch.rand(()) < 0.5 else (perturbed, target.logits)
        reversal = 0.1 * batch.ramp(RAMP_STEPS)
        return {
            "classification": F.cross_entropy(source.logits, gather(batch.labels)),
            "site": 2 * self.adversary(source.features, target.features, reversal),
            "refinement": strength * self.weight * self.refinement(*pair),
        }

    @torch.no_grad()
    def after_step(self, step: int) -> None:
        if (step + 1) % self.safety.interval:
            return
        # Read once an interval, so that no step waits for the device.
        first = step + 1 - self.safety.interval
        verdicts = [self.safety.record(*at) for at in enumerate(self.diversities.tolist(), first)]
        if verdicts[-1]:
            log.info("SSRT's predictions lost diversity; back to the weights of step %d.", first)
            for name, value in self._tensors():
                value.copy_(self.snapshot[name])

    def get_extra_state(self) -> dict[str, Any]:
        return {"safety": self.safety.state_dict(), "snapshot": self.snapshot}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.safety.load_state_dict(state["safety"])
        self.snapshot = state["snapshot"]

    def _tensors(self) -> list[tuple[str, Tensor]]:
        return [*self.named_parameters(), *self.named_buffers()]

    def _embed_with_copies(self, images: Tensor, amount: float) -> tuple[Outputs, Tensor]:
        """The images' outputs, and the logits of copies whose tokens lean to another image's."""

        def add_copies(_block: Any, arguments: tuple[Tensor]) -> tuple[Tensor]:
            (tokens,) = arguments
            return (torch.cat([tokens, tokens + amount * (tokens.flip(0) - tokens).detach()]),)

        blocks = self.network.get_submodule("encoder.backbone.blocks")
        depth = int(torch.randint(3, ())) * len(list(blocks.children())) // 3
        with blocks.get_submodule(str(depth)).register_forward_pre_hook(add_copies):
            features, logits = self.network.embed(images)
        clean, perturbed = logits.chunk(2)
        return Outputs(gather(features[: len(images)]), gather(clean)), gather(perturbed)
