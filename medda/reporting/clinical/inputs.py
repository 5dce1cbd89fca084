"""From a run folder, or from any model's predictions table, to the `Evaluation` of a report."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

from medda.errors import InputError
from medda.findings import Findings
from medda.recipe.report import ReportSettings
from medda.reporting.clinical.cohort import Cohort, Output, Role
from medda.reporting.clinical.evaluation import Evaluation, Provenance, goals_of_finding
from medda.reporting.clinical.finding_tables import ANY, FindingsTable, view_of_cells
from medda.reporting.clinical.findings import FindingsEvaluation
from medda.reporting.clinical.prediction_table import PredictionTable
from medda.reporting.clinical.scores import Opened, Place, Scores, score_source
from medda.runs.card import ModelCard
from medda.runs.record import RunRecord
from medda.runs.run import Run
from medda.tables import read_table
from medda.tables.columns import Columns
from medda.yaml_reading import read_yaml

OWN_THRESHOLDS = "Each finding is called at a threshold of its own, which these cases did not set."

_Tables = dict[Role, PredictionTable | FindingsTable]

_RULES = {
    "youden": "maximise Youden's index",
    "sensitivity": "reach a sensitivity of {wanted:g}",
    "specificity": "reach a specificity of {wanted:g}",
}


def read_run(
    root: Path, baseline: Path | None = None, labels: Path | None = None, finding: str | None = None
) -> Evaluation | FindingsEvaluation:
    """A folder written by `train`, `adapt` or `evaluate`. Of several findings, all or one.

    `baseline` is a predictions table for a folder that has no baseline of its own.
    `labels` is a table, such as a filled worklist, whose labels replace the run's.
    """
    run = _RunFolder(Run(root), baseline, labels)
    space = run.provenance.card.labels
    if isinstance(space, Findings):
        return _one_or_all(run.evaluation, space, finding)
    if finding:
        raise InputError(f"--finding is for several findings, and {root} has classes.")
    return run.evaluation(None)


def read_bare_table(
    path: Path,
    baseline: Path | None,
    columns: Columns,
    positive_class: str | None,
    threshold: float | None,
    labels: Place = None,
    decision: Place = None,
    finding: str | None = None,
) -> Evaluation | FindingsEvaluation:
    """A predictions table from any model, with no run folder around it; or a filled worklist."""
    source = score_source(path, columns, positive_class, threshold, labels, decision, finding)
    other = None if baseline is None else PredictionTable(baseline, columns)
    opened = Opened.of(source, beside=other)
    if opened.is_a_runs_own:
        return read_run(opened.source.path, baseline, opened.source.labels, finding)
    if other is not None and opened.source.labels:
        other.take_labels(opened.source.labels)
    if opened.findings is None:
        return _of_scores(Scores.of(opened, needs_labels=True), other)
    space = opened.findings.findings
    theirs = other and FindingsTable.of(other, space)

    def evaluation(name: str) -> Evaluation:
        model = Scores.of(opened.for_finding(name), needs_labels=True)
        return _of_scores(model, theirs.view(name)[0] if theirs else None)

    return _one_or_all(evaluation, space, finding)


def _one_or_all(
    evaluation: Callable[[str], Evaluation], findings: Findings, wanted: str | None
) -> Evaluation | FindingsEvaluation:
    if wanted:
        name = findings.named(wanted, "--finding").name
        one = evaluation(name)
        return one.with_settings(goals_of_finding(one.settings, name))
    whole, each = evaluation(ANY), {name: evaluation(name) for name in findings.classes}
    if len({one.operating_point for one in each.values()}) > 1:
        whole = replace(whole, operating_point=OWN_THRESHOLDS)
    return FindingsEvaluation(whole, each)


def _of_scores(model: Scores, other: PredictionTable | None) -> Evaluation:
    table, (output, rule) = model.table, model.decided
    models: dict[Role, tuple[PredictionTable, Output]] = {"model": (table, output)}
    if other is not None:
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


class _RunFolder:
    """Its files are read once, however many findings are evaluated."""

    def __init__(self, folder: Run, baseline: Path | None, labels: Path | None) -> None:
        if not (folder.record.is_file() and folder.predictions.is_file()):
            raise InputError(
                f"{folder.folder} is not a finished run: it needs {folder.record.name} and "
                f"{folder.predictions.name}. Give a run folder or a predictions table."
            )
        if baseline is not None and folder.baseline.predictions.exists():
            raise InputError(f"{folder.folder} has a baseline of its own. Leave out --baseline.")
        record, card = RunRecord.read(folder.record), ModelCard.read(folder.card)
        recipe, self.settings = _read_recipe(folder.recipe)
        cases = read_table(
            folder.cases, ("path", "patient", "label", "domain", "split", "excluded")
        )
        self.provenance = Provenance(record, card, recipe, cases, _read_history(folder.history))
        has_baseline = folder.baseline.card.exists()
        self.baseline = ModelCard.read(folder.baseline.card) if has_baseline else None

        paths = _existing(baseline=folder.baseline.predictions, adabn=folder.adabn_predictions)
        if baseline is not None:
            paths["baseline"] = baseline
        self.tables = self._read(paths | {"model": folder.predictions}, labels)
        at_source = _existing(
            baseline=folder.baseline.source_predictions, model=folder.source_predictions
        )
        self.source_tables = self._read(at_source, None) if "model" in at_source else {}

    def evaluation(self, finding: str | None) -> Evaluation:
        run, baseline = self.provenance, self.baseline
        record, space = run.record, run.card.labels
        if finding and isinstance(space, Findings):
            cells, space = view_of_cells(space, finding, space.encode(run.cases["label"]))
            run = replace(run, cases=run.cases.assign(label=cells))
            if finding != ANY:
                run = replace(run, card=run.card.of_finding(finding))
                baseline = baseline and baseline.of_finding(finding)
        own, theirs = run.card.decision.threshold, baseline.decision.threshold if baseline else None
        titles = {"baseline": "Baseline", "adabn": "AdaBN", "model": _title(run)}

        def cohort(tables: _Tables, unit: str) -> Cohort:
            models = {}
            for role, whole in tables.items():
                table = whole.view(str(finding))[0] if isinstance(whole, FindingsTable) else whole
                if (predictions := table.predictions(space)) is None:
                    raise InputError(
                        f"{table.path} has no 'prediction' column. Use a table that medda wrote."
                    )
                threshold = own if role == "model" else theirs
                models[role] = (
                    table,
                    Output(titles[role], table.scores(space), predictions, threshold),
                )
            return Cohort.join(models, space, unit)

        evaluated, source = cohort(self.tables, record.unit), None
        if self.source_tables:
            source = cohort(self.source_tables, record.source_unit or record.unit).labelled()
        operating_point = _operating_point(run)
        if theirs not in (None, own):
            operating_point += f" The baseline's own is {theirs:.4g}."
        synthetic = record.synthetic or run.card.synthetic
        return Evaluation(
            evaluated, self.settings, operating_point, synthetic, record.notes, run, source
        )

    def _read(self, paths: dict[Role, Path], labels: Path | None) -> _Tables:
        tables: _Tables = {}
        for role, path in paths.items():
            table = PredictionTable(path)
            if labels:
                table.take_labels(labels)
            tables[role] = FindingsTable.of(table, self.provenance.card.labels) or table
        return tables


def _existing(**paths: Path) -> dict[Any, Path]:
    return {role: path for role, path in paths.items() if path.exists()}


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
    if run.card.findings:
        return OWN_THRESHOLDS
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
