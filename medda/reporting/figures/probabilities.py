"""Calibration curves and decision curves."""

import numpy as np
from matplotlib.axes import Axes

from medda.metrics.calibration import calibration_curve
from medda.metrics.utility import net_benefit
from medda.reporting.document import Chart
from medda.reporting.evaluation import Role
from medda.reporting.figures.common import LOOKS, legend_below, unit_square
from medda.reporting.results import Results
from medda.reporting.style import GREY, INK, LINE_STYLES, PALETTE, new_figure, shortened, styled

HEIGHT = 3.3
THRESHOLDS = np.linspace(0.01, 0.99, 99)


def with_probabilities(results: Results) -> list[Role]:
    return [role for role, each in results.assessments.items() if each.scored.are_probabilities]


@styled
def calibration_chart(results: Results) -> Chart:
    figure, axes = new_figure(height=HEIGHT)
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.6)
    positive = results.labelled.positive
    for role in with_probabilities(results):
        scored, look = results.assessments[role].scored, LOOKS[role]
        if positive is None:
            truth, stated = scored.scores.argmax(axis=1) == scored.labels, scored.scores.max(axis=1)
        else:
            truth, _, stated = scored.against_rest(positive)
        curve = calibration_curve(results.bootstrap, truth, stated)
        axes.vlines(curve.predicted, curve.low, curve.high, look.colour, linewidth=0.7, alpha=0.6)
        axes.plot(
            curve.predicted,
            curve.observed,
            color=look.colour,
            linestyle=look.line,
            linewidth=1,
            marker=look.marker,
            label=results.title(role),
        )
    if positive is None:
        unit_square(axes, "Probability of the likeliest class", "Share that are of that class")
    else:
        unit_square(axes, "Predicted probability", "Observed proportion")
    legend_below(axes)
    caption = (
        f"Calibration in bins of equal size, with 95% intervals ({results.bootstrap.method}). "
        "The diagonal is perfect calibration."
    )
    return Chart("calibration", caption, figure)


@styled
def decision_chart(results: Results) -> Chart:
    figure, axes = new_figure(height=HEIGHT)
    cohort = results.labelled
    if cohort.positive is None:
        caption, highest = _draw_classes(axes, results), 1.0
    else:
        highest = _draw_models(axes, results, cohort.positive)
        caption = "Decision curves. A model is of use where it lies above treating all and none."
    axes.plot([0, 1], [0, 0], color=INK, linewidth=0.6, label="Treat none")
    axes.set(xlim=(0, 1), ylim=(-0.2 * highest, 1.05 * highest), xlabel="Threshold probability")
    legend_below(axes, columns=3 if cohort.positive is not None else 2 + _short(cohort.classes))
    return Chart("decision_curve", caption, figure)


def _short(names: tuple[str, ...]) -> bool:
    return max(map(len, names)) <= 10


def _draw_models(axes: Axes, results: Results, positive: int) -> float:
    truth = results.labelled.labels == positive
    for role in with_probabilities(results):
        benefit = net_benefit(truth, results.labelled.outputs[role].scores[:, positive], THRESHOLDS)
        look = LOOKS[role]
        axes.plot(THRESHOLDS, benefit, color=look.colour, ls=look.line, label=results.title(role))
    treat_all = net_benefit(truth, np.ones(len(truth)), THRESHOLDS)
    axes.plot(THRESHOLDS, treat_all, color=GREY, linewidth=0.9, label="Treat all")
    axes.set_ylabel("Net benefit")
    return float(truth.mean())


def _draw_classes(axes: Axes, results: Results) -> str:
    scored = results.assessments["model"].scored
    by_size = sorted(scored.judged_classes, key=lambda index: -np.sum(scored.labels == index))
    for rank, (index, colour) in enumerate(zip(by_size, PALETTE, strict=False)):
        truth, _, probabilities = scored.against_rest(index)
        axes.plot(
            THRESHOLDS,
            net_benefit(truth, probabilities, THRESHOLDS) / truth.mean(),
            color=colour,
            linestyle=LINE_STYLES[rank % len(LINE_STYLES)],
            linewidth=1,
            label=shortened(results.labelled.classes[index], 18),
        )
    axes.set_ylabel("Net benefit ÷ prevalence")
    which = "each class" if len(by_size) <= len(PALETTE) else f"the {len(PALETTE)} largest classes"
    return f"Decision curves of {results.title('model')} for {which} against the rest."
