"""The work that every loop does."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

BATCH = 16


@dataclass(frozen=True)
class Workload:
    images: Path
    """Class folders of full-resolution X-rays. Both sites repeat them."""
    backbone: str
    method: str
    device: str
    steps: int
    """In one timed turn."""
    image_size: int = 224
    frozen: bool = False


Turn = Callable[[], object]
"""Takes the workload's number of steps."""
Loop = Callable[[Workload], Turn]


def repeat(take_step: Callable[[], object], work: Workload) -> Turn:
    return lambda: [take_step() for _ in range(work.steps)]
