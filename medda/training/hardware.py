"""Devices, processes and precision."""

import os
import platform
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta
from typing import TypeVar

import numpy as np
import torch
from lightning_fabric import Fabric
from lightning_fabric.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from lightning_fabric.strategies import DDPStrategy

from medda.devices import choose_device, is_cuda
from medda.recipe.schema import TrainSettings

T = TypeVar("T")

LONGEST_WAIT = timedelta(hours=6)  # One machine may have its cache still to fill.


class Hardware:
    """One device, or under `torchrun` this process's share of several."""

    def __init__(self, settings: TrainSettings) -> None:
        self.fabric = _launch(choose_device(settings.device).type)
        self.device = self.fabric.device
        self.is_main = self.fabric.is_global_zero
        wanted = settings.precision
        self.bf16 = _has_fast_bf16(self.device) if wanted == "auto" else wanted == "bf16"

    def autocast(self) -> AbstractContextManager[None]:
        # Not Fabric's, which also rounds a module's inputs: cached features and the step count.
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16)

    def broadcast(self, value: T) -> T:
        """The main process's value, in every process."""
        return self.fabric.broadcast(value)

    def share_weights(self, layers: torch.nn.Module) -> None:
        """Give them the main process's."""
        state = {name: value.cpu() for name, value in layers.state_dict().items()}
        layers.load_state_dict(self.broadcast(state))

    def in_shares(
        self, work: Callable[[np.ndarray], np.ndarray], samples: np.ndarray
    ) -> np.ndarray:
        """Each process works out the rows of some samples, and gets all of them."""
        fabric, processes = self.fabric, self.fabric.world_size
        own = work(np.array_split(samples, processes)[fabric.global_rank])
        return np.concatenate([fabric.broadcast(own, rank) for rank in range(processes)])

    def seed(self, *keys: int) -> None:
        """Make torch's draws, such as dropout, depend on the keys alone."""
        state = int(np.random.SeedSequence(keys).generate_state(1)[0])
        torch.default_generator.manual_seed(state)
        if self.device.type != "cpu":
            torch.get_device_module(self.device).manual_seed(state)

    @contextmanager
    def own_randomness(self, *keys: int) -> Iterator[None]:
        """Seed torch inside the block, and leave the caller's generators as they were."""
        with torch.random.fork_rng([self.device] if is_cuda(self.device) else []):
            self.seed(*keys)
            yield

    def describe(self) -> str:
        if is_cuda(self.device):
            name = torch.cuda.get_device_name(self.device)
        else:
            name = f"{platform.machine()} {self.device.type}, {torch.get_num_threads()} threads"
        count = f"{self.fabric.world_size} × " if self.fabric.world_size > 1 else ""
        return f"{count}{name}, {'bf16' if self.bf16 else 'float32'}"


def _launch(accelerator: str) -> Fabric:
    # Naming the environment keeps Fabric from mistaking a one-task Slurm job for a cluster.
    processes = int(os.environ["WORLD_SIZE"]) if TorchElasticEnvironment.detect() else 1
    if processes == 1:
        return Fabric(accelerator=accelerator, devices=1, plugins=[LightningEnvironment()])
    local = int(os.environ["LOCAL_WORLD_SIZE"])
    fabric = Fabric(
        accelerator=accelerator,
        strategy=DDPStrategy(timeout=LONGEST_WAIT),
        devices=local,
        num_nodes=processes // local,
        plugins=[TorchElasticEnvironment()],
    )
    with torch.backends.flags(fp32_precision="none"):  # Fabric reads a flag that raises otherwise.
        fabric.launch()
    return fabric


def _has_fast_bf16(device: torch.device) -> bool:
    if is_cuda(device):
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
