"""One run: its baseline, its adapted model, and the folder that holds both."""

import hashlib
import logging
import shutil
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from medda.files import sha256_of
from medda.methods import BASELINE
from medda.recipe.loading import recipe_text
from medda.recipe.schema import Recipe
from medda.runs.folder import RunFolder
from medda.training.fitting import Fitted
from medda.training.loop import Observer
from medda.training.making import make_model
from medda.training.plan import Plan, make_plan
from medda.workflows.running.claim import claim
from medda.workflows.running.identity import Identity
from medda.workflows.running.provenance import Timings
from medda.workflows.running.staleness import require_same_labels
from medda.workflows.running.task import Task
from medda.workflows.running.writer import write_inputs, write_results

BASELINE_STAGE, MODEL_STAGE = "baseline", "model"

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
    timings, hardware = Timings(), task.bench.hardware
    if started := hardware.agree(Identity.of_run(folder) if hardware.is_main else None):
        recipe = started.with_its_defaults(recipe)
    plan = task.plan(recipe)
    identity = Identity(plan.recipe, task.fingerprints | _starting_point(recipe, original))
    if started:
        identity = replace(identity, format_version=started.format_version)
    if hardware.agree(folder.is_finished):
        if hardware.is_main:
            _require_same_run(folder, identity)
            require_same_labels(folder, task)
        log.info("%s is already finished.", folder.root)
        return
    with claim(folder) if hardware.is_main else nullcontext():
        if hardware.is_main:
            _begin(folder, identity)
            write_inputs(folder, task, plan.recipe)
        with timings.of("baseline"):
            baseline = original or _baseline(task, plan, folder)
        with timings.of("adaptation"):
            start = baseline.model if baseline else None
            result = make_model(task.bench, plan, start, folder.checkpoints / MODEL_STAGE, observer)
        if plan.recipe.method.name == BASELINE:
            task.baselines[recipe_text(plan.recipe)] = result
        if hardware.is_main:
            write_results(folder, task, result, baseline, timings, identity)
            conclude(result)


def _baseline(task: Task, plan: Plan, folder: RunFolder) -> Fitted | None:
    is_needed = plan.recipe.train.baseline or plan.needs_baseline
    if plan.recipe.method.name == BASELINE or not is_needed:
        return None
    fair = task.plan(plan.baseline_recipe())
    key = recipe_text(fair.recipe)
    if key not in task.baselines:
        task.baselines[key] = make_model(
            task.bench, fair, None, folder.checkpoints / BASELINE_STAGE
        )
    return task.baselines[key]


def _starting_point(recipe: Recipe, original: Fitted | None) -> dict[str, str]:
    """A fingerprint of the user's own weights, which can change under the same name."""
    if original:
        card, network = original.model.card, original.model.network
        digest = hashlib.sha256(repr((card.classes, card.calibration, card.decision)).encode())
        for weight in network.parameters():
            digest.update(weight.detach().cpu().numpy().tobytes())
        return {"weights": digest.hexdigest()}
    if recipe.model.weights in ("pretrained", "random"):
        return {}
    return {"weights": sha256_of(Path(recipe.model.weights))}


def _require_same_run(folder: RunFolder, identity: Identity) -> None:
    if started := Identity.of_run(folder):
        # Planned again, so that a key which is newer than the run is filled in on both sides.
        recipe = make_plan(started.with_its_defaults(started.recipe), 0, 0).recipe
        replace(started, recipe=recipe).require_same(identity, folder.root)


def _begin(folder: RunFolder, identity: Identity) -> None:
    _require_same_run(folder, identity)
    if not folder.identity.exists():
        for stage in (BASELINE_STAGE, MODEL_STAGE):  # Nothing says whose checkpoints these are.
            shutil.rmtree(folder.checkpoints / stage, ignore_errors=True)
        identity.write(folder.identity)
