"""Forest plots: an estimate and its interval for each group and model."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from medda.metrics.estimate import Estimate
from medda.reporting import wording
from medda.reporting.document import Chart
from medda.reporting.evaluation import Role
from medda.reporting.figures.common import LOOKS, legend_below
from medda.reporting.results import Results
from medda.reporting.style import GREY, new_figure, shortened, styled

INCHES_PER_ROW = 0.2
MOST_ROWS = 38


class Row(NamedTuple):
    name: str
    cases: int | None = None
    """None makes the row a heading."""
    metrics: Mapping[Role, Mapping[str, Estimate]] = {}


def forest_charts(
    results: Results, rows: Sequence[Row], metrics: Sequence[str], name: str, subject: str
) -> list[Chart]:
    """One chart for each metric, and more where the rows would overflow a page."""
    pages = np.array_split(np.arange(len(rows)), -(-len(rows) // MOST_ROWS))
    return [
        Chart(
            f"{name}_{metric}" + (f"_{number + 1}" if number else ""),
            f"{wording.metric_title(metric)} by {subject}{', continued' if number else ''}, with "
            f"95% intervals. The grey line is {results.title('model')} on all cases.",
            _draw(results, [rows[position] for position in page], metric),
        )
        for number, page in enumerate(pages)
        for metric in metrics
    ]


@styled
def _draw(results: Results, rows: Sequence[Row], metric: str) -> Figure:
    figure, axes = new_figure(height=1.0 + INCHES_PER_ROW * len(rows))
    roles = [role for role in LOOKS if any(role in row.metrics for row in rows)]
    for order, role in enumerate(roles):
        places = np.arange(len(rows)) + (order - (len(roles) - 1) / 2) * 0.32
        value, low, high = np.array([_numbers(row, role, metric) for row in rows], dtype=float).T
        look = LOOKS[role]
        axes.hlines(places, low, high, look.colour, linewidth=0.9)
        axes.plot(value, places, look.marker, color=look.colour, ms=3.2, label=results.title(role))
    if (overall := results.metrics("model")[metric].value) is not None:
        axes.axvline(overall, color=GREY, linewidth=0.6, zorder=0)
    names = [
        shortened(row.name, 20) + ("" if row.cases is None else f" (n = {row.cases:,})")
        for row in rows
    ]
    axes.set_yticks(range(len(rows)), names)
    for label, row in zip(axes.get_yticklabels(), rows, strict=True):
        label.set_fontweight("bold" if row.cases is None else "normal")
    lowest = min(axes.get_xlim()[0], 0.9)
    axes.set(xlim=(max(lowest, -0.03), 1 + (1 - lowest) * 0.03), ylim=(len(rows) - 0.4, -0.6))
    axes.set_xlabel(wording.metric_title(metric))
    axes.locator_params(axis="x", nbins=5, steps=[1, 2, 5, 10])
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    legend_below(axes)
    return figure


def _numbers(row: Row, role: Role, metric: str) -> tuple[float | None, ...]:
    if role not in row.metrics:
        return None, None, None
    estimate = row.metrics[role][metric]
    return estimate.value, estimate.low, estimate.high
