"""Scoring a run's models and writing its folder."""

import pandas as pd

from medda.files import write_text
from medda.metrics.summary import summarise
from medda.models.model import Model
from medda.recipe.loading import recipe_text
from medda.recipe.schema import Recipe
from medda.runs.folder import ModelOutputs, RunFolder
from medda.runs.record import RunRecord
from medda.runs.seen import SEEN_FILE
from medda.tables import write_csv
from medda.training.fitting import Fitted
from medda.workflows.running.identity import Identity
from medda.workflows.running.predictions import SYNTHETIC, marked
from medda.workflows.running.provenance import Timings, now, package_versions
from medda.workflows.running.task import Task


def write_inputs(folder: RunFolder, task: Task, recipe: Recipe) -> None:
    synthetic = task.bench.synthetic
    write_text(folder.recipe, (f"# {SYNTHETIC}\n" if synthetic else "") + recipe_text(recipe))
    write_csv(marked(task.cases, synthetic), folder.cases)


def write_results(
    folder: RunFolder,
    task: Task,
    result: Fitted,
    baseline: Fitted | None,
    timings: Timings,
    identity: Identity,
) -> None:
    with timings.of("scoring"):
        if baseline:
            _write_model(folder.baseline, task, baseline)
            if "source" not in (card := result.model.card).sites:  # It is scored at no source.
                result.model.card = card.model_copy(update={"source": baseline.model.card.source})
        _write_model(folder, task, result)
        unadapted = baseline or (result if result.model.site == "source" else None)
        if unadapted and result.model.card.method != "adabn":
            _write_adabn(folder, task, unadapted.model)
    RunRecord(
        command="train" if task.source_test else "adapt",
        created=now(),
        method=result.method,
        synthetic=task.bench.synthetic,
        transductive=task.transductive,
        simulated_shift=task.simulated_shift,
        unit=task.evaluated.cases.cases.unit,
        source_unit=task.source_unit,
        packages=package_versions(),
        hardware=task.bench.hardware.describe(),
        fingerprints=identity.images,
        timings=task.timings | timings,
        notes=(*task.notes, *(baseline.notes if baseline else ()), *result.notes),
        choice=result.choice,
        started_in_format=identity.format_version,
    ).write(folder.record)


def _write_model(place: ModelOutputs, task: Task, fitted: Fitted) -> None:
    model, synthetic = fitted.model, task.bench.synthetic
    if task.source_test and "source" in model.card.sites:
        with model.at_site("source"), model.at_source_prevalence():
            table = task.source_test.predictions(model, synthetic)
        write_csv(table, place.source_predictions)
        _note_source_results(model, table)
    write_csv(task.evaluated.predictions(model, synthetic), place.predictions)
    if fitted.history:
        write_csv(marked(pd.DataFrame(fitted.history), synthetic), place.history)
    model.save(place.model)
    task.seen.write(place.model / SEEN_FILE)


def _write_adabn(folder: RunFolder, task: Task, baseline: Model) -> None:
    if baseline.site == "source" and baseline.statistics.get("target"):
        with baseline.at_site("target"):
            table = task.evaluated.predictions(baseline, task.bench.synthetic)
        write_csv(table, folder.adabn_predictions)


def _note_source_results(model: Model, table: pd.DataFrame) -> None:
    """Store them in the card, so that `evaluate` can give the drop at any later site."""
    card = model.card
    index = {name: position for position, name in enumerate(card.classes)}
    estimates = summarise(
        table["label"].map(index),
        table[[f"prob_{name}" for name in card.classes]],
        table["prediction"].map(index),
        table["patient"],
        index.get(card.decision.positive_class or ""),
        resamples=200,
    )
    values = {name: estimate.value for name, estimate in estimates.items()}
    source = card.source.model_copy(update={"test_metrics": values})
    model.card = card.model_copy(update={"source": source})
