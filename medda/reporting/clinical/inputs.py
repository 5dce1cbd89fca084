"""From a run folder, or from any model's predictions table, to the `Evaluation` of a report."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import ValidationError

from medda.class_names import positive_class_by_name
from medda.errors import InputError, some_of
from medda.label_space import LabelSpace
from medda.names import fold
from medda.recipe.report import ReportSettings
from medda.reporting.clinical.cohort import Cohort, Output, PredictionTable, Role
from medda.reporting.clinical.evaluation import Evaluation, Provenance
from medda.reporting.clinical.subgroups import distinct
from medda.runs.card import ModelCard
from medda.runs.record import RunRecord
from medda.runs.run import Run
from medda.tables import read_table
from medda.tables.columns import Columns
from medda.yaml_reading import read_yaml

DEFAULT_THRESHOLD = 0.5
ROUNDING = 1e-6
_RULES = {
    "youden": "maximise Youden's index",
    "sensitivity": "reach a sensitivity of {wanted:g}",
    "specificity": "reach a specificity of {wanted:g}",
}


def read_run(root: Path, baseline: Path | None = None) -> Evaluation:
    """A folder written by `train`, `adapt` or `evaluate`.

    `baseline` is a predictions table for a folder that has no baseline of its own.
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
    cohort, source = _run_cohort(run, paths, record.unit, baselines_threshold), None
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
) -> Evaluation:
    """A predictions table from any model, with no run folder around it."""
    table = PredictionTable(path, columns)
    tables: dict[Role, PredictionTable] = {"model": table}
    if baseline is not None:
        tables = {"baseline": PredictionTable(baseline, columns), **tables}
        _let_one_table_use_usual_names(list(tables.values()))
    classes = _classes(table, positive_class)
    if (positive_class, threshold) != (None, None) and not LabelSpace.takes_one_score(classes):
        raise InputError(
            f"{path} has {len(classes)} classes, and --positive and --threshold need two. "
            "Leave them out."
        )
    if threshold is not None and not math.isfinite(threshold):
        raise InputError(f"--threshold must be a finite number, not {threshold}.")
    label_space, notes = _label_space(table, classes, positive_class)

    models, rules = {}, {}
    for role, each in tables.items():
        output, rules[role] = _decide(role.capitalize(), each, label_space, threshold)
        models[role] = each, output
    cohort = Cohort.join(models, label_space, table.unit)
    notes += table.units.notes
    if table.unit == "case":
        notes.append(
            "No column names the patients, so the cases are taken as independent. If a patient "
            "has several, the intervals are too narrow: give --column patient=NAME."
        )
    rule = rules["model"]
    if rules.get("baseline", rule) != rule:
        rule += f"; the baseline's {rules['baseline']}"
    operating_point = f"Decisions {rule}. No threshold was tuned on these cases by medda."
    return Evaluation(cohort, ReportSettings(), operating_point, table.is_synthetic, tuple(notes))


def _existing(**paths: Path) -> dict[Any, Path]:
    return {role: path for role, path in paths.items() if path.exists()}


def _run_cohort(
    run: Provenance, paths: dict[Role, Path], unit: str, baselines_threshold: float | None
) -> Cohort:
    label_space, models = run.card.labels, {}
    titles = {"baseline": "Baseline", "adabn": "AdaBN", "model": _title(run)}
    for role, path in paths.items():
        table = PredictionTable(path)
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
    if decision.threshold is None:
        return (
            "Each case goes to the class whose probability is highest after division by its "
            "prevalence in the source's validation data."
        )
    when = " before adaptation" if run.inherits_from_source and run.is_adapted else ""
    return (
        f"A case is called '{decision.positive_class}' at a probability of "
        f"{decision.threshold:.4g} or more. That threshold was chosen{when} to "
        f"{_RULES[decision.rule].format(wanted=decision.wanted)} on the source's validation data. "
        "These cases played no part in the choice."
    )


def _let_one_table_use_usual_names(tables: list[PredictionTable]) -> None:
    """The two may come from different programs. A name that neither has is still refused."""
    for role, name in list(tables[0].asked.items()):
        if len(lacking := [table for table in tables if not table.spelt_like(name)]) == 1:
            del lacking[0].asked[role]


def _classes(table: PredictionTable, positive_class: str | None) -> list[str]:
    scored = list(table.probability_columns)
    if len(scored) > 1:
        return scored
    if not scored and table.column("score") is None:
        raise InputError(
            f"{table.path} has neither a 'score' column nor 'prob_<class>' columns, only: "
            f"{some_of(list(table.frame.columns))}. Name the scores with --column score=NAME."
        )
    labels = table.known(table.labels)
    classes = distinct(labels)
    if not classes[1:]:  # The labels alone do not name both classes.
        others = [table.column("prediction"), pd.Series([*scored, positive_class or ""])]
        classes = distinct(pd.concat([table.labels, *others]))
    if not LabelSpace.takes_one_score(classes):
        remedy = "Add the other's cases"
        if classes[1:]:
            keys = labels[labels != ""].map(fold)
            row = keys.map(keys.value_counts()).idxmin()
            remedy = (
                f"Give each class a prob_<class> column, or correct the rarest label, in row {row}"
            )
        raise InputError(
            f"{table.path} has one column of scores, which needs two classes, and its labels "
            f"name {len(classes)}: {some_of(classes)}. {remedy}."
        )
    return classes


def _label_space(
    table: PredictionTable, classes: list[str], named: str | None
) -> tuple[LabelSpace, list[str]]:
    """With what the reader must be told about how the positive class was found."""
    if named is None and len(scored := list(table.probability_columns)) == 1:
        if fold(scored[0]) not in map(fold, classes):
            raise InputError(
                f"{table.path} has scores for '{scored[0]}', and its labels are "
                f"{some_of(classes)}. Rename the column, or name it with --column score=NAME."
            )
        named = None if positive_class_by_name(classes) else scored[0]
    label_space = LabelSpace.of(classes, named, "--positive")
    notes = [
        f"'{classes[finding]}' is taken as the positive class from the classes' names; "
        "--positive chooses otherwise."
        for finding in label_space.thresholded
    ]
    return label_space, notes if named is None else []


def _decide(
    title: str, table: PredictionTable, label_space: LabelSpace, threshold: float | None
) -> tuple[Output, str]:
    """The model's output, and the end of a sentence that begins "Decisions"."""
    scores, origin = table.scores(label_space), "as given"
    if threshold is None:
        if (given := table.predictions(label_space)) is not None:
            return Output(title, scores, given, None), "are those of the table's prediction column"
        if not label_space.thresholded:
            return Output(title, scores, scores.argmax(axis=1), None), "go to the highest score"
        _require_probabilities(table, scores)
        threshold, origin = DEFAULT_THRESHOLD, "the default"
    output = Output(title, scores, label_space.decide_at(scores, threshold), threshold)
    return output, f"are positive at a score of {threshold:g} or more ({origin})"


def _require_probabilities(table: PredictionTable, scores: np.ndarray) -> None:
    """On logits or on percentages, a threshold of 0.5 would give meaningless figures."""
    is_outside = (abs(scores - 0.5) > 0.5 + ROUNDING).any(axis=1)
    if len(rows := table.frame.index[is_outside & (table.known(table.labels) != "")]):
        raise InputError(
            f"{table.path}, row {rows[0]}: the score is not between 0 and 1, so the default "
            "threshold of 0.5 does not apply. Give the lowest positive score with --threshold: "
            "0 for logits, for example, or 50 for percentages."
        )
