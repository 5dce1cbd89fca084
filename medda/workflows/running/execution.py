"""One run: its baseline, its adapted model, and the folder that holds both."""

import logging
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from medda.methods import BASELINE
from medda.recipe.loading import load_recipe, recipe_text
from medda.recipe.schema import Recipe
from medda.runs.folder import RunFolder
from medda.runs.record import RunRecord
from medda.training.fitting import Fitted
from medda.training.loop import Observer
from medda.training.making import make_model
from medda.training.plan import Plan
from medda.workflows.running.claim import claim, require_same
from medda.workflows.running.provenance import Timings
from medda.workflows.running.task import Task
from medda.workflows.running.writer import write_inputs, write_results

log = logging.getLogger(__name__)


def execute(
    task: Task,
    recipe: Recipe,
    folder: RunFolder,
    *,
    conclude: Callable[[Fitted], None],
    original: Fitted | None = None,
    observer: Observer | None = None,
) -> None:
    """Make the run, or the rest of it. `conclude` writes what else it needs to count as finished.

    `original` is a finished model that stands in for the baseline.
    """
    plan, timings, hardware = task.plan(recipe), Timings(), task.bench.hardware
    identity = _identity(plan.recipe, task.fingerprints)
    if hardware.agree(folder.is_finished):
        if hardware.is_main:
            before = load_recipe(folder.recipe), RunRecord.read(folder.record).fingerprints
            require_same(folder.root, _identity(*before), identity)
        log.info("%s is already finished.", folder.root)
        return
    with claim(folder, identity) if hardware.is_main else nullcontext():
        if hardware.is_main:
            write_inputs(folder, task, plan.recipe)
        with timings.of("baseline"):
            baseline = original or _baseline(task, plan, folder)
        with timings.of("adaptation"):
            start = baseline.model if baseline else None
            result = make_model(task.bench, plan, start, folder.checkpoints / "model", observer)
        if plan.recipe.method.name == BASELINE:
            task.baselines[recipe_text(plan.recipe)] = result
        if hardware.is_main:
            write_results(folder, task, result, baseline, timings)
            conclude(result)


def _baseline(task: Task, plan: Plan, folder: RunFolder) -> Fitted | None:
    is_needed = plan.recipe.train.baseline or plan.needs_baseline
    if plan.recipe.method.name == BASELINE or not is_needed:
        return None
    fair = task.plan(plan.baseline_recipe())
    key = recipe_text(fair.recipe)
    if key not in task.baselines:
        task.baselines[key] = make_model(task.bench, fair, None, folder.checkpoints / "baseline")
    return task.baselines[key]


def _identity(recipe: Recipe, fingerprints: dict[str, str]) -> dict[str, Any]:
    """What must not change for a run to go on. It may move to other hardware."""
    settings = recipe.model_dump(mode="json", exclude={"train": {"device"}})
    return {**settings, "images": fingerprints}
