"""What a method is: options, and a way to fit a model. Most give only their losses."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, ClassVar

import torch.distributed
import torch.distributed.nn
from pydantic import Field
from torch import Tensor, nn

from medda.errors import InputError
from medda.label_space import LabelSpace
from medda.methods import METHODS
from medda.methods.needs import Needs as Needs
from medda.methods.options import with_options
from medda.models.encoder import Encoder
from medda.models.foundation import OpenClipBackbone
from medda.models.model import Model
from medda.models.network import Network, Outputs
from medda.models.statistics import batch_norms
from medda.recipe.schema import MethodSettings, Recipe, TrainSettings
from medda.runs.card import FROZEN, HeadKind, ModelCard
from medda.training.batches import Batch
from medda.training.data import TrainingData
from medda.training.linear_head import fit_to_labels
from medda.training.loop import Losses, Optimisation
from medda.training.trainer import Trainer

FROZEN_STEPS = 600
USUALLY_PUBLISHED = Optimisation(rate=0.01, decay=3e-4)

Weight = Annotated[float, Field(ge=0, description="The weight of the adaptation loss.")]
Ramp = Annotated[
    float,
    Field(
        gt=0,
        description="How steeply adaptation sets in: γ in 2 / (1 + exp(−γ · progress)) − 1.",
    ),
]
Confidence = Annotated[
    float,
    Field(gt=0, lt=1, description="The probability above which a target prediction is trusted."),
]
Interval = Annotated[
    int, Field(ge=1, description="Steps between the method's own checks or updates.")
]


@dataclass(frozen=True)
class Published:
    """How the method's reference code differs from medda's defaults."""

    optimisation: Optimisation = USUALLY_PUBLISHED
    head: HeadKind | None = None
    options: Mapping[str, Any] = field(default_factory=dict)


class Method(nn.Module):
    """Trained by gradient descent on the sum of its named losses, unless it overrides `fit`.

    Each class attribute that is a number, a flag or text is an option, which a recipe sets under
    `method:`. Its annotation, if it has one, says which values it takes.
    """

    needs: ClassVar[Needs] = Needs()
    head: ClassVar[HeadKind] = "plain"
    optimisation: ClassVar[Optimisation] = Optimisation()
    published: ClassVar[Published] = Published()
    strong_augmentation: ClassVar[bool] = False
    is_validated: ClassVar[bool] = True
    """False where only the last weights are of use, and are judged later."""
    serves_findings: ClassVar[bool] = False
    """Whether its losses hold for several findings, whose logits share no softmax."""

    network: Network
    """This and the next two are given by `set_up`."""
    label_space: LabelSpace
    steps: int

    def __init__(self, settings: MethodSettings) -> None:
        super().__init__()
        kind = type(self)
        fields = {name: (hint, getattr(kind, name)) for name, hint in kind.option_types().items()}
        self.settings = with_options(settings, fields, self.published.options, kind.__module__)
        vars(self).update(self.settings.options)

    def fit(self, trainer: Trainer, data: TrainingData) -> Model:
        """Make the model. Override this where a sum of losses cannot express the method."""
        trainer.require_like_prevalence()
        data = trainer.with_pseudo_labels(data)
        if matched := trainer.matches_classes(data):
            trainer.log.notes.append(
                f"{self.settings.name} matched the target's predicted classes to the source's mix."
            )
        network = trainer.new_network(data)
        trainer.train(self, network, data)
        return trainer.finish(network, data, matched=matched)

    def set_up(self, network: Network, data: TrainingData, steps: int) -> None:
        """Called before the first step. Extend it to add modules, such as a discriminator."""
        self.network, self.label_space, self.steps = network, data.labels, steps

    def forward(self, batch: Batch) -> Losses:
        # Separate passes give each site its own batch statistics, as it has when scored.
        source, target = self.embed(batch.source), self.embed(batch.target)
        batch = batch._replace(labels=gather(batch.labels))
        classification = self.label_space.loss(source.logits, batch.labels)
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

    @property
    def chosen_optimisation(self) -> Optimisation:
        return self.published.optimisation if self.settings.published else self.optimisation

    def schedule(self, settings: TrainSettings, data: TrainingData) -> tuple[int, Optimisation]:
        """How many steps to take, and how."""
        assert settings.steps and settings.learning_rate  # noqa: PT018
        return settings.steps, replace(self.chosen_optimisation, rate=settings.learning_rate)

    def complete(self, recipe: Recipe, source_samples: int) -> Recipe:
        """The recipe with every default written out."""
        train, size, freeze = recipe.train, recipe.batch_size, recipe.model.freeze
        steps = train.steps or _two_passes(source_samples, size)
        if freeze == "after_tuning":
            tuning = train.tuning_steps or train.steps or _two_passes(source_samples, 16, least=250)
            recipe = recipe.changed("train", tuning_steps=tuning)
        if freeze in FROZEN:
            steps = train.steps or FROZEN_STEPS
        rate, matches = train.learning_rate or self.chosen_optimisation.rate, train.match_classes
        if self.needs.target and matches is None:
            matches = self.matches_by_default(train)
        head = (self.published.head if self.settings.published else None) or self.head
        if freeze == "after_tuning" and len(self.needs.sites) < 2:
            head = "linear"
        return (
            recipe.model_copy(update={"method": self.settings})
            .changed("model", head=recipe.model.head or head)
            .changed(
                "train", steps=steps, batch_size=size, learning_rate=rate, match_classes=matches
            )
        )

    def matches_by_default(self, settings: TrainSettings) -> bool:
        """The default of `train.match_classes`: on, unless the raw method is asked for."""
        return settings.guard and not self.settings.published

    def check(self, recipe: Recipe, encoder: Encoder, processes: int = 1) -> None:
        """Refuse the recipe's other choices, if the method cannot work with them."""
        if problem := self._problem(recipe, encoder, processes):
            raise InputError(f"{self.settings.name} {problem}")

    def check_labels(self, labels: LabelSpace) -> None:
        if not (self.serves_findings or labels.exclusive):
            able = ", ".join(name for name in METHODS if METHODS.load(name).serves_findings)
            labels.require_exclusive(self.settings.name, f"These methods can: {able}.")

    def check_origin(self, card: ModelCard, recipe: Recipe, encoder: Encoder) -> None:
        """Refuse a finished model that the method cannot adapt without the source's images."""
        self.check(recipe, encoder)

    @classmethod
    def option_types(cls) -> dict[str, Any]:
        """By name, in the order of their declaration."""
        types: dict[str, Any] = {}
        reserved = {*dir(Method), *inspect.get_annotations(Method)}
        for owner in reversed(cls.__mro__):
            annotations = inspect.get_annotations(owner)
            for name, default in vars(owner).items():
                is_own = not (name.startswith("_") or name in reserved)
                if is_own and isinstance(default, float | int | str | None):
                    types[name] = annotations.get(name) or types.get(name) or _type_like(default)
        return types

    def _problem(self, recipe: Recipe, encoder: Encoder, processes: int) -> str | None:
        model = recipe.model
        if unmet := self.needs.unmet_by(
            recipe,
            has_tokens=encoder.has_tokens,
            has_batch_norm=bool(batch_norms(encoder)),
            reads_text=isinstance(encoder.backbone, OpenClipBackbone),
        ):
            return unmet
        if model.head and (model.head == "projection") != (self.head == "projection"):
            return f"cannot use the {model.head} head. Leave model.head out."
        if recipe.batch_size % processes or recipe.batch_size < 2 * processes:
            return (
                f"shares each batch among {processes} processes. "
                f"Set train.batch_size to a multiple of {processes}, at least {2 * processes}."
            )
        return None


