"""`shift.html`. It shows distributions and counts: no image, patient or file name."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from medda.reporting import shift_tables
from medda.reporting.page import render_page
from medda.reporting.shift_tables import Content
from medda.reporting.style import (
    BLUE,
    INK,
    PAGE_WIDTH,
    VERMILION,
    inline_image,
    new_figure,
    shortened,
    styled,
)

Measures = Mapping[str, np.ndarray]
SIDES = (("source", BLUE, "o"), ("target", VERMILION, "^"))
PANELS_PER_ROW = 3


def shift_page(content: Content, measures: Sequence[Measures], points: Sequence[np.ndarray]) -> str:
    """`measures` and the t-SNE `points` are the source's, then the target's."""
    model = content["model"]
    return render_page(
        "shift.html",
        title="Site shift",
        subtitle=f"{content['source']['name']} → {content['target']['name']}",
        synthetic=bool(model and model["synthetic"]),
        shift=content,
        tables=shift_tables,
        histograms=inline_image(_histograms(content, measures)),
        tsne=inline_image(_tsne(content, points)),
        matrix=inline_image(_matrix(content)) if content["pairs"] else None,
    )


@styled
def _histograms(content: Content, measures: Sequence[Measures]) -> Figure:
    pooled = {name: np.concatenate([side[name] for side in measures]) for name in measures[0]}
    shown = [one for one in content["differences"] if np.ptp(pooled[one["name"]]) > 1e-6]
    shown = shown or content["differences"][:1]
    rows = -(-len(shown) // PANELS_PER_ROW)
    figure, grid = new_figure(PAGE_WIDTH, 0.3 + 1.6 * rows, nrows=rows, ncols=PANELS_PER_ROW)
    for axes in grid.flat[len(shown) :]:
        axes.remove()
    for axes, one in zip(grid.flat, shown, strict=False):
        bulk = np.array([np.percentile(side[one["name"]], (1, 99)) for side in measures])
        edges = np.histogram_bin_edges(bulk.round(6), 30)
        for side, (role, colour, _) in zip(measures, SIDES, strict=True):
            counts, _ = np.histogram(side[one["name"]].clip(edges[0], edges[-1]), edges)
            label = _label(content, role)
            axes.stairs(
                counts / counts.sum(), edges, fill=True, color=colour, alpha=0.5, label=label
            )
        axes.set(title=one["name"].capitalize(), xlabel=one["quantity"], yticks=[])
        axes.spines["left"].set_visible(False)
    figure.legend(*grid.flat[0].get_legend_handles_labels(), loc="outside upper left", ncols=2)
    return figure


@styled
def _tsne(content: Content, points: Sequence[np.ndarray]) -> Figure:
    figure, axes = new_figure(height=3.2)
    for places, (role, colour, marker) in zip(points, SIDES, strict=True):
        label = _label(content, role)
        axes.scatter(*places.T, s=9, c=colour, marker=marker, alpha=0.6, lw=0, label=label)
    axes.set_axis_off()
    figure.legend(loc="outside upper left", markerscale=1.5)
    return figure


@styled
def _matrix(content: Content) -> Figure:
    names = [site["name"] for site in content["sites"]]
    aucs = np.full((len(names),) * 2, np.nan)
    for pair in content["pairs"]:
        first, second = names.index(pair["source"]), names.index(pair["target"])
        aucs[first, second] = aucs[second, first] = pair["site_auc"]
    figure, axes = new_figure(PAGE_WIDTH, 1.6 + 0.35 * len(names))
    image = axes.pcolormesh(aucs, cmap="Blues", vmin=0.5, vmax=1, edgecolors="white")
    for row, column in np.argwhere(~np.isnan(aucs)):
        auc = aucs[row, column]
        colour = "white" if auc > 0.8 else INK
        axes.text(column + 0.5, row + 0.5, f"{auc:.2f}", ha="center", va="center", color=colour)
    centres, labels = np.arange(len(names)) + 0.5, [shortened(name) for name in names]
    axes.set_xticks(centres, labels, rotation=30, ha="right")
    axes.set_yticks(centres, labels)
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
    figure.colorbar(image, label="Site classifier AUC")
    return figure


def _label(content: Content, role: str) -> str:
    return f"{role.capitalize()}: {shortened(content[role]['name'], 30)}"
