"""A predictions table from any model, with no run folder around it."""

import math
from pathlib import Path

import numpy as np
import pandas as pd

from medda.class_names import positive_class_by_name
from medda.errors import InputError, some_of
from medda.label_space import LabelSpace
from medda.names import fold
from medda.recipe.report import ReportSettings
from medda.reporting.evaluation import Evaluation, Output, Role
from medda.reporting.inputs.classes import distinct
from medda.reporting.inputs.predictions import ModelTable, PredictionTable, join
from medda.tables.columns import Columns

DEFAULT_THRESHOLD = 0.5
ROUNDING = 1e-6


def read_bare_table(
    path: Path,
    baseline: Path | None,
    columns: Columns,
    positive_class: str | None,
    threshold: float | None,
    settings: ReportSettings,
) -> Evaluation:
    table = PredictionTable(path, columns)
    tables: dict[Role, PredictionTable] = {"model": table}
    if baseline is not None:
        tables = {"baseline": PredictionTable(baseline, columns), **tables}
        _let_one_table_use_usual_names(list(tables.values()))
    classes = _classes(table, positive_class)
    if len(classes) > 2 and (positive_class is not None or threshold is not None):
        raise InputError(
            f"{path} has {len(classes)} classes, and --positive and --threshold need two. "
            "Leave them out."
        )
    if threshold is not None and not math.isfinite(threshold):
        raise InputError(f"--threshold must be a finite number, not {threshold}.")
    positive, notes = _positive(table, classes, positive_class)

    models, rules = {}, {}
    for role, each in tables.items():
        title = role.capitalize()
        output, rules[title] = _decide(title, each, classes, positive, threshold)
        models[role] = ModelTable(each, output)
        if threshold is None and output.threshold:
            _require_probabilities(each, output.scores)
    cohort, unscored = join(models, classes, positive, table.unit)
    notes += table.units.notes
    if table.unit == "case":
        notes.append(
            "No column names the patients, so the cases are taken as independent. If a patient "
            "has several, the intervals are too narrow: give --column patient=NAME."
        )
    rule = rules["Model"]
    if rules.get("Baseline", rule) != rule:
        rule += f"; the baseline's {rules['Baseline']}"
    operating_point = f"Decisions {rule}. No threshold was tuned on these cases by medda."
    return Evaluation(
        cohort, settings, operating_point, table.is_synthetic, None, unscored, (*notes,)
    )


def _let_one_table_use_usual_names(tables: list[PredictionTable]) -> None:
    """The two may come from different programs. A name that neither has is still refused."""
    for role, name in list(tables[0].asked.items()):
        if len(lacking := [table for table in tables if not table.spelt_like(name)]) == 1:
            del lacking[0].asked[role]


def _require_probabilities(table: PredictionTable, scores: np.ndarray) -> None:
    """On logits or on percentages, a threshold of 0.5 would give meaningless figures."""
    is_outside = (abs(scores - 0.5) > 0.5 + ROUNDING).any(axis=1)
    if len(rows := table.frame.index[is_outside & (table.known(table.labels) != "")]):
        raise InputError(
            f"{table.path}, row {rows[0]}: the score is not between 0 and 1, so the default "
            "threshold of 0.5 does not apply. Give the lowest positive score with --threshold: "
            "0 for logits, for example, or 50 for percentages."
        )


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
    if len(classes) < 2:  # The labels alone do not name both classes.
        others = [table.column("prediction"), pd.Series([*scored, positive_class or ""])]
        classes = distinct(pd.concat([table.labels, *others]))
    if len(classes) != 2:
        remedy = "Give each class a prob_<class> column" if classes[2:] else "Add the other's cases"
        if classes[2:]:
            keys = labels[labels != ""].map(fold)
            row = keys.map(keys.value_counts()).idxmin()
            remedy += f", or correct the rarest label, in row {row}"
        raise InputError(
            f"{table.path} has one column of scores, which needs two classes, and its labels "
            f"name {len(classes)}: {some_of(classes)}. {remedy}."
        )
    return classes


def _positive(
    table: PredictionTable, classes: list[str], named: str | None
) -> tuple[int | None, list[str]]:
    """The positive class, and what the reader must be told about how it was found."""
    if len(classes) != 2:
        return None, []
    is_by_name = named is None and positive_class_by_name(classes) is not None
    if named is None and len(scored := list(table.probability_columns)) == 1:
        if fold(scored[0]) not in map(fold, classes):
            raise InputError(
                f"{table.path} has scores for '{scored[0]}', and its labels are "
                f"{some_of(classes)}. Rename the column, or name it with --column score=NAME."
            )
        named = None if is_by_name else scored[0]
    positive = LabelSpace.of(classes, named, "--positive").positive_class
    note = (
        f"'{positive}' is taken as the positive class from the classes' names; --positive "
        "chooses otherwise."
    )
    return classes.index(str(positive)), [note] if is_by_name else []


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
