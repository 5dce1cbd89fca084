"""Safe self-refinement, for vision transformers."""

import logging
import math
from collections.abc import Callable
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from medda import losses
from medda.methods.adversarial import RAMP_STEPS
from medda.methods.base import (
    Batch,
    Confidence,
    Interval,
    Losses,
    Method,
    Needs,
    Optimisation,
    Published,
    Weight,
    gather,
)
from medda.models.network import Network, Outputs, wide_classifier
from medda.training.data import TrainingData

STEPS_PER_SMALLEST_PIECE = 30  # Over fewer steps, chance alone looks like a collapse.

DiversityDrop = Annotated[
    float,
    Field(gt=0, description="The fall in distinct predicted classes per batch that is a collapse."),
]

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
    weight: Weight = 0.2
    perturbation: Annotated[
        float, Field(ge=0, le=1, description="How far tokens move towards another image's.")
    ] = 0.2
    confidence: Confidence | None = None
    diversity_drop: DiversityDrop | None = None
    interval: Interval | None = None

    diversities: Tensor

    def set_up(self, network: Network, data: TrainingData, steps: int) -> None:
        super().set_up(network, data, steps)
        head = self.network.head
        self.adversary = losses.DomainAdversarial(wide_classifier(head.width, 1))
        # Both defaults give the published values at 31 classes, and still bite at two.
        chance = 1 / head.class_count
        self.refinement = losses.SelfRefinement(self.confidence or chance + 0.38 * (1 - chance))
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
            "classification": self.label_space.loss(source.logits, gather(batch.labels)),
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


class SafeTraining:
    """Notices a collapse onto fewer classes, and then starts the strength r gently again.

    Each `interval` of steps is cut into 1, 2, 4 … 2^`depth` pieces. Training has collapsed if r is
    above `minimum_r` and some piece's mean diversity is more than `drop` below the one before.
    """

    def __init__(
        self, interval: int = 1000, depth: int = 4, drop: float = 1.0, minimum_r: float = 0.1
    ) -> None:
        self.interval = interval
        self.drop = drop
        self.minimum_r = minimum_r
        self._piece_counts = [2**level for level in range(depth + 1) if 2**level <= interval]
        self._period = interval
        self._ramp_start = 0
        self._restored_at = 0
        self._diversities: list[float] = []
        self._healthy_means: list[float] = []

    def strength(self, step: int) -> float:
        """r: a quarter of a sine wave from 0 to 1, begun again at each collapse."""
        return math.sin(math.pi / 2 * min((step - self._ramp_start) / self._period, 1))

    def record(self, step: int, diversity: float) -> bool:
        """Note how many classes the step's target batch predicted. Call it once for every step.

        True means collapse: restore the weights from this interval's start before the next step.
        """
        self._diversities.append(float(diversity))
        if (step + 1) % self.interval:
            return False
        levels = [
            [float(piece.mean()) for piece in np.array_split(self._diversities, count)]
            for count in self._piece_counts
        ]
        self._diversities = []
        if self.strength(step) > self.minimum_r and self._fell(levels):
            if step - self._restored_at <= self._period:
                self._period *= 2
            self._ramp_start, self._restored_at = step, step + 1
            return True
        self._healthy_means = [means[-1] for means in levels]
        return False

    def _fell(self, levels: list[list[float]]) -> bool:
        """Each level's means continue from the last interval that did not collapse, if any."""
        return any(
            before - after > self.drop
            for level, means in enumerate(levels)
            for before, after in pairwise(self._healthy_means[level : level + 1] + means)
        )

    def state_dict(self) -> dict[str, Any]:
        return {
            "period": self._period,
            "ramp_start": self._ramp_start,
            "restored_at": self._restored_at,
            "diversities": list(self._diversities),
            "healthy_means": list(self._healthy_means),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._period = state["period"]
        self._ramp_start = state["ramp_start"]
        self._restored_at = state["restored_at"]
        self._diversities = list(state["diversities"])
        self._healthy_means = list(state["healthy_means"])
