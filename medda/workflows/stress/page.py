"""The report of a stress test: heat maps, curves with their intervals, and their values."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from medda.errors import some_of
from medda.reporting import style
from medda.reporting.document import (
    Block,
    Bullets,
    Cell,
    Chart,
    Document,
    Gallery,
    Heading,
    Paragraph,
    Section,
    Table,
)
from medda.reporting.wording import counted, metric_name, metric_title, point
from medda.scanner import CORRUPTIONS
from medda.scanner.corruption import SEVERITIES
from medda.workflows.stress.curves import CLEAN, METRICS, Curves

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from medda.workflows.stress import StressTest

CAVEAT = (
    "This is a stress test on simulated corruptions. It shows where a model is fragile, and "
    "says nothing of how it does at a real second site."
)
_COLUMNS = (CLEAN, *SEVERITIES)
_COLUMN_LABELS = ("clean", *map(str, SEVERITIES))


def stress_report(result: StressTest) -> Document:
    verdicts = [Paragraph(_verdict(result, curves), "neutral") for curves in result.models]
    meaning = (
        f"Sensitivity and specificity are for {result.positive_class}, at the stored threshold."
        if result.positive_class
        else "Each metric is the mean over the classes, each against the rest."
    )
    sections = [Section("Summary", [*verdicts, Bullets([CAVEAT, meaning, *result.notes])])]
    tables = [_breaking_table(result, curves) for curves in result.models]
    for curves, table in zip(result.models, tables, strict=True):
        heat_map = Chart(
            f"heat_map_{curves.name}",
            "Each metric by generator and severity. Red cells in bold are under the floor.",
            _heat_map(result, curves),
        )
        sections.append(Section(_title(curves), [Gallery([heat_map], per_row=1), table]))
    sections.append(Section("Against severity", list(_generators(result))))
    return Document(
        title="Stress test",
        subtitle=f"{counted(result.cases, 'labelled case')}; {counted(result.units, result.unit)}; "
        f"seed {result.seed}",
        synthetic=result.synthetic,
        sections=sections,
        results=result.as_dict(),
        stem="stress",
        highlights=tables,
    )


def _title(curves: Curves) -> str:
    which = "The model" if curves.name == "model" else "The second model"
    return f"{which} ({curves.method}, {curves.site} statistics)"


def _verdict(result: StressTest, curves: Curves) -> str:
    """Name the generators that break the model soonest."""
    points, title = result.breaking_points(curves), _title(curves)
    any_row = next(iter(points.values()))
    already = [metric_name(metric) for metric in METRICS if any_row[metric] == CLEAN]
    lowest = {
        corruption: min(severities)
        for corruption, row in points.items()
        if (severities := [severity for severity in row.values() if severity])
    }
    opening = title
    if already:
        opening += f" is under the floor in {' and '.join(already)} even on the clean images."
        if not lowest:
            return opening
        opening += " Otherwise it"
    if not lowest:
        return f"{title} misses no floor at any severity tested."
    first = min(lowest.values())
    culprits = [corruption for corruption, severity in lowest.items() if severity == first]
    return (
        f"{opening} falls under a floor with {len(lowest)} of {counted(len(points), 'generator')}, "
        f"first at severity {first}: {some_of(culprits, 6)}."
    )


def _breaking_table(result: StressTest, curves: Curves) -> Table:
    floors = [f"{metric_title(metric)} under {result.floors[metric]:g}" for metric in METRICS]
    return Table(
        f"breaking_points_{curves.name}",
        f"{_title(curves)}: where each estimate first falls under its floor, among the severities "
        "tested.",
        ("Generator", *floors),
        [
            (corruption, *(_breaking_cell(curves, corruption, m, row[m]) for m in METRICS))
            for corruption, row in result.breaking_points(curves).items()
        ],
    )


def _breaking_cell(curves: Curves, corruption: str, metric: str, severity: int | None) -> str:
    curve = curves.curve(corruption, metric)
    if severity is not None:
        when = "when clean" if severity == CLEAN else f"at severity {severity}"
        return f"{when} ({point(curve[severity])})"
    values = [estimate.value for estimate in curve.values() if estimate.value is not None]
    return f"never (lowest {min(values):.3f})" if values else "not estimable"


def _generators(result: StressTest) -> Iterator[Block]:
    yield Paragraph(
        f"Bands are 95% intervals by {result.unit}. The dashed line is the floor: where a band "
        "crosses it, these cases cannot tell which side the model is on.",
        "note",
    )
    summaries = CORRUPTIONS.summaries()
    for name, severities in result.parameters.items():
        yield Heading(name)
        yield Gallery([Chart(name, f"{summaries[name]}.", _lines(result, name))], per_row=1)
        for curves in result.models:
            rows: list[list[Cell]] = [["clean", "", *(curves.clean[metric] for metric in METRICS)]]
            for severity, parameters in severities.items():
                physical = ", ".join(f"{key} = {value}" for key, value in parameters.items())
                metrics = curves.corrupted[name][severity]
                rows.append([str(severity), physical, *(metrics[metric] for metric in METRICS)])
            yield Table(
                f"{name}_{curves.name}",
                f"{_title(curves)}: values and physical parameters of {name}.",
                ("Severity", "Parameters", *map(metric_title, METRICS)),
                rows,
                folded=True,
            )


@style.styled
def _heat_map(result: StressTest, curves: Curves) -> Figure:
    names = list(result.parameters)
    figure, panels = style.new_figure(
        style.PAGE_WIDTH, 0.9 + 0.21 * len(names), ncols=len(METRICS), sharey=True
    )
    for axes, metric in zip(panels, METRICS, strict=True):
        values = np.full((len(names), len(_COLUMNS)), np.nan)
        for row, name in enumerate(names):
            for severity, estimate in curves.curve(name, metric).items():
                if estimate.value is not None:
                    values[row, severity] = estimate.value
        _draw_cells(axes, values, result.floors[metric])
        axes.set_title(metric_title(metric))
        axes.set_xticks(_COLUMNS, _COLUMN_LABELS)
        axes.set_xlabel("Severity")
    panels[0].set_yticks(range(len(names)), names)
    panels[0].invert_yaxis()
    return figure


def _draw_cells(axes: Axes, values: np.ndarray, floor: float) -> None:
    """Blue at or over the floor and red under it, the deeper the further from it."""
    is_under = values < floor
    room = np.where(is_under, floor, max(1 - floor, 1e-9))
    with np.errstate(divide="ignore", invalid="ignore"):
        margin = (
            np.where(is_under, -0.2, 0.1) + np.where(is_under, 0.8, 0.4) * (values - floor) / room
        )
    edges = (np.arange(count + 1) - 0.5 for count in values.shape[::-1])
    axes.pcolormesh(*edges, margin, cmap="RdBu", vmin=-1, vmax=1, edgecolors="white", linewidth=0.5)
    for row, column in np.argwhere(np.isfinite(values)):
        axes.text(
            column,
            row,
            f"{values[row, column]:.2f}",
            ha="center",
            va="center_baseline",
            size=6.5,
            color="white" if margin[row, column] < -0.55 else style.INK,
            weight="bold" if is_under[row, column] else "normal",
        )
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)


@style.styled
def _lines(result: StressTest, corruption: str) -> Figure:
    figure, panels = style.new_figure(style.PAGE_WIDTH, 1.8, ncols=len(METRICS), sharey=True)
    for axes, metric in zip(panels, METRICS, strict=True):
        for place, curves in enumerate(result.models):
            curve = curves.curve(corruption, metric)
            value, low, high = np.array([(e.value, e.low, e.high) for e in curve.values()], float).T
            colour, label = style.PALETTE[place], _title(curves)
            axes.fill_between(list(curve), low, high, color=colour, alpha=0.18, linewidth=0)
            axes.plot(list(curve), value, color=colour, marker=style.MARKERS[place], label=label)
        axes.axhline(result.floors[metric], color=style.GREY, linestyle="--", linewidth=0.8)
        axes.set(title=metric_title(metric), ylim=(-0.04, 1.04), xlim=(-0.3, 5.3))
        axes.set_xticks(_COLUMNS, _COLUMN_LABELS)
    if len(result.models) > 1:
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure
