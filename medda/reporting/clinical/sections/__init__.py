"""The sections of the clinical report, each with its figures, and here what they share."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from medda.metrics.summary import HEADLINE
from medda.recipe.report import ReportSettings
from medda.reporting import wording
from medda.reporting.clinical.cohort import Role
from medda.reporting.clinical.evaluation import Estimates, Evaluation
from medda.reporting.document import Cell, Table
from medda.reporting.style import BLUE, GREEN, VERMILION


class Look(NamedTuple):
    colour: str
    line: Any
    marker: str


LOOKS: dict[Role, Look] = {
    "baseline": Look(VERMILION, (0, (4, 1.5)), "s"),
    "adabn": Look(GREEN, (0, (1, 1)), "^"),
    "model": Look(BLUE, "-", "o"),
}
"""Each model keeps its look in every figure."""


def side_by_side(
    name: str,
    caption: str,
    evaluation: Evaluation,
    metrics: Sequence[str] = HEADLINE,
    estimates: Mapping[Role, Estimates] | None = None,
) -> Table:
    """A row for each metric that there is, and a column for each model.

    The estimates are those of the evaluated cases, unless others are given.
    """
    columns = estimates or {role: evaluation.metrics(role) for role in evaluation.assessments}
    metrics = [one for one in metrics if all(one in column for column in columns.values())]
    rows: list[list[Cell]] = [
        [_row_title(metric, evaluation.settings), *(column[metric] for column in columns.values())]
        for metric in metrics
    ]
    labels = evaluation.label_space
    notes = [f"The positive class is '{labels.classes[one]}'." for one in labels.thresholded]
    if labels.averaged:
        pooled = [wording.metric_name(name) for name in ("accuracy", "mcc") if name in metrics]
        exception = f", except for {' and '.join(pooled)}" if pooled else ""
        notes.append(f"Means over the classes, each against the rest{exception}.")
    return Table(name, caption, ["Metric", *map(evaluation.title, columns)], rows, " ".join(notes))


def _row_title(metric: str, settings: ReportSettings) -> str:
    title = wording.metric_title(metric)
    if metric.endswith("_at_prevalence"):
        return f"{metric[:3].upper()} at prevalence {settings.prevalence:g}"
    if metric == "sensitivity_at_specificity":
        return f"{title} {settings.fixed_specificity:g} (exploratory)"
    if metric == "specificity_at_sensitivity":
        return f"{title} {settings.fixed_sensitivity:g} (exploratory)"
    return title
