"""ROC and precision-recall curves."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes

from medda.metrics.ranking import counts_by_threshold
from medda.reporting import wording
from medda.reporting.document import Chart
from medda.reporting.figures.common import LOOKS, legend_below, unit_square
from medda.reporting.results import Results
from medda.reporting.style import GREY, new_figure, styled

Curve = tuple[np.ndarray, np.ndarray]

HEIGHT = 3.5
GRID = np.linspace(0, 1, 501)


@styled
def roc_chart(results: Results) -> Chart:
    figure, axes = new_figure(height=HEIGHT)
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.6)
    _draw_models(axes, results, _roc, "auc", "AUC")
    for role in results.assessments:
        se, sp = (results.metrics(role)[name].value for name in ("sensitivity", "specificity"))
        if se is not None and sp is not None:
            look = LOOKS[role]
            axes.plot(1 - sp, se, look.marker, color=look.colour, ms=6, mec="white", mew=0.7)
    unit_square(axes, "1 − specificity", "Sensitivity")
    caption = f"ROC curves{_averaging(results)}. Markers are the operating points."
    return Chart("roc", caption, figure)


@styled
def precision_recall_chart(results: Results) -> Chart:
    figure, axes = new_figure(height=HEIGHT)
    scored = results.assessments["model"].scored
    chance = np.mean([np.mean(scored.labels == index) for index in scored.judged_classes])
    axes.plot([0, 1], [chance, chance], color=GREY, linewidth=0.6)
    _draw_models(axes, results, _precision_recall, "average_precision", "AP")
    unit_square(axes, "Recall (sensitivity)", "Precision (PPV)")
    caption = (
        f"Precision-recall curves{_averaging(results)}. AP is average precision; "
        "the level line is the prevalence."
    )
    return Chart("precision_recall", caption, figure)


def _averaging(results: Results) -> str:
    if results.labelled.positive is not None:
        return ""
    title = results.title("model")
    return f", averaged over the classes; faint curves are the single classes of {title}"


def _draw_models(
    axes: Axes,
    results: Results,
    trace: Callable[[np.ndarray, np.ndarray], Curve],
    metric: str,
    abbreviation: str,
) -> None:
    for role, assessment in results.assessments.items():
        scored, look = assessment.scored, LOOKS[role]
        curves = [
            trace(*counts_by_threshold(*scored.against_rest(index)[::2]))
            for index in scored.judged_classes
        ]
        if len(curves) > 1:
            for curve in curves if role == "model" else ():
                axes.plot(*curve, color=look.colour, alpha=0.18, linewidth=0.6)
            curves = [(GRID, np.mean([np.interp(GRID, *curve) for curve in curves], axis=0))]
        estimate = assessment.metrics[metric]
        interval = wording.limits(estimate) and f" ({wording.limits(estimate)})"
        label = f"{results.title(role)}: {abbreviation} {wording.point(estimate)}{interval}"
        axes.plot(*curves[0], color=look.colour, linestyle=look.line, label=label)
    legend_below(axes, columns=1)


def _roc(true_positives: np.ndarray, false_positives: np.ndarray) -> Curve:
    return np.r_[0, false_positives / false_positives[-1]], np.r_[
        0, true_positives / true_positives[-1]
    ]


def _precision_recall(true_positives: np.ndarray, false_positives: np.ndarray) -> Curve:
    """As steps, whose area is the average precision."""
    recall = np.r_[0, true_positives / true_positives[-1]]
    precision = true_positives / (true_positives + false_positives)
    return np.repeat(recall, 2)[1:-1], np.repeat(precision, 2)
