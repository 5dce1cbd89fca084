"""The training loop. It knows no method by name."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from medda.errors import TrainingError
from medda.methods.base import Losses, Method
from medda.models.inference import sample_outputs
from medda.models.network import Network, Outputs
from medda.models.statistics import measure_statistics, spread_sample
from medda.progress import track
from medda.training.batches import Batches
from medda.training.checkpoint import Checkpoint
from medda.training.checkup import examine
from medda.training.data import TrainingData
from medda.training.hardware import Hardware
from medda.training.plan import Plan
from medda.training.selection import Selector
from medda.training.stepper import make_stepper

STEPS_BETWEEN_LOGS = 10

History = list[dict[str, float]]
Observer = Callable[[int, Network], None]
"""Is shown the network at each checkup. Nothing that it learns comes back."""


@dataclass
class Trainer:
    plan: Plan
    method: Method
    data: TrainingData
    hardware: Hardware
    selector: Selector
    checkpoint: Checkpoint
    observer: Observer | None = None
    history: History = field(default_factory=list)

    def __post_init__(self) -> None:
        plan = self.plan
        self.stepper = make_stepper(
            self.method, plan.optimisation, self.hardware, graphs=plan.recipe.train.cuda_graphs
        )
        self.batches = Batches(
            plan.recipe, self.data, self.method.needs, plan.batch_size, self.hardware
        )
        count = plan.recipe.train.checkups
        self.checkup_steps = {math.ceil(plan.steps * (i + 1) / count) for i in range(count)}

    def run(self) -> None:
        """Train from the checkpoint, if there is one. The selector then holds the result."""
        first, last = self._restore(), self.plan.steps
        title = f"Training {self.plan.recipe.method.name}"
        recent: list[Losses] = []
        for step in track(range(first, last), title, total=last, done=first):
            recent.append(self.take_step(step))
            done = step + 1
            if done % STEPS_BETWEEN_LOGS and done not in self.checkup_steps:
                continue
            self._log(done, recent)
            recent = []
            if done in self.checkup_steps:
                self._check_up(done)
            if done == last or self.checkpoint.is_due():
                self._save(done)

    def take_step(self, step: int) -> Losses:
        self.hardware.seed(self.plan.recipe.seed, step, self.hardware.fabric.global_rank)
        self.method.before_step(step, self._view_whole_target)
        if not self.method.network.training:
            self.method.train()
        losses = self.stepper(step, self.batches[step])
        self.method.after_step(step)
        return losses

    def _log(self, done: int, recent: list[Losses]) -> None:
        """The only place where the host waits for a step's result."""
        names = list(recent[0])
        values = torch.stack([torch.stack(list(losses.values())) for losses in recent]).cpu()
        if not values.isfinite().all():
            row, column = (~values.isfinite()).nonzero()[0].tolist()
            raise TrainingError(
                f"Training {self.plan.recipe.method.name} diverged: its {names[column]} loss was "
                f"{values[row, column].item()} at step {done - len(recent) + row + 1}. "
                "Lower train.learning_rate or method.weight."
            )
        means = zip(names, values.mean(dim=0).tolist(), strict=True)
        self.history.append({"step": done, **{f"loss_{name}": mean for name, mean in means}})

    def _check_up(self, done: int) -> None:
        network = self.method.network
        with self.hardware.autocast():
            checkup = examine(network, self.data, adapted=self.method.needs.target)
            if self.observer:
                self.observer(done, network)
        checkup = self.hardware.agree(checkup)
        self.history[-1] |= checkup.scores
        self.selector.offer(done, checkup, network)

    def _view_whole_target(self) -> Outputs:
        network, target = self.method.network, self.data.target
        with self.hardware.autocast():
            measure_statistics(network, target, spread_sample(len(target)))
            return sample_outputs(network, target, np.arange(len(target)))

    def _parts(self) -> dict[str, Any]:
        return {
            "method": self.method,
            "optimiser": self.stepper.optimiser,
            "selector": self.selector,
        }

    def _save(self, done: int) -> None:
        states = {name: part.state_dict() for name, part in self._parts().items()}
        self.checkpoint.save({"done": done, "history": self.history, **states})

    def _restore(self) -> int:
        state = self.checkpoint.load()
        if state is not None:
            for name, part in self._parts().items():
                part.load_state_dict(state[name])
            self.history = state["history"]
        self.method.train()
        return state["done"] if state else 0
