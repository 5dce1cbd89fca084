"""What a method is. It gives losses or a fit; optimisers, devices and files are not its concern."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch.distributed
import torch.distributed.nn
import torch.nn.functional as F
from torch import Tensor, nn

from medda.models.network import Network, Outputs
from medda.models.statistics import Statistics
from medda.runs.card import HeadKind

Losses = dict[str, Tensor]


@dataclass(frozen=True)
class Needs:
    """What a method cannot work without. Checked before any training."""

    source: bool = True
    """False for a source-free method, which starts from a finished source model."""
    target: bool = True
    batch_norm: bool = False
    tokens: bool = False
    frozen_backbone: bool = False


@dataclass(frozen=True)
class Optimisation:
    """SGD with momentum 0.9, or Adam."""

    rate: float = 0.02
    decay: float | None = None
    """g in rate·(1 + g·step)^−0.75. None is a cosine from `rate` to zero."""
    weight_decay: float = 5e-4
    nesterov: bool = False
    adam: bool = False
    backbone_factor: float = 0.1


@dataclass(frozen=True)
class Published:
    """How the method's reference code differs from medda's defaults."""

    optimisation: Optimisation = Optimisation(rate=0.01, decay=3e-4)
    head: HeadKind | None = None
    options: Mapping[str, Any] = field(default_factory=dict)


class Setup(NamedTuple):
    network: Network
    steps: int
    target_samples: int
    options: Mapping[str, Any]


class Batch(NamedTuple):
    """One step's inputs: pixels or cached features, empty for a site that is not needed."""

    source: Tensor
    labels: Tensor
    target: Tensor
    target_samples: Tensor
    """Each target row's position in the target set."""
    step: Tensor
    """From 0. A tensor, so that a recorded CUDA graph sees it change."""

    def ramp(self, steps: int, steepness: float = 1.0) -> Tensor:
        """`medda.losses.ramp` of the progress through `steps`, computed on the device."""
        return torch.tanh(steepness * self.step / steps / 2)


class Strategy:
    """Anything in the registry. Class attributes named like `method:` keys are their defaults."""

    needs: ClassVar[Needs] = Needs()
    head: ClassVar[HeadKind] = "plain"
    optimisation: ClassVar[Optimisation] = Optimisation()
    published: ClassVar[Published] = Published()

    def configure(self, options: Mapping[str, Any]) -> None:
        for name, value in options.items():
            setattr(self, name, value)


class Method(Strategy, nn.Module):
    """Trained by gradient descent on the sum of its named losses."""

    repeatable_step: ClassVar[bool] = False
    """True if `forward` runs the same kernels at every step and never waits for the device."""

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.network = setup.network
        self.steps = setup.steps
        self.configure(setup.options)

    def forward(self, batch: Batch) -> Losses:
        # Separate passes give each site its own batch statistics, as it has when scored.
        source, target = self.embed(batch.source), self.embed(batch.target)
        batch = batch._replace(labels=gather(batch.labels))
        classification = F.cross_entropy(source.logits, batch.labels)
        return {"classification": classification, **self.align(source, target, batch)}

    def align(self, source: Outputs, target: Outputs, batch: Batch) -> Losses:
        """The weighted losses that are added to the source's cross-entropy."""
        raise NotImplementedError

    def before_step(self, step: int, view_target: Callable[[], Outputs]) -> None:
        """`view_target` scores the whole target in evaluation mode."""

    def after_step(self, step: int) -> None:
        """Called once the optimiser has changed the weights."""

    def embed(self, inputs: Tensor) -> Outputs:
        return Outputs(*map(gather, self.network.embed(inputs)))


class SourceFreeMethod(Method):
    """Goes on training a finished model, on target images alone."""

    needs = Needs(source=False)
    passes: int
    learning_rate: float

    @classmethod
    def optimisation_over(cls, steps: int) -> Optimisation:
        return cls.optimisation


class FixedFeatures(NamedTuple):
    source: np.ndarray
    labels: np.ndarray
    target: np.ndarray


class ClosedForm(Strategy):
    """Fitted to frozen features in one go, outside the training loop."""

    needs = Needs(frozen_backbone=True)
    head = "projection"

    def fit(self, network: Network, features: FixedFeatures) -> tuple[Statistics, Statistics]:
        """Set the network's classifier, and return the source's and the target's own state."""
        raise NotImplementedError


def gather(rows: Tensor) -> Tensor:
    """The rows of all processes, with gradients, so that a batch loss sees the whole batch."""
    if not torch.distributed.is_initialized():
        return rows
    return torch.cat(torch.distributed.nn.all_gather(rows))
