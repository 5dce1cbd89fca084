"""Everything that training may see. The target is `Inputs`, a type with no place for labels."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from medda.errors import InputError
from medda.models.inputs import Inputs


@dataclass(frozen=True)
class Labelled:
    inputs: Inputs
    labels: np.ndarray
    """One class index per case."""

    @cached_property
    def sample_labels(self) -> np.ndarray:
        return self.labels[self.inputs.pixels.case_of]

    @cached_property
    def fingerprint(self) -> str:
        content = self.inputs.pixels.fingerprint.encode() + self.labels.tobytes()
        return hashlib.sha256(content).hexdigest()


@dataclass(frozen=True)
class SourceData:
    train: Labelled
    own_samples: int
    """The first so many of `train` are the source's; the rest were given as labelled target."""
    validation: Labelled
    validation_units: int


@dataclass(frozen=True)
class TrainingData:
    classes: tuple[str, ...]
    positive_class: str | None
    target: Inputs
    source: SourceData | None
    """None where only a finished model has travelled to the target's hospital."""
    target_guesses: np.ndarray | None = None
    """The baseline's class for each target sample, when batches are to be even over them."""

    def __post_init__(self) -> None:
        keys = self.target.pixels.keys
        if len(set(keys)) == 1 and len(self.target) == len(keys):  # One image, or copies of it.
            raise InputError(
                "The target is too small: one image says nothing about a site. Give more of the "
                "site's images, which need no labels. `medda predict` scores a single one."
            )

    def require_source(self) -> SourceData:
        if self.source is None:
            raise TypeError("This step needs source images.")
        return self.source
