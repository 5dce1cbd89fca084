"""Everything that training may see. The target is `Inputs`, a type with no place for labels."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from medda.errors import InputError
from medda.label_space import LabelSpace, Problem
from medda.models.inputs import Inputs
from medda.models.network import Network
from medda.models.statistics import Statistics, measure_statistics, spread_sample
from medda.runs.card import Labelling, Site
from medda.training.hardware import Hardware


@dataclass(frozen=True)
class Labelled:
    inputs: Inputs
    labels: np.ndarray
    """One for each case, as the label space encodes them."""

    @cached_property
    def sample_labels(self) -> np.ndarray:
        return self.labels[self.inputs.pixels.case_of]

    @cached_property
    def fingerprint(self) -> str:
        content = self.inputs.pixels.fingerprint.encode() + self.labels.tobytes()
        return hashlib.sha256(content).hexdigest()


@dataclass(frozen=True)
class FewLabels(Labelled):
    """Target cases whose labels the user has handed over to `adapt`."""

    patients: np.ndarray
    """A number for each case."""


@dataclass(frozen=True)
class SourceData:
    train: Labelled
    own_samples: int
    """The first so many of `train` are the source's; the rest were given as labelled target."""
    validation: Labelled
    validation_units: int
    sites: np.ndarray | None = None
    """If they are kept apart, a number for each case of `train`. The target's is the last."""

    @cached_property
    def sample_sites(self) -> np.ndarray | None:
        return None if self.sites is None else self.sites[self.train.inputs.pixels.case_of]

    @property
    def site_count(self) -> int:
        """Of the source's own."""
        sites = self.sample_sites
        return 1 if sites is None else int(sites[: self.own_samples].max()) + 1

    def for_problem(self, problem: Problem) -> "SourceData":
        """The same cases, with -1 for a label that the problem lacks."""
        train, validation = (
            replace(one, labels=problem.labels_of(one.labels))
            for one in (self.train, self.validation)
        )
        return replace(self, train=train, validation=validation)


@dataclass(frozen=True)
class TrainingData:
    labels: LabelSpace
    target: Inputs
    """Empty where the source model is trained alone."""
    source: SourceData | None
    """None where only a finished model has travelled to the target's hospital."""
    synthetic: bool = False
    labelling: Labelling = field(default_factory=Labelling)
    pseudo_labels: np.ndarray | None = None
    """The baseline's class for each target sample, when batches are to be even over them."""
    prevalence: Sequence[float] | None = None
    """Each class's share at the target, if the user has stated it."""
    few_labels: FewLabels | None = None

    def __post_init__(self) -> None:
        keys = self.target.pixels.keys
        if len(set(keys)) == 1 and len(self.target) == len(keys):  # One sample, or copies of it.
            raise InputError(
                "The target is too small: one image says nothing about a site. Give more of the "
                "site's images, which need no labels. `medda predict` scores a single one."
            )

    def require_source(self) -> SourceData:
        if self.source is None:
            raise TypeError("This step needs source images.")
        return self.source

    def measure(self, network: Network, site: Site, hardware: Hardware) -> Statistics:
        """Give the network a site's statistics."""
        inputs, count = self.target, len(self.target)
        if site == "source":
            source = self.require_source()
            inputs, count = source.train.inputs, source.own_samples
        with hardware.autocast():
            return measure_statistics(network, inputs, spread_sample(count))
