"""Filling in what a recipe leaves to defaults, and refusing what cannot work."""

import math
from dataclasses import dataclass, replace
from typing import Any

from medda.errors import InputError
from medda.methods import BASELINE, METHODS
from medda.methods.auto import Auto
from medda.methods.base import ClosedForm, Method, Optimisation, SourceFreeMethod, Strategy
from medda.models.encoder import Encoder
from medda.models.statistics import batch_norms
from medda.recipe.schema import MethodSettings, Recipe
from medda.runs.card import Architecture, HeadKind

HEAD_WIDTHS: dict[HeadKind, int] = {"plain": 256, "normalised": 256, "wide": 1024}


@dataclass(frozen=True)
class Plan:
    """How one model is made."""

    recipe: Recipe
    """With every default written out."""
    strategy: type[Strategy]
    head: HeadKind
    steps: int
    batch_size: int
    optimisation: Optimisation

    def architecture(self, encoder_width: int) -> Architecture:
        model = self.recipe.model
        width = HEAD_WIDTHS.get(self.head) or self.recipe.method.dimensions or encoder_width
        return Architecture(
            backbone=model.backbone, freeze=model.freeze, head=self.head, width=width
        )

    @property
    def needs_baseline(self) -> bool:
        """Whether the method itself uses the source-only model, wanted for comparison or not."""
        starts_from_it = self.strategy is Auto or not self.strategy.needs.source
        return starts_from_it or self.minds_prevalence

    @property
    def minds_prevalence(self) -> bool:
        """Whether the target may have another mix of classes than the source."""
        return self.strategy.needs.target and bool(self.recipe.train.match_classes)

    @property
    def matches_classes(self) -> bool:
        """Whether the target's batches and statistics are remixed to the source's classes."""
        on_both = issubclass(self.strategy, Method | Auto) and self.strategy.needs.source
        return self.minds_prevalence and on_both and self.recipe.train.balance_classes

    def candidate(self, name: str) -> "Plan":
        """One of `auto`'s methods, going on from the baseline with batches of its own."""
        changes = {"method": MethodSettings(name=name), "seed": self.recipe.seed + 1}
        plan = make_plan(self.recipe.model_copy(update=changes), 0, 0)
        is_cheap = self.recipe.model.freeze == "all"
        return plan if is_cheap else replace(plan, steps=math.ceil(plan.steps / 2))

    def baseline_recipe(self) -> Recipe:
        """The same in everything but the method, and what belongs to that method alone."""
        published = self.recipe.method.published
        method = MethodSettings(name=BASELINE, published=published)
        recipe = self.recipe.model_copy(update={"method": method})
        recipe = recipe.changed("train", match_classes=None)
        if published:
            recipe = recipe.changed("train", learning_rate=None)
        return recipe.changed("model", head=None) if self.head == "projection" else recipe


def make_plan(recipe: Recipe, source_samples: int, target_samples: int) -> Plan:
    strategy = METHODS.load(recipe.method.name)
    published = strategy.published if recipe.method.published else None
    frozen = recipe.model.freeze == "all"
    options = method_defaults(strategy) | dict(published.options if published else {})
    options |= recipe.method.options
    head = recipe.model.head or (published and published.head) or strategy.head
    optimisation = (published or strategy).optimisation
    if issubclass(strategy, SourceFreeMethod):
        optimisation = (published or Strategy).optimisation  # The source model's.
    optimisation = replace(optimisation, rate=recipe.train.learning_rate or optimisation.rate)
    size = _batch_size(recipe)
    steps = recipe.train.steps or (600 if frozen else _two_passes(source_samples, size))
    recipe = (
        recipe.changed("method", **options)
        .changed("model", head=head)
        .changed("train", steps=steps, batch_size=size, learning_rate=optimisation.rate)
    )
    if strategy.needs.target and recipe.train.match_classes is None:
        is_raw = recipe.method.published or not recipe.train.guard
        matches = recipe.train.balance_classes if strategy is Auto else not is_raw
        recipe = recipe.changed("train", match_classes=matches)
    if issubclass(strategy, SourceFreeMethod):
        steps = options["passes"] * math.ceil(target_samples / size)
        optimisation = replace(strategy.optimisation_over(steps), rate=options["learning_rate"])
    return Plan(recipe, strategy, head, steps, size, optimisation)


def method_defaults(strategy: type[Strategy]) -> dict[str, Any]:
    keys = MethodSettings.model_fields.keys() - {"name", "published"}
    return {key: getattr(strategy, key) for key in sorted(keys) if hasattr(strategy, key)}


def check_recipe(recipe: Recipe, encoder: Encoder, processes: int) -> None:
    """Refuse a method that cannot work with the recipe's other choices, with the reason."""
    if problem := _problem(recipe, encoder, processes):
        raise InputError(f"{recipe.method.name} {problem}")


def _problem(recipe: Recipe, encoder: Encoder, processes: int) -> str | None:
    strategy, model = METHODS.load(recipe.method.name), recipe.model
    needs, accepted = strategy.needs, method_defaults(strategy)
    if foreign := sorted(recipe.method.options.keys() - accepted):
        return f"has no option method.{foreign[0]}. Its options: {', '.join(accepted) or 'none'}."
    if needs.frozen_backbone and not encoder.frozen:
        return "works on fixed features. Add --set model.freeze=all."
    if needs.tokens and (encoder.frozen or not encoder.has_tokens):
        return (
            "perturbs a vision transformer's tokens. Set model.backbone to a timm ViT, such as "
            "vit_small_patch16_224.augreg_in21k_ft_in1k, and model.freeze to none or early."
        )
    normalises = encoder.frozen or batch_norms(encoder) or model.head in ("normalised", "wide")
    if needs.batch_norm and not normalises:
        return f"adapts batch norm, and {model.backbone} has none. Use shot, or another backbone."
    if model.head and (model.head == "projection") != issubclass(strategy, ClosedForm):
        return f"cannot use the {model.head} head. Leave model.head out."
    if (recipe.method.dimensions or 0) > encoder.width:
        return f"cannot keep more than the backbone's {encoder.width} method.dimensions."
    if encoder.frozen and recipe.train.corruptions:
        return "cannot use train.corruptions on cached features. Set model.freeze to none or early."
    size = _batch_size(recipe)
    if issubclass(strategy, Method | Auto) and (size % processes or size < 2 * processes):
        return (
            f"shares each batch among {processes} processes. "
            f"Set train.batch_size to a multiple of {processes}, at least {2 * processes}."
        )
    return None


def _batch_size(recipe: Recipe) -> int:
    return recipe.train.batch_size or (64 if recipe.model.freeze == "all" else 16)


def _two_passes(samples: int, batch_size: int) -> int:
    return min(max(200, round(2 * samples // batch_size, -1)), 2000)
