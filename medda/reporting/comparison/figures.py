"""Learning curves and t-SNE maps."""

from collections.abc import Sequence
from itertools import cycle, product

import pandas as pd
from matplotlib.figure import Figure

from medda.reporting import style
from medda.reporting.document import Block, Chart, Gallery
from medda.runs.comparison import Trial
from medda.tables import read_table

CURVES = {
    "loss_classification": "Source cross-entropy",
    "source_validation": "Source validation\nbalanced accuracy",
    "information_maximisation": "Information of\ntarget predictions",
}
MOST_LEGEND_ENTRIES = 12


def learning_curves(trials: Sequence[Trial]) -> list[Block]:
    histories = [
        pd.read_csv(trial.folder.history).assign(task=trial.task, method=trial.method)
        for trial in trials
        if trial.folder.history.exists()
    ]
    if not histories:
        return []
    table = pd.concat(histories).reindex(columns=["task", "method", "step", *CURVES])
    by_task = table[table["step"] > 0].groupby("task", sort=False)
    charts = [
        Chart(f"curves_{number}", f"{task}: the mean over seeds.", _curves(history))
        for number, (task, history) in enumerate(by_task, start=1)
    ]
    return [Gallery(charts, per_row=1)]


def embeddings(trials: Sequence[Trial]) -> list[Block]:
    charts = [
        Chart(
            f"tsne_{number}",
            f"{trial.task}, {trial.method}: t-SNE of the features, seed {trial.seed}.",
            _maps(read_table(trial.embedding, ["site", "label", "x", "y"])),
        )
        for number, trial in enumerate((t for t in trials if t.embedding.exists()), start=1)
    ]
    return [Gallery(charts)] if charts else []


@style.styled
def _curves(history: pd.DataFrame) -> Figure:
    figure, panels = style.new_figure(style.PAGE_WIDTH, 2.6, ncols=len(CURVES))
    looks = cycle(product(style.LINE_STYLES, style.PALETTE))
    legend = {}
    for (method, rows), (dashes, colour) in zip(
        history.groupby("method", sort=False), looks, strict=False
    ):
        for panel, column in zip(panels, CURVES, strict=True):
            curve = rows.groupby("step")[column].mean().dropna()
            marker = "o" if len(curve) < 12 else None
            (legend[method],) = panel.plot(curve, linestyle=dashes, color=colour, marker=marker)
    for panel, title in zip(panels, CURVES.values(), strict=True):
        panel.set(title=title, xlabel="Step")
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=7)
    return figure


@style.styled
def _maps(places: pd.DataFrame) -> Figure:
    figure, panels = style.new_figure(style.COLUMN_WIDTH, 2.4, ncols=2)
    places = places.astype({"x": float, "y": float}).replace({"label": {"": "unlabelled"}})
    for panel, column, title in zip(
        panels, ("site", "label"), ("By site", "By class"), strict=True
    ):
        groups = places.groupby(column)
        looks = cycle(product(style.MARKERS, style.PALETTE))
        dots = {
            style.shortened(str(name), 14): panel.scatter(
                rows["x"], rows["y"], s=4, marker=marker, color=colour, linewidths=0, alpha=0.8
            )
            for (name, rows), (marker, colour) in zip(groups, looks, strict=False)
        }
        panel.set_title(title)
        panel.set_axis_off()
        if len(dots) <= MOST_LEGEND_ENTRIES:
            below = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "columnspacing": 0.4}
            panel.legend(dots.values(), dots, ncols=2, markerscale=2, handletextpad=0, **below)
    return figure
