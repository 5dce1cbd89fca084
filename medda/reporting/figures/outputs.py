"""What each model said: the distribution of its scores, and its confusion matrix."""

import numpy as np
from matplotlib.axes import Axes

from medda.reporting.document import Chart, Gallery
from medda.reporting.evaluation import UNLABELLED, Cohort, Output, Role
from medda.reporting.figures.common import legend_below
from medda.reporting.results import Results
from medda.reporting.style import GREY, INK, ORANGE, PAGE_WIDTH, SKY, new_figure, shortened, styled

BINS = 20
FEW_CLASSES = 10


@styled
def score_gallery(cohort: Cohort) -> Gallery:
    per_row = max(len(cohort.outputs), 2)
    return Gallery([_score_chart(cohort, role, per_row) for role in cohort.outputs], per_row)


def _score_chart(cohort: Cohort, role: Role, per_row: int) -> Chart:
    output = cohort.outputs[role]
    figure, axes = new_figure(PAGE_WIDTH / per_row, 2.3)
    scores, title, groups = _score_groups(cohort, output)
    marks = [] if output.threshold is None else [output.threshold]
    span = (
        np.r_[scores, 0, 1, marks]
        if cohort.scored(role).are_probabilities
        else np.r_[scores, marks]
    )
    edges = np.histogram_bin_edges(span, BINS)
    looks = (
        {"fill": True, "color": SKY, "alpha": 0.75},
        {
            "edgecolor": "#9a6700",
            "facecolor": (ORANGE, 0.3),
            "fill": True,
            "hatch": "////",
            "lw": 0.7,
        },
        {"edgecolor": GREY, "facecolor": (GREY, 0.25), "fill": True, "lw": 0.8},
    )
    for (name, members), look in zip(groups, looks, strict=True):
        if members.any():
            axes.stairs(np.histogram(scores[members], edges)[0], edges, label=name, **look)
    for threshold in marks:
        axes.axvline(threshold, color=INK, linewidth=0.8, linestyle="--")
    axes.set(title=shortened(output.title, 26), xlabel=title, ylabel="Cases")
    axes.yaxis.get_major_locator().set_params(integer=True, nbins=5)
    legend_below(axes, columns=1 if max(len(name) for name, _ in groups) > 10 else 2)
    caption = f"{output.title}: scores." + (" The dashed line is the threshold." if marks else "")
    return Chart(f"scores_{role}", caption, figure)


def _score_groups(
    cohort: Cohort, output: Output
) -> tuple[np.ndarray, str, list[tuple[str, np.ndarray]]]:
    unlabelled = ("No label", cohort.labels == UNLABELLED)
    if cohort.positive is None:
        right = output.predictions == cohort.labels
        groups = [("Right", right), ("Wrong", ~right & ~unlabelled[1]), unlabelled]
        return output.scores.max(axis=1), "Highest score", groups
    order = (1 - cohort.positive, cohort.positive)
    groups = [(shortened(cohort.classes[index]), cohort.labels == index) for index in order]
    title = f"Score for {shortened(cohort.classes[cohort.positive], 16)}"
    return output.scores[:, cohort.positive], title, [*groups, unlabelled]


@styled
def confusion_gallery(results: Results) -> Gallery:
    classes = results.labelled.classes
    is_compact = len(classes) == 2 or (len(classes) <= 7 and max(map(len, classes)) <= 6)
    per_row = 3 if is_compact else 2 if len(classes) <= FEW_CLASSES else 1
    charts = []
    for role in results.assessments:
        width = PAGE_WIDTH / per_row
        figure, axes = new_figure(width, width * 0.95)
        _draw_confusion(axes, results.confusion(role), classes, per_row)
        axes.set_title(shortened(results.title(role), 22))
        caption = f"{results.title(role)}: confusion matrix, shaded by share of the row."
        charts.append(Chart(f"confusion_{role}", caption, figure))
    return Gallery(charts, per_row)


def _draw_confusion(axes: Axes, counts: np.ndarray, classes: tuple[str, ...], per_row: int) -> None:
    size = len(classes)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    edges = np.arange(size + 1) - 0.5
    axes.pcolormesh(edges, edges, shares, cmap="Blues", vmin=0, vmax=1.1, ec="white", lw=0.5)
    cell_points = 0.65 * 72 * PAGE_WIDTH / per_row / size
    type_size = min(9 if size == 2 else 7, 1.4 * cell_points / max(len(str(counts.max())), 2))
    for (row, column), count in np.ndenumerate(counts):
        if count or size <= FEW_CLASSES:
            colour = "white" if shares[row, column] > 0.6 else INK
            axes.text(
                column,
                row,
                f"{count}",
                ha="center",
                va="center",
                color=colour,
                size=type_size,
                in_layout=False,
            )
    names = [shortened(name, min(36 // per_row, 22)) for name in classes]
    if size == 2:
        axes.set_xticks(range(size), names)
        axes.set_yticks(range(size), names, rotation=90, va="center")
    else:
        axes.set_xticks(range(size), names, rotation=45, ha="right", rotation_mode="anchor")
        axes.set_yticks(range(size), names)
    axes.set(xlabel="Prediction", ylabel="Label", ylim=(size - 0.5, -0.5))
    axes.tick_params(length=0, labelsize=min(0.65 * cell_points, 7))
    axes.spines[:].set_visible(False)
