"""Losses and selection scores over training."""

import pandas as pd

from medda.reporting.document import Chart, Gallery
from medda.reporting.style import BLUE, PAGE_WIDTH, new_figure, shortened, styled

MOST_MARKED_POINTS = 30


@styled
def history_gallery(history: pd.DataFrame) -> Gallery:
    charts = []
    for number, name in enumerate(history.columns.drop("step"), start=1):
        series = history[["step", name]].dropna()
        title = name.replace("_", " ")
        figure, axes = new_figure(PAGE_WIDTH / 3, 1.7)
        marker = "o" if len(series) <= MOST_MARKED_POINTS else ""
        axes.plot(series["step"], series[name], color=BLUE, linewidth=0.9, marker=marker, ms=2.5)
        axes.set(title=shortened(title, 26), xlabel="Step")
        axes.locator_params(nbins=4)
        axes.ticklabel_format(useOffset=False)
        axes.locator_params(axis="x", integer=True)
        charts.append(Chart(f"history_{number}", f"Training history: {title}.", figure))
    return Gallery(charts, per_row=3)
