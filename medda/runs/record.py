"""`run.json`: what ran, on what, and how its results may be read."""

from typing import Literal

from medda.runs.versioned import Versioned
from medda.settings import Settings

Unit = Literal["patient", "lesion", "image"]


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
