"""`run.json`: what ran, on what, and how its results may be read."""

import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, Literal, Self

from medda.runs.versioned import Versioned
from medda.settings import Settings

Unit = Literal["patient", "lesion", "image"]

PACKAGES = (
    "medda", "torch", "torchvision", "timm", "monai", "pydicom", "nibabel", "pillow",
    "numpy", "scipy", "scikit-learn",
)  # fmt: skip


class Candidate(Settings):
    name: str
    scores: dict[str, float] = {}
    dropped: str | None = None
    """Why it was not used."""


class Choice(Settings):
    """What `method: auto` did."""

    candidates: tuple[Candidate, ...]
    chosen: str
    reason: str


class RunRecord(Versioned):
    command: Literal["train", "adapt", "evaluate"]
    created: str
    """ISO 8601, in UTC."""
    method: str
    synthetic: bool
    """The images or the model come from the generated phantom."""
    transductive: bool
    """The scored images were also seen, without their labels, during adaptation."""
    simulated_shift: bool
    """A scanner profile altered the images, so the result is a stress test."""
    unit: Unit
    """What the `patient` column of the evaluated cases identifies."""
    source_unit: Unit | None = None
    packages: dict[str, str]
    hardware: str
    fingerprints: dict[str, str]
    """A digest of each image set's content."""
    timings: dict[str, float]
    """Seconds by stage."""
    notes: tuple[str, ...] = ()
    """What a reader should know, free of identifiers and file names."""
    choice: Choice | None = None
    started_in_format: int | None = None
    """A resumed run keeps the defaults of the format that it was started in."""

    @classmethod
    def of_now(cls, **facts: Any) -> Self:
        """With the time and the software filled in."""
        from importlib.metadata import distributions

        installed = {name: one.version for name in PACKAGES for one in distributions(name=name)}
        return cls(
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            packages={"python": platform.python_version(), **installed},
            **facts,
        )


class Timings(dict[str, float]):
    """Seconds by stage."""

    @contextmanager
    def of(self, stage: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        self[stage] = round(self.get(stage, 0) + time.monotonic() - started, 2)
