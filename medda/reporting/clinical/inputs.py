"""From a run folder, or from any model's predictions table, to the `Evaluation` of a report."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

from medda.errors import InputError
from medda.recipe.report import ReportSettings
from medda.reporting.clinical.cohort import Cohort, Output, Role
from medda.reporting.clinical.evaluation import Evaluation, Provenance
from medda.reporting.clinical.prediction_table import PredictionTable
from medda.reporting.clinical.scores import Place, Scores, score_source
from medda.runs.card import ModelCard
from medda.runs.record import RunRecord
from medda.runs.run import Run
from medda.tables import read_table
from medda.tables.columns import Columns
from medda.yaml_reading import read_yaml

_RULES = {
    "youden": "maximise Youden's index",
    "sensitivity": "reach a sensitivity of {wanted:g}",
    "specificity": "reach a specificity of {wanted:g}",
}


def read_run(root: Path, baseline: Path | None = None, labels: Path | None = None) -> Evaluation:
    """A folder written by `train`, `adapt` or `evaluate`.

    `baseline` is a predictions table for a folder that has no baseline of its own.
    `labels` is a table, such as a filled worklist, whose labels replace the run's.
    """
    folder = Run(root)
    if not (folder.record.is_file() and folder.predictions.is_file()):
        raise InputError(
            f"{root} is not a finished run: it needs {folder.record.name} and "
            f"{folder.predictions.name}. Give a run folder or a predictions table."
        )
    if baseline is not None and folder.baseline.predictions.exists():
        raise InputError(f"{root} has a baseline of its own. Leave out --baseline.")
    record, card = RunRecord.read(folder.record), ModelCard.read(folder.card)
    recipe, settings = _read_recipe(folder.recipe)
    cases = read_table(folder.cases, ("path", "patient", "label", "domain", "split", "excluded"))
    run = Provenance(record, card, recipe, cases, _read_history(folder.history))
    baselines_threshold = None
    if folder.baseline.card.exists():
        baselines_threshold = ModelCard.read(folder.baseline.card).decision.threshold

    paths = _existing(baseline=folder.baseline.predictions, adabn=folder.adabn_predictions)
    if baseline is not None:
        paths["baseline"] = baseline
    paths["model"] = folder.predictions
    cohort, source = _run_cohort(run, paths, record.unit, baselines_threshold, labels), None
    if folder.source_predictions.exists():
        paths = _existing(
            baseline=folder.baseline.source_predictions, model=folder.source_predictions
        )
        unit = record.source_unit or record.unit
        source = _run_cohort(run, paths, unit, baselines_threshold).labelled()
    operating_point = _operating_point(run)
    if baselines_threshold not in (None, card.decision.threshold):
        operating_point += f" The baseline's own is {baselines_threshold:.4g}."
    synthetic = record.synthetic or card.synthetic
    return Evaluation(cohort, settings, operating_point, synthetic, record.notes, run, source)


def read_bare_table(
    path: Path,
    baseline: Path | None,
    columns: Columns,
    positive_class: str | None,
    threshold: float | None,
    labels: Place = None,
    decision: Place = None,
) -> Evaluation:
    """A predictions table from any model, with no run folder around it; or a filled worklist."""
    source = score_source(path, columns, positive_class, threshold, labels, decision)
    other = None if baseline is None else PredictionTable(baseline, columns)
    model = Scores.read(source, beside=other)
    if model.is_a_runs_own:
        return read_run(model.source.path, baseline, model.source.labels)
    table, (output, rule) = model.table, model.decided
    models: dict[Role, tuple[PredictionTable, Output]] = {"model": (table, output)}
    if other is not None:
        if model.source.labels:
            other.take_labels(model.source.labels)
        theirs, their_rule = replace(model.uncalibrated, table=other).decided
        models = {"baseline": (other, replace(theirs, title="Baseline")), **models}
        rule += "" if their_rule == rule else f"; the baseline's {their_rule}"
    cohort, notes = Cohort.join(models, model.label_space, table.unit, model.spent()), model.notes
    if table.unit == "case":
        notes += (
            "No column names the patients, so the cases are taken as independent. If a patient "
            "has several, the intervals are too narrow: give --column patient=NAME.",
        )
    origin = "No threshold was tuned on these cases by medda."
    if model.site_decision:
        origin = model.site_decision.origin
    operating_point = f"Decisions {rule}. {origin}"
    return Evaluation(cohort, ReportSettings(), operating_point, table.is_synthetic, notes)


def _existing(**paths: Path) -> dict[Any, Path]:
    return {role: path for role, path in paths.items() if path.exists()}


def _run_cohort(
    run: Provenance,
    paths: dict[Role, Path],
    unit: str,
    baselines_threshold: float | None,
    labels: Path | None = None,
) -> Cohort:
    label_space, models = run.card.labels, {}
    titles = {"baseline": "Baseline", "adabn": "AdaBN", "model": _title(run)}
    for role, path in paths.items():
        table = PredictionTable(path)
        if labels:
            table.take_labels(labels)
        if (predictions := table.predictions(label_space)) is None:
            raise InputError(f"{path} has no 'prediction' column. Use a table that medda wrote.")
        threshold = run.card.decision.threshold if role == "model" else baselines_threshold
        output = Output(titles[role], table.scores(label_space), predictions, threshold)
        models[role] = table, output
    return Cohort.join(models, label_space, unit)


def _title(run: Provenance) -> str:
    if run.record.command == "evaluate":
        return "Model"
    if run.record.method == "source_only":
        return "Source-only"
    return f"{'Adapted' if run.is_adapted else 'Not adapted'} ({run.record.method})"


def _read_recipe(path: Path) -> tuple[dict[str, Any], ReportSettings]:
    if not path.exists():
        return {}, ReportSettings()
    try:
        recipe = read_yaml(path)
        return recipe, ReportSettings.model_validate(recipe.get("report") or {})
    except (InputError, ValidationError, AttributeError) as error:
        raise InputError(f"{path} is damaged. Restore it from a copy. ({error})") from error


def _read_history(path: Path) -> pd.DataFrame | None:
    if not path.exists():
        return None
    numbers = read_table(path, ("step",)).apply(pd.to_numeric, errors="coerce")
    return numbers.dropna(axis="columns", how="all")


def _operating_point(run: Provenance) -> str:
    decision = run.card.decision
    if decision.threshold is None and decision.rule == "given":
        return "Each case goes to the class whose probability is highest."
    if decision.threshold is None:
        where = "at this site" if decision.origin else "in the source's validation data"
        return (
            "Each case goes to the class whose probability is highest after division by its "
            f"prevalence {where}."
        )
    when = " before adaptation" if run.inherits_from_source and run.is_adapted else ""
    is_steady = decision.rule == "youden" and run.card.architecture.freeze == "after_tuning"
    data = "training and validation data" if is_steady else "validation data"
    origin = decision.origin or (
        f"That threshold was chosen{when} to "
        f"{_RULES[decision.rule].format(wanted=decision.wanted)} on the source's {data}. "
        "These cases played no part in the choice."
    )
    return (
        f"A case is called '{decision.positive_class}' at a probability of "
        f"{decision.threshold:.4g} or more. {origin}"
    )
