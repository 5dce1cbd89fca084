"""A folder written by `train`, `adapt` or `evaluate`."""

from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

from medda.errors import InputError
from medda.recipe.report import ReportSettings
from medda.reporting.evaluation import Cohort, Evaluation, Output, Role, Run
from medda.reporting.inputs.predictions import ModelTable, PredictionTable, join
from medda.runs.card import ModelCard
from medda.runs.folder import RunFolder
from medda.runs.record import RunRecord
from medda.tables import read_table
from medda.yaml_reading import read_yaml

_RULES = {
    "youden": "maximise Youden's index",
    "sensitivity": "reach a sensitivity of {wanted:g}",
    "specificity": "reach a specificity of {wanted:g}",
}


def read_run(root: Path, baseline: Path | None = None) -> Evaluation:
    """`baseline` is a predictions table for a folder that has no baseline of its own."""
    folder = RunFolder(root)
    if not (folder.record.is_file() and folder.predictions.is_file()):
        raise InputError(
            f"{root} is not a finished run: it needs {folder.record.name} and "
            f"{folder.predictions.name}. Give a run folder or a predictions table."
        )
    if baseline is not None and folder.baseline.predictions.exists():
        raise InputError(f"{root} has a baseline of its own. Leave out --baseline.")
    record, card = RunRecord.read(folder.record), ModelCard.read(folder.card)
    recipe, settings = _read_recipe(folder.recipe)
    reader = _CohortReader(folder, record, card)
    others = _existing(baseline=folder.baseline.predictions, adabn=folder.adabn_predictions)
    if baseline is not None:
        others["baseline"] = baseline
    cohort, unscored = reader.read({**others, "model": folder.predictions}, record.unit)
    source = None
    if folder.source_predictions.exists():
        paths = _existing(
            baseline=folder.baseline.source_predictions, model=folder.source_predictions
        )
        source = reader.read(paths, record.source_unit or record.unit)[0].labelled()
    cases = read_table(folder.cases, ("path", "patient", "label", "domain", "split", "excluded"))
    run = Run(record, card, recipe, cases, _read_history(folder.history), source or None)
    operating_point = _operating_point(run)
    if (own := reader.thresholds.get("baseline")) not in (None, card.decision.threshold):
        operating_point += f" The baseline's own is {own:.4g}."
    synthetic = record.synthetic or card.synthetic
    return Evaluation(cohort, settings, operating_point, synthetic, run, unscored, record.notes)


def _existing(**paths: Path) -> dict[Any, Path]:
    return {role: path for role, path in paths.items() if path.exists()}


class _CohortReader:
    def __init__(self, folder: RunFolder, record: RunRecord, card: ModelCard) -> None:
        self.classes = card.classes
        name = card.decision.positive_class
        self.positive = None if name is None else card.classes.index(name)
        self.titles = {"baseline": "Baseline", "adabn": "AdaBN", "model": _title(record, card)}
        self.thresholds = {"model": card.decision.threshold}
        if folder.baseline.card.exists():
            self.thresholds["baseline"] = ModelCard.read(folder.baseline.card).decision.threshold

    def read(self, paths: dict[Role, Path], unit: str) -> tuple[Cohort, dict[str, int]]:
        models = {role: self._read_model(role, path) for role, path in paths.items()}
        return join(models, self.classes, self.positive, unit)

    def _read_model(self, role: Role, path: Path) -> ModelTable:
        table = PredictionTable(path)
        if (predictions := table.predictions(self.classes)) is None:
            raise InputError(f"{path} has no 'prediction' column. Use a table that medda wrote.")
        scores = table.scores(self.classes, self.positive)
        threshold = self.thresholds.get("baseline" if role == "adabn" else role)
        return ModelTable(table, Output(self.titles[role], scores, predictions, threshold))


def _title(record: RunRecord, card: ModelCard) -> str:
    if record.command == "evaluate":
        return "Model"
    if record.method == "source_only":
        return "Source-only"
    return f"{'Adapted' if card.sites[-1] == 'target' else 'Not adapted'} ({record.method})"


def _read_recipe(path: Path) -> tuple[dict[str, Any], ReportSettings]:
    """The recipe as it was written, with every value as text, and its report settings."""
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


def _operating_point(run: Run) -> str:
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
