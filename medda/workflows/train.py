"""`medda train`: a source model, its adaptation to the target, and the comparison of the two."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from medda.data.paths import require_found
from medda.devices import device_kind
from medda.errors import InputError
from medda.imaging.settings import PipelineSettings
from medda.methods import BASELINE, baseline_recipe
from medda.methods.options import check_method, check_needs
from medda.models.backbone_names import require_known_backbone
from medda.names import NamedColumns
from medda.recipe.loading import Overrides, load_recipe, with_overrides
from medda.recipe.schema import ModelSettings, Recipe
from medda.runs.card import CARD_FILE, ModelCard, holds_model
from medda.runs.record import Timings
from medda.runs.run import Run
from medda.workflows.objects import takes_objects

if TYPE_CHECKING:
    from medda.models.model import Model
    from medda.training.loop import Observer
    from medda.workflows.experiment import Experiment

Place = str | Path | None

SYNTHETIC_NOTICE = (
    "SYNTHETIC: no data was given, so this runs on a generated %s phantom. "
    "The results have no clinical meaning."
)

log = logging.getLogger(__name__)


@takes_objects(images=["data", "source", "target", "test"])
def train(
    recipe: Place = None,
    *,
    data: Place = None,
    source: Place = None,
    target: Place = None,
    test: Place = None,
    columns: NamedColumns = None,
    overrides: Overrides = (),
    out: Place = None,
    resume: bool = False,
) -> Run:
    """Train and adapt by a recipe: a YAML file, the name of a shipped one, or the defaults.

    With no target, it trains the source model alone. With no images at all, it runs on the
    SYNTHETIC phantom.
    """
    settings = recipe_with_data(recipe, overrides, data, source, target, test, columns)
    device_kind(settings.train.device)
    if settings.data.has_paths:
        settings.data.require_present()
        if not settings.data.has_target:
            settings = _without_adaptation(settings)
    check_needs(settings.method.name, settings)
    name = "default" if recipe is None else Path(recipe).stem
    with resumable(Run.to_write(out, name, resume)) as run:
        return run_recipe(settings, run)


def run_recipe(
    recipe: Recipe,
    run: Run,
    experiment: "Experiment | None" = None,
    *,
    conclude: "Callable[[Model], None] | None" = None,
    observer: "Observer | None" = None,
) -> Run:
    """Make the run, or the rest of it: study, fit, predict, write.

    Runs on the same study can share its `experiment`. `conclude` takes the report's place.
    """
    from medda.data.cohort import Cohort

    timings = Timings()
    if experiment is None:  # Mistakes in the data's layout and labels need no torch to be refused.
        with timings.of("listing"):
            cohort = Cohort(recipe.data)

    from medda.workflows.experiment import MODEL_STAGE, Experiment  # Loads torch.
    from medda.workflows.report import write_run_report
    from medda.workflows.resuming import Identity

    if experiment is None:
        started = Identity.of_run(run)  # Its format may have had another default backbone.
        meant = started.with_its_defaults(recipe) if started else recipe
        experiment = Experiment.prepare(meant, cohort)
    hardware = experiment.hardware
    run = hardware.broadcast(run)
    log.info("Run folder: %s. Hardware: %s.", run.folder, hardware.describe())
    identity = experiment.identify(recipe, run)
    if hardware.broadcast(run.is_finished):
        log.info("%s is already finished.", run.folder)
        wants_report = hardware.is_main and not conclude
        return replace(run, report=write_run_report(run.folder)) if wants_report else run

    with experiment.writing(run, identity):
        with timings.of("baseline"):
            baseline = experiment.baseline(identity.recipe, run)
        with timings.of("adaptation" if baseline else "training"):
            checkpoints = run.checkpoints / MODEL_STAGE
            fitted = experiment.fit(identity.recipe, checkpoints, baseline, observer)
        with timings.of("scoring"):
            predictions = experiment.predict(run, fitted.model, baseline)
        if not hardware.is_main:
            return run
        experiment.write(run, identity, fitted, baseline, predictions, timings)
        if conclude:
            conclude(fitted.model)
            return run
        return replace(run, report=write_run_report(run.folder))


def recipe_with_data(
    recipe: Place,
    overrides: Overrides,
    data: Place,
    source: Place,
    target: Place,
    test: Place,
    columns: NamedColumns = None,
) -> Recipe:
    """The recipe with the command line applied. Quick: nothing heavy is imported."""
    loaded = (
        with_overrides(Recipe(), overrides) if recipe is None else load_recipe(recipe, overrides)
    )
    check_method(loaded.method)
    given = {"--data": data, "--source": source, "--target": target, "--test": test}
    for option, path in given.items():
        require_found(option, path)
    images = loaded.data.with_paths(data, source, target, test)
    if columns:
        from medda.tables.columns import parse_columns  # Loads pandas.

        images = images.with_columns(parse_columns(columns))
    loaded = _with_starting_model(loaded.model_copy(update={"data": images}))
    if not loaded.data.has_paths:
        log.info(SYNTHETIC_NOTICE, loaded.data.phantom)
    return loaded


@contextmanager
def resumable(run: Run) -> Iterator[Run]:
    try:
        yield run
    except KeyboardInterrupt:
        if run.checkpoints.exists():
            log.warning("Stopped. Repeat the command with --resume to go on in %s.", run.folder)
        raise


def _with_starting_model(recipe: Recipe) -> Recipe:
    """An imported model under `model.weights` decides the backbone and the preprocessing."""
    stated = recipe.model
    is_own = stated.weights not in ("pretrained", "random")
    if is_own and not os.path.exists(stated.weights):  # noqa: PTH110 - Path's raises on a long name
        raise InputError(
            f"model.weights: {stated.weights} does not exist. Give 'pretrained', 'random', a "
            "safetensors file or a model's folder."
        )
    if not (is_own and (folder := holds_model(stated.weights))):
        if recipe.preprocessing.own:
            raise InputError(
                "preprocessing.own belongs to an imported model, and model.weights is none. "
                "Give that model's folder, or remove the key."
            )
        require_known_backbone(stated.backbone)
        return recipe
    card = ModelCard.read(folder / CARD_FILE)
    if card.architecture.imported is None:
        raise InputError(
            f"model.weights: {stated.weights} was trained by medda, and only an imported model "
            "can be trained further. Use `medda adapt`, or train again from its recipe."
        )
    own = {"backbone": card.architecture.backbone, "image_size": card.preprocessing.image_size}
    log.info("Starting from the imported %s, with its own size and preprocessing.", own["backbone"])
    pipeline = card.preprocessing.model_dump(exclude={"image_size"})
    if card.preprocessing.modality == "neutral":  # It was not stated, and picks the augmentation.
        pipeline["modality"] = recipe.preprocessing.modality
    model = ModelSettings(**stated.model_dump(exclude_unset=True) | own)
    return recipe.model_copy(update={"model": model, "preprocessing": PipelineSettings(**pipeline)})


def _without_adaptation(recipe: Recipe) -> Recipe:
    if recipe.train.selection not in ("last", "source_validation"):
        raise InputError(
            f"train.selection={recipe.train.selection} needs a target. Give --target, or select "
            "by source_validation."
        )
    if recipe.method.name == BASELINE:
        return recipe
    log.info("No target is given, so this trains the source model alone.")
    return baseline_recipe(recipe)
