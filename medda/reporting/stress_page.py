"""stress.html: heat maps, curves with their intervals, and every figure in a table."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from medda.reporting import stress_tables, style, wording
from medda.reporting.page import render_page
from medda.reporting.stress_result import CLEAN, METRICS, Curves, StressTest
from medda.scanner import CORRUPTIONS
from medda.scanner.corruption import SEVERITIES

_COLUMNS = (CLEAN, *SEVERITIES)
_COLUMN_LABELS = ("clean", *map(str, SEVERITIES))


def stress_page(result: StressTest) -> str:
    def picture(figure: Figure) -> str:
        return style.inline_image(style.mark_synthetic(figure) if result.synthetic else figure)

    return render_page(
        "stress.html",
        title="Stress test",
        subtitle=f"{wording.counted(result.cases, 'labelled case')}; "
        f"{wording.counted(result.units, result.unit)}; seed {result.seed}",
        synthetic=result.synthetic,
        result=result,
        metrics=METRICS,
        tables=stress_tables,
        wording=wording,
        summaries=CORRUPTIONS.summaries(),
        heat_maps=[picture(_heat_map(result, curves)) for curves in result.models],
        lines={name: picture(_lines(result, name)) for name in result.parameters},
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
        axes.set_title(wording.metric_title(metric))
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
            colour, label = style.PALETTE[place], stress_tables.model_title(result, curves)
            axes.fill_between(list(curve), low, high, color=colour, alpha=0.18, linewidth=0)
            axes.plot(list(curve), value, color=colour, marker=style.MARKERS[place], label=label)
        axes.axhline(result.floors[metric], color=style.GREY, linestyle="--", linewidth=0.8)
        axes.set(title=wording.metric_title(metric), ylim=(-0.04, 1.04), xlim=(-0.3, 5.3))
        axes.set_xticks(_COLUMNS, _COLUMN_LABELS)
    if len(result.models) > 1:
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure
