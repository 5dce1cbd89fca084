"""The work that every contender does, and how it is timed."""

import resource
import statistics
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing import set_start_method
from pathlib import Path

import torch

BATCH = 16
WARM_UP_STEPS = {"cpu": 2, "cuda": 5}


@dataclass(frozen=True)
class Workload:
    images: Path
    """Class folders of full-resolution X-rays. Both sites repeat them."""
    backbone: str
    method: str
    device: str
    steps: int
    """Per timed round."""
    image_size: int = 224
    frozen: bool = False
    rounds: int = 3


def median_step_seconds(
    take_step: Callable[[], object], work: Workload, warm_up: bool = True
) -> float:
    """The median over rounds, each timed until the device has finished it."""
    wait = torch.cuda.synchronize if work.device == "cuda" else lambda: None
    for _ in range(WARM_UP_STEPS[work.device] if warm_up else 0):
        take_step()
    rounds = []
    for _ in range(work.rounds):
        wait()
        started = time.perf_counter()
        for _ in range(work.steps):
            take_step()
        wait()
        rounds.append((time.perf_counter() - started) / work.steps)
    return statistics.median(rounds)


Contender = Callable[[Workload], float]


def measure(contender: Contender, work: Workload) -> tuple[float, float]:
    """Seconds per step and peak gigabytes, in a process of its own."""
    set_start_method("fork", force=True)  # For loader workers, as in a plain script.
    warnings.simplefilter("ignore")
    seconds = contender(work)
    if work.device == "cuda":
        return seconds, torch.cuda.max_memory_allocated() / 1e9
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
