"""A predictions table from any model, with no run folder around it."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from medda.errors import InputError, some_of
from medda.recipe.report import ReportSettings
from medda.reporting.evaluation import Evaluation, Output, Role
from medda.reporting.inputs.classes import conventional_positive, distinct, named_class, spelling
from medda.reporting.inputs.predictions import Columns, ModelTable, PredictionTable, join

DEFAULT_THRESHOLD = 0.5


def read_bare_table(
    path: Path,
    baseline: Path | None,
    columns: Columns,
    positive_class: str | None,
    threshold: float | None,
    settings: ReportSettings,
) -> Evaluation:
    table = PredictionTable(path, columns)
    classes = _classes(table, positive_class)
    if len(classes) > 2 and (positive_class is not None or threshold is not None):
        raise InputError(
            f"{path} has {len(classes)} classes, and --positive and --threshold need two. "
            "Leave them out."
        )
    if threshold is not None and not math.isfinite(threshold):
        raise InputError(f"--threshold must be a finite number, not {threshold}.")
    choice = _positive(table, classes, positive_class) if len(classes) == 2 else _Choice(None)
    positive, notes, warnings = choice.positive, list(choice.notes), list(choice.warnings)

    tables: dict[Role, PredictionTable] = {"model": table}
    if baseline is not None:
        tables = {"baseline": PredictionTable(baseline, columns), **tables}
    models, rules = {}, {}
    for role, each in tables.items():
        title = role.capitalize()
        output, rules[title] = _decide(title, each, classes, positive, threshold)
        models[role] = ModelTable(each, output)
        if threshold is None and output.threshold and (abs(output.scores - 0.5) > 0.5).any():
            warnings.append(
                f"{title}: the scores are not probabilities, so the default threshold of 0.5 may "
                "mean nothing. Give --threshold, or read only the ranking metrics."
            )
    cohort, unscored = join(models, classes, positive, table.unit)
    if table.unit == "case":
        notes.append(
            "No column names the patients, so the cases are taken as independent. If a patient "
            "has several, the intervals are too narrow: give --patient-column."
        )
    rule = rules["Model"]
    if rules.get("Baseline", rule) != rule:
        rule += f"; the baseline's {rules['Baseline']}"
    operating_point = f"Decisions {rule}. No threshold was tuned on these cases by medda."
    return Evaluation(
        cohort,
        settings,
        operating_point,
        table.is_synthetic,
        None,
        unscored,
        (*notes,),
        (*warnings,),
    )


def _classes(table: PredictionTable, positive_class: str | None) -> list[str]:
    scored = list(table.probability_columns)
    if len(scored) > 1:
        return scored
    if not scored and table.column("score") is None:
        raise InputError(
            f"{table.path} has neither a 'score' column nor 'prob_<class>' columns, only: "
            f"{some_of(list(table.frame.columns))}. Name the scores with --score-column."
        )
    classes = distinct(table.labels)
    if len(classes) < 2:  # The labels alone do not name both classes.
        others = [table.column("prediction"), pd.Series([*scored, positive_class or ""])]
        classes = distinct(pd.concat([table.labels, *others]))
    if len(classes) != 2:
        remedy = "Give each class a prob_<class> column" if classes[2:] else "Add the other's cases"
        raise InputError(
            f"{table.path} has one column of scores, which needs two classes, and its labels "
            f"name {len(classes)}: {some_of(classes)}. {remedy}."
        )
    return classes


class _Choice(NamedTuple):
    """The positive class, and what the reader must be told about how it was found."""

    positive: int | None
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def _positive(table: PredictionTable, classes: list[str], named: str | None) -> _Choice:
    scored = list(table.probability_columns)
    if named is not None:
        return _Choice(named_class(named, classes))
    if len(scored) == 1:
        spellings = [spelling(name) for name in classes]
        if spelling(scored[0]) in spellings:
            return _Choice(spellings.index(spelling(scored[0])))
        raise InputError(
            f"{table.path} has scores for '{scored[0]}', and its labels are {some_of(classes)}. "
            "Rename the column, or name it with --score-column."
        )
    if (positive := conventional_positive(classes)) is not None:
        note = (
            f"'{classes[positive]}' is taken as the positive class from the classes' names; "
            "--positive chooses otherwise."
        )
        return _Choice(positive, notes=(note,))
    if not scored:
        raise InputError(
            f"{table.path} does not say whether a high score means '{classes[0]}' or "
            f"'{classes[1]}'. Name that class with --positive."
        )
    warning = (
        f"'{classes[1]}' is taken as the positive class only because its column comes last. "
        "Name the positive class with --positive."
    )
    return _Choice(1, warnings=(warning,))


def _decide(
    title: str,
    table: PredictionTable,
    classes: list[str],
    positive: int | None,
    threshold: float | None,
) -> tuple[Output, str]:
    """The model's output, and the end of a sentence that begins "Decisions"."""
    scores = table.scores(classes, positive)
    if threshold is None and (given := table.predictions(classes)) is not None:
        return Output(title, scores, given, None), "are those of the table's prediction column"
    if positive is None:
        return Output(title, scores, scores.argmax(axis=1), None), "go to the highest score"
    cut, origin = (
        (DEFAULT_THRESHOLD, "the default") if threshold is None else (threshold, "as given")
    )
    predictions = np.where(scores[:, positive] >= cut, positive, 1 - positive)
    return Output(
        title, scores, predictions, cut
    ), f"are positive at a score of {cut:g} or more ({origin})"
