"""Gradient descent on a method's losses, with validations and checkpoints along the way."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from medda.devices import is_cuda
from medda.errors import AGAINST_DIVERGENCE, TrainingError
from medda.models.inference import sample_outputs
from medda.models.kernels import ProcessorKernels
from medda.models.network import Network, Outputs
from medda.progress import track
from medda.recipe.schema import Recipe
from medda.training.batches import Batch, Batches
from medda.training.checkpoint import Checkpoint
from medda.training.data import TrainingData
from medda.training.hardware import Hardware
from medda.training.validation import Selector, validate

if TYPE_CHECKING:
    from medda.methods.base import Method

STEPS_BETWEEN_LOGS = 10

Losses = dict[str, Tensor]
History = list[dict[str, float]]
Observer = Callable[[int, Network], None]
"""Is shown the network at each validation. Nothing that it learns comes back."""


@dataclass(frozen=True)
class Optimisation:
    """SGD with momentum 0.9, or AdamW."""

    rate: float = 0.02
    decay: float | None = None
    """g in rate·(1 + g·step)^−0.75. None is a cosine from `rate` to zero."""
    weight_decay: float = 5e-4
    nesterov: bool = False
    adam: bool = False
    backbone_factor: float = 0.1
    warm_up: float = 0
    """The share of the steps over which the rate rises from zero."""
    clip: float | None = None
    """The longest gradient."""

    def rate_at(self, step: int, steps: int) -> float:
        rate = self.rate * min(1, (step + 1) / max(1, self.warm_up * steps))
        if self.decay is None:
            return rate * (1 + math.cos(math.pi * step / steps)) / 2
        return float(rate * (1 + self.decay * step) ** -0.75)

    def optimiser(self, method: "Method", fused: bool) -> torch.optim.Optimizer:
        in_backbone = set(method.network.encoder.parameters())
        by_factor: dict[float, list[Tensor]] = {}
        for parameter in method.parameters():
            if parameter.requires_grad:
                factor = self.backbone_factor if parameter in in_backbone else 1.0
                by_factor.setdefault(factor, []).append(parameter)
        groups = [{"params": members, "factor": factor} for factor, members in by_factor.items()]
        if self.adam:
            return torch.optim.AdamW(groups, weight_decay=self.weight_decay, fused=fused)
        return torch.optim.SGD(
            groups,
            momentum=0.9,
            weight_decay=self.weight_decay,
            nesterov=self.nesterov,
            fused=fused,
        )


class Loop:
    def __init__(
        self,
        method: "Method",
        network: Network,
        data: TrainingData,
        recipe: Recipe,
        hardware: Hardware,
    ) -> None:
        self.method, self.data, self.recipe, self.hardware = method, data, recipe, hardware
        self.steps, self.optimisation = method.schedule(recipe.train, data)
        method.set_up(network, data, self.steps)
        method.to(hardware.device)
        optimiser = self.optimisation.optimiser(method, fused=is_cuda(hardware.device))
        self.module, self.optimiser = hardware.fabric.setup(method, optimiser)
        self.batches = Batches(
            recipe, data, method.needs.sites, hardware, strong=method.strong_augmentation
        )

    def run(self, selector: Selector, checkpoint: Checkpoint, observer: Observer | None) -> History:
        """Train from the checkpoint, if there is one. The selector then holds the result."""
        parts = {"method": self.method, "optimiser": self.optimiser, "selector": selector}
        first, history = 0, History()
        if state := checkpoint.load():
            for name, part in parts.items():
                part.load_state_dict(state[name])
            first, history = state["done"], state["history"]
        count, title = self.recipe.train.checkups, f"Training {self.recipe.method.name}"
        validation_steps = {math.ceil(self.steps * (i + 1) / count) for i in range(count)}
        recent: list[Losses] = []
        self.method.train()
        for step in track(range(first, self.steps), title, total=self.steps, done=first):
            recent.append(self.take_step(step))
            done = step + 1
            if done % STEPS_BETWEEN_LOGS and done not in validation_steps:
                continue
            history.append({"step": done, **self._mean_losses(done, recent)})
            recent = []
            if done in validation_steps:
                history[-1] |= self._validate(done, selector, observer)
            if done == self.steps or checkpoint.is_due():
                states = {name: part.state_dict() for name, part in parts.items()}
                checkpoint.save({"done": done, "history": history, **states})
        return history

    def take_step(self, step: int) -> Losses:
        self.hardware.seed(self.recipe.seed, step, self.hardware.fabric.global_rank)
        self.method.before_step(step, self._view_whole_target)
        if not self.method.network.training:
            self.method.train()
        losses = self.descend(step, self.batches[step])
        self.method.after_step(step)
        return losses

    def descend(self, step: int, batch: Batch) -> Losses:
        for group in self.optimiser.param_groups:
            group["lr"] = group["factor"] * self.optimisation.rate_at(step, self.steps)
        self.optimiser.zero_grad()
        with self.hardware.autocast(), ProcessorKernels():
            losses: Losses = self.module(batch)
        self.hardware.fabric.backward(torch.stack(list(losses.values())).sum())
        if clip := self.optimisation.clip:
            torch.nn.utils.clip_grad_norm_(self.method.parameters(), clip)
        self.optimiser.step()
        return {name: loss.detach() for name, loss in losses.items()}

    def _mean_losses(self, done: int, recent: list[Losses]) -> dict[str, float]:
        """The only place where the host waits for a step's result."""
        names = list(recent[0])
        values = torch.stack([torch.stack(list(losses.values())) for losses in recent]).cpu()
        if not values.isfinite().all():
            row, column = (~values.isfinite()).nonzero()[0].tolist()
            raise TrainingError(
                f"Training {self.recipe.method.name} diverged: its {names[column]} loss was "
                f"{values[row, column].item()} at step {done - len(recent) + row + 1}. "
                f"{AGAINST_DIVERGENCE}"
            )
        means = zip(names, values.mean(dim=0).tolist(), strict=True)
        return {f"loss_{name}": mean for name, mean in means}

    def _validate(
        self, done: int, selector: Selector, observer: Observer | None
    ) -> dict[str, float]:
        network = self.method.network
        if not self.method.is_validated:
            selector.keep(done, network)
            return {}
        validation = validate(network, self.data, self.hardware, adapted=self.method.needs.target)
        if observer:
            with self.hardware.autocast():
                observer(done, network)
        selector.offer(done, validation, network)
        return validation.scores

    def _view_whole_target(self) -> Outputs:
        network, target = self.method.network, self.data.target
        self.data.measure(network, "target", self.hardware)
        with self.hardware.autocast():
            return sample_outputs(network, target, np.arange(len(target)))
