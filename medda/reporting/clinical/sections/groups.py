"""Results by class, by site and by subgroup, with their forest plots."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from medda.reporting import wording
from medda.reporting.clinical.cohort import Role
from medda.reporting.clinical.evaluation import Estimates, Evaluation, Group
from medda.reporting.clinical.sections import LOOKS, side_by_side
from medda.reporting.document import Block, Cell, Chart, Formatted, Gallery, Paragraph, Table
from medda.reporting.style import GREY, legend_below, new_figure, shortened, styled

Row = Group | str
"""Of a forest plot. Text is a heading."""

PER_CLASS = ("auc", "average_precision", "sensitivity", "specificity", "ppv")
COMPARED = ("auc", "balanced_accuracy")
INCHES_PER_ROW = 0.2
MOST_ROWS = 38


def classes(evaluation: Evaluation) -> Iterator[Block]:
    groups = [
        Group(evaluation.label_space.classes[label], evaluation.labelled.of_class(label), metrics)
        for label, metrics in evaluation.per_class.items()
    ]
    if not groups:
        return
    yield forest_plots(evaluation, groups, ("auc", "sensitivity"), "classes", "class")
    yield Table(
        "classes",
        f"{evaluation.title('model')} on each class against the rest.",
        ["Class", "Cases", *map(wording.metric_title, PER_CLASS)],
        [[g.name, len(g.cohort), *(g.metrics["model"][m] for m in PER_CLASS)] for g in groups],
        "The JSON export has every metric for each class and model.",
    )


def sites(evaluation: Evaluation) -> Iterator[Block]:
    if evaluation.labelled:
        yield from source_table(evaluation)
        yield from site_table(evaluation)


def source_table(evaluation: Evaluation) -> Iterator[Table]:
    if not (metrics := evaluation.source_metrics):
        return
    if evaluation.source:
        caption = f"Internal testing on the source: {evaluation.source}."
        yield side_by_side("source", caption, evaluation, estimates=metrics)
        return
    # Adapting without the source's images cannot renew the figures that a model carries.
    (recalled,) = metrics.values()
    caption = "Internal testing on the source, when the model was first trained."
    table = side_by_side("source", caption, evaluation, estimates={"model": recalled})
    yield replace(table, header=["Metric", "As first trained"])


def site_table(evaluation: Evaluation) -> Iterator[Table]:
    """Each site's results and, where the source's are known, the change from them."""
    source = evaluation.source_metrics.get("model") or evaluation.source_metrics.get("baseline")
    each_site = evaluation.subgroups.get("Site", [])
    if not (evaluation.labelled and (source or each_site)):
        return
    overall = Group("All evaluated", evaluation.labelled, {"model": evaluation.metrics("model")})
    header = ["Site", "Cases"]
    for metric in COMPARED:
        header += [wording.metric_title(metric)]
        header += [f"{wording.metric_title(metric)} less source"] if source else []
    rows = [
        [site.name, len(site.cohort), *_against_source(site.metrics["model"], source)]
        for site in (*each_site, overall)
    ]
    note = "A negative difference is a drop from the source's test split." if source else ""
    if source and "model" not in evaluation.source_metrics:
        note += " The source's figures are from before adaptation."
    yield Table("sites", f"{evaluation.title('model')} by site.", header, rows, note)


def _against_source(site: Estimates, source: Estimates | None) -> Iterator[Cell]:
    for metric in COMPARED:
        yield site[metric]
        if source:
            here, there = site[metric].value, source[metric].value
            change = None if here is None or there is None else here - there
            yield None if change is None else Formatted(change, wording.number(change, signed=True))


def subgroups(evaluation: Evaluation) -> Iterator[Block]:
    if counts := evaluation.suppressed:
        least, unit = evaluation.settings.smallest_group, evaluation.cohort.unit
        which = ", ".join(f"{count} by {title.lower()}" for title, count in counts.items())
        text = f"Subgroups of under {least} {unit}s are too small to publish. Not shown: {which}."
        yield Paragraph(text, "note")
    if not evaluation.subgroups:
        return
    yield Paragraph("Subgroup results are exploratory: no interval is widened for their number.")
    plotted: list[Row] = []
    for title, groups in evaluation.subgroups.items():
        plotted += [title, *groups]
    primary = evaluation.settings.primary_endpoint
    drawn = COMPARED if primary in COMPARED else (primary, "auc")
    yield forest_plots(evaluation, plotted, drawn, "subgroups", "subgroup")

    findings = evaluation.label_space.thresholded
    metrics = (*COMPARED, *evaluation.assessments["model"].scored.rates)
    header = ["Subgroup", "Cases", wording.unit_title(evaluation.cohort.unit)]
    header += [*("Positive" for _ in findings), *map(wording.metric_title, metrics)]
    rows: list[list[Cell]] = [
        [
            f"{title}: {group.name}",
            len(group.cohort),
            group.cohort.patient_count,
            *(len(group.cohort.of_class(finding)) for finding in findings),
            *(group.metrics["model"][metric] for metric in metrics),
        ]
        for title, groups in evaluation.subgroups.items()
        for group in groups
    ]
    note = "Means are over the classes that occur in the subgroup." if evaluation.per_class else ""
    yield Table("subgroups", f"{evaluation.title('model')} by subgroup.", header, rows, note)


def forest_plots(
    evaluation: Evaluation,
    rows: Sequence[Row],
    metrics: Sequence[str],
    name: str,
    subject: str,
    line: tuple[Estimates, str] | None = None,
) -> Gallery:
    """One chart for each metric, and more where the rows would overflow a page.

    `line` is what the grey line marks, if not the model on all cases, with words for it.
    """
    marked, words = line or (
        evaluation.metrics("model"),
        f"{evaluation.title('model')} on all cases",
    )
    pages = np.array_split(np.arange(len(rows)), -(-len(rows) // MOST_ROWS))
    charts = [
        Chart(
            f"{name}_{metric}" + (f"_{number + 1}" if number else ""),
            f"{wording.metric_title(metric)} by {subject}{', continued' if number else ''}, with "
            f"95% intervals. The grey line is {words}.",
            _draw_forest(evaluation, [rows[position] for position in page], metric, marked),
        )
        for number, page in enumerate(pages)
        for metric in metrics
    ]
    return Gallery(charts)


@styled
def _draw_forest(
    evaluation: Evaluation, rows: Sequence[Row], metric: str, marked: Estimates
) -> Figure:
    figure, axes = new_figure(height=1.0 + INCHES_PER_ROW * len(rows))
    roles = [role for role in LOOKS if role in evaluation.cohort.outputs and role != "adabn"]
    for order, role in enumerate(roles):
        places = np.arange(len(rows)) + (order - (len(roles) - 1) / 2) * 0.32
        value, low, high = np.array([_numbers(row, role, metric) for row in rows], dtype=float).T
        look = LOOKS[role]
        axes.hlines(places, low, high, look.colour, linewidth=0.9)
        axes.plot(
            value, places, look.marker, color=look.colour, ms=3.2, label=evaluation.title(role)
        )
    if (overall := marked[metric].value) is not None:
        axes.axvline(overall, color=GREY, linewidth=0.6, zorder=0)
    names = [
        shortened(row, 20)
        if isinstance(row, str)
        else f"{shortened(row.name, 20)} (n = {len(row.cohort):,})"
        for row in rows
    ]
    axes.set_yticks(range(len(rows)), names)
    for label, row in zip(axes.get_yticklabels(), rows, strict=True):
        label.set_fontweight("bold" if isinstance(row, str) else "normal")
    lowest = min(axes.get_xlim()[0], 0.9)
    axes.set(xlim=(max(lowest, -0.03), 1 + (1 - lowest) * 0.03), ylim=(len(rows) - 0.4, -0.6))
    axes.set_xlabel(wording.metric_title(metric))
    axes.locator_params(axis="x", nbins=5, steps=[1, 2, 5, 10])
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    legend_below(axes)
    return figure


def _numbers(row: Row, role: Role, metric: str) -> tuple[float | None, ...]:
    if isinstance(row, str):
        return None, None, None
    estimate = row.metrics[role][metric]
    return estimate.value, estimate.low, estimate.high