class SourceOnly(Method):
    """The baseline. No target image passes through it, so not even its batch norm adapts."""

    needs = Needs(target=False)
    serves_findings = True
    _label_smoothing = 0.0

    def fit(self, trainer: Trainer, data: TrainingData) -> Model:
        network = trainer.new_network(data)
        if network.head.architecture.is_linear_on_frozen:
            data.measure(network, "source", trainer.hardware)
            fit_to_labels(network, data.require_source(), data.labels, trainer.recipe.train)
        else:
            trainer.train(self, network, data)
        return trainer.finish(network, data, default_site="source")

    def forward(self, batch: Batch) -> Losses:
        logits, labels = gather(self.network(batch.source)), gather(batch.labels)
        return {"classification": self.label_space.loss(logits, labels, self._label_smoothing)}


def gather(rows: Tensor) -> Tensor:
    """The rows of all processes, with gradients, so that a batch loss sees the whole batch."""
    if not torch.distributed.is_initialized():
        return rows
    return torch.cat(torch.distributed.nn.all_gather(rows))


def _two_passes(samples: int, batch_size: int, least: int = 200) -> int:
    return min(max(least, round(2 * samples // batch_size, -1)), 2000)


def _type_like(default: object) -> Any:
    """`weight = 1` takes 0.5 as well."""
    if default is None:
        return int | float | None
    return int | float if type(default) is int else type(default)
