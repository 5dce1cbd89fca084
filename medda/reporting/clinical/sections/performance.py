"""Discrimination, the operating point, calibration and utility: each section, then its figures."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from medda.metrics.calibration import calibration_curve
from medda.metrics.decisions import net_benefit, net_benefit_estimates
from medda.metrics.ranking import counts_by_threshold
from medda.metrics.summary import CALIBRATION, RANKING
from medda.reporting import wording
from medda.reporting.clinical.cohort import Cohort, Output, Role
from medda.reporting.clinical.evaluation import Evaluation
from medda.reporting.clinical.prediction_table import UNLABELLED
from medda.reporting.clinical.sections import LOOKS, side_by_side
from medda.reporting.document import Block, Cell, Chart, Gallery, Paragraph, Table
from medda.reporting.style import (
    GREY,
    INK,
    LINE_STYLES,
    ORANGE,
    PAGE_WIDTH,
    PALETTE,
    SKY,
    legend_below,
    new_figure,
    shortened,
    styled,
)

Curve = tuple[np.ndarray, np.ndarray]

AT_OPERATING_POINT = (
    "sensitivity", "specificity", "ppv", "npv", "ppv_at_prevalence", "npv_at_prevalence",
    "positive_likelihood_ratio", "negative_likelihood_ratio",
    "accuracy", "balanced_accuracy", "f1", "mcc",
)  # fmt: skip
CURVE_GRID = np.linspace(0, 1, 501)
SCORE_BINS = 20
FEW_CLASSES = 10
MOST_UPRIGHT_NAMES = 2
DRAWN_THRESHOLDS = np.linspace(0.01, 0.99, 99)
LISTED_THRESHOLDS = np.array([0.05, 0.1, 0.2, 0.3, 0.5])

_BARS = (
    {"color": SKY, "alpha": 0.75},
    {"edgecolor": "#9a6700", "facecolor": (ORANGE, 0.3), "hatch": "////", "lw": 0.7},
    {"edgecolor": GREY, "facecolor": (GREY, 0.25), "lw": 0.8},
)


def discrimination(evaluation: Evaluation) -> Iterator[Block]:
    if evaluation.cohort.classes_present > 1:
        yield Gallery([_roc_chart(evaluation), _precision_recall_chart(evaluation)])
        yield side_by_side("ranking", "Metrics that need no threshold.", evaluation, RANKING)


@styled
def _roc_chart(evaluation: Evaluation) -> Chart:
    figure, axes = new_figure(height=3.5)
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.6)
    _draw_curves(axes, evaluation, _roc, "auc", "AUC")
    for role in evaluation.assessments:
        se, sp = (evaluation.metrics(role)[name].value for name in ("sensitivity", "specificity"))
        if se is not None and sp is not None:
            look = LOOKS[role]
            axes.plot(1 - sp, se, look.marker, color=look.colour, ms=6, mec="white", mew=0.7)
    _unit_square(axes, "1 − specificity", "Sensitivity")
    caption = f"ROC curves{_averaging(evaluation)}. Markers are the operating points."
    return Chart("roc", caption, figure)


@styled
def _precision_recall_chart(evaluation: Evaluation) -> Chart:
    figure, axes = new_figure(height=3.5)
    scored = evaluation.assessments["model"].scored
    chance = np.mean([_prevalence(evaluation, index) for index in scored.judged_classes])
    axes.plot([0, 1], [chance, chance], color=GREY, linewidth=0.6)
    _draw_curves(axes, evaluation, _precision_recall, "average_precision", "AP")
    _unit_square(axes, "Recall (sensitivity)", "Precision (PPV)")
    caption = (
        f"Precision-recall curves{_averaging(evaluation)}. AP is average precision; "
        "the level line is the prevalence."
    )
    return Chart("precision_recall", caption, figure)


def _prevalence(evaluation: Evaluation, label: int) -> float:
    cohort = evaluation.labelled
    return float(np.average(cohort.labels == label, weights=cohort.weights))


def _averaging(evaluation: Evaluation) -> str:
    if not evaluation.per_class:
        return ""
    title = evaluation.title("model")
    return f", averaged over the classes; faint curves are the single classes of {title}"


def _draw_curves(
    axes: Axes,
    evaluation: Evaluation,
    trace: Callable[[np.ndarray, np.ndarray], Curve],
    metric: str,
    abbreviation: str,
) -> None:
    for role, assessment in evaluation.assessments.items():
        scored, look = assessment.scored, LOOKS[role]
        curves = [
            trace(
                *counts_by_threshold(*scored.against_rest(index)[::2], evaluation.labelled.weights)
            )
            for index in scored.judged_classes
        ]
        if len(curves) > 1:
            for curve in curves if role == "model" else ():
                axes.plot(*curve, color=look.colour, alpha=0.18, linewidth=0.6)
            curves = [
                (CURVE_GRID, np.mean([np.interp(CURVE_GRID, *curve) for curve in curves], axis=0))
            ]
        estimate = assessment.metrics[metric]
        interval = wording.limits(estimate) and f" ({wording.limits(estimate)})"
        label = f"{evaluation.title(role)}: {abbreviation} {wording.point(estimate)}{interval}"
        axes.plot(*curves[0], color=look.colour, linestyle=look.line, label=label)
    legend_below(axes, columns=1)


def _roc(true_positives: np.ndarray, false_positives: np.ndarray) -> Curve:
    sensitivity = np.r_[0, true_positives / true_positives[-1]]
    return np.r_[0, false_positives / false_positives[-1]], sensitivity


def _precision_recall(true_positives: np.ndarray, false_positives: np.ndarray) -> Curve:
    """As steps, whose area is the average precision."""
    recall = np.r_[0, true_positives / true_positives[-1]]
    precision = true_positives / (true_positives + false_positives)
    return np.repeat(recall, 2)[1:-1], np.repeat(precision, 2)


def operating_point(evaluation: Evaluation) -> Iterator[Block]:
    cohort = evaluation.cohort
    yield Paragraph(evaluation.operating_point)
    per_row = max(len(cohort.outputs), 2)
    yield Gallery([_score_chart(cohort, role, per_row) for role in cohort.outputs], per_row)
    if evaluation.labelled:
        yield _confusion_gallery(evaluation)
        caption = "Metrics at the operating point."
        yield side_by_side("operating_point", caption, evaluation, AT_OPERATING_POINT)
        for finding in evaluation.label_space.thresholded:
            yield _confusion_table(evaluation, finding)


@styled
def _score_chart(cohort: Cohort, role: Role, per_row: int) -> Chart:
    output = cohort.outputs[role]
    figure, axes = new_figure(PAGE_WIDTH / per_row, 2.3)
    _, scores = cohort.label_space.likeliest_finding(output.scores)
    marks = [] if output.threshold is None else [output.threshold]
    ends = [0, 1] if cohort.scored(role).are_probabilities else []
    edges = np.histogram_bin_edges(np.r_[scores, ends, marks], SCORE_BINS)
    title, groups = _score_groups(cohort, output)
    groups.append(("No label", cohort.labels == UNLABELLED))
    for (name, members), look in zip(groups, _BARS, strict=True):
        if members.any():
            counts, _ = np.histogram(scores[members], edges)
            axes.stairs(counts, edges, label=name, fill=True, **look)
    for threshold in marks:
        axes.axvline(threshold, color=INK, linewidth=0.8, linestyle="--")
    axes.set(title=shortened(output.title, 26), xlabel=title, ylabel="Cases")
    axes.yaxis.get_major_locator().set_params(integer=True, nbins=5)
    legend_below(axes, columns=1 if max(len(name) for name, _ in groups) > 10 else 2)
    caption = f"{output.title}: scores." + (" The dashed line is the threshold." if marks else "")
    return Chart(f"scores_{role}", caption, figure)


def _score_groups(cohort: Cohort, output: Output) -> tuple[str, list[tuple[str, np.ndarray]]]:
    """The scores' title, and the two kinds of case that they should tell apart."""
    classes = cohort.label_space.classes
    if not (findings := cohort.label_space.thresholded):
        right = output.predictions == cohort.labels
        wrong = ~right & (cohort.labels != UNLABELLED)
        return "Highest score", [("Right", right), ("Wrong", wrong)]
    order = sorted(range(len(classes)), key=lambda label: label in findings)
    groups = [(shortened(classes[label]), cohort.labels == label) for label in order]
    return f"Score for {shortened(classes[order[-1]], 16)}", groups


@styled
def _confusion_gallery(evaluation: Evaluation) -> Gallery:
    classes = evaluation.label_space.classes
    size, longest = len(classes), max(map(len, classes))
    is_compact = size <= MOST_UPRIGHT_NAMES or (size <= 7 and longest <= 6)
    per_row = 3 if is_compact else 2 if size <= FEW_CLASSES else 1
    charts = []
    for role in evaluation.assessments:
        width = PAGE_WIDTH / per_row
        figure, axes = new_figure(width, width * 0.95)
        _draw_confusion(axes, evaluation.confusion(role), classes, per_row)
        axes.set_title(shortened(evaluation.title(role), 22))
        caption = f"{evaluation.title(role)}: confusion matrix, shaded by share of the row."
        charts.append(Chart(f"confusion_{role}", caption, figure))
    return Gallery(charts, per_row)


def _draw_confusion(axes: Axes, counts: np.ndarray, classes: tuple[str, ...], per_row: int) -> None:
    size = len(classes)
    is_upright = size <= MOST_UPRIGHT_NAMES
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    edges = np.arange(size + 1) - 0.5
    axes.pcolormesh(edges, edges, shares, cmap="Blues", vmin=0, vmax=1.1, ec="white", lw=0.5)
    cell_points = 0.65 * 72 * PAGE_WIDTH / per_row / size
    type_size = min(9 if is_upright else 7, 1.4 * cell_points / max(len(str(counts.max())), 2))
    centred: dict[str, Any] = {"ha": "center", "va": "center", "in_layout": False}
    for (row, column), count in np.ndenumerate(counts):
        if count or size <= FEW_CLASSES:
            colour = "white" if shares[row, column] > 0.6 else INK
            axes.text(column, row, f"{count}", color=colour, size=type_size, **centred)
    names = [shortened(name, min(36 // per_row, 22)) for name in classes]
    if is_upright:
        axes.set_xticks(range(size), names)
        axes.set_yticks(range(size), names, rotation=90, va="center")
    else:
        axes.set_xticks(range(size), names, rotation=45, ha="right", rotation_mode="anchor")
        axes.set_yticks(range(size), names)
    axes.set(xlabel="Prediction", ylabel="Label", ylim=(size - 0.5, -0.5))
    axes.tick_params(length=0, labelsize=min(0.65 * cell_points, 7))
    axes.spines[:].set_visible(False)


def _confusion_table(evaluation: Evaluation, finding: int) -> Table:
    models = [each.scored.against_rest(finding) for each in evaluation.assessments.values()]
    cells = {
        "True positives": (True, True),
        "False negatives": (True, False),
        "False positives": (False, True),
        "True negatives": (False, False),
    }
    rows: list[list[Cell]] = [
        [name, *(int(np.sum((truth == has) & (called == said))) for truth, called, _ in models)]
        for name, (has, said) in cells.items()
    ]
    header = ["Cases", *map(evaluation.title, evaluation.assessments)]
    note = "Of the sample, without its weights." if evaluation.cohort.sampling else ""
    return Table("confusion", "Confusion counts.", header, rows, note)


def calibration(evaluation: Evaluation) -> Iterator[Block]:
    if not evaluation.can_judge_calibration:
        return
    roles = [role for role, each in evaluation.assessments.items() if each.scored.are_probabilities]
    yield Gallery([_calibration_chart(evaluation, roles), _decision_chart(evaluation, roles)])
    caption = "Calibration. A perfect model has slope 1 and intercept 0."
    yield side_by_side("calibration", caption, evaluation, CALIBRATION)
    for finding in evaluation.label_space.thresholded:
        yield _net_benefit_table(evaluation, roles, finding)


@styled
def _calibration_chart(evaluation: Evaluation, roles: Sequence[Role]) -> Chart:
    figure, axes = new_figure(height=3.3)
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.6)
    cohort = evaluation.labelled
    for role in roles:
        finding, stated = cohort.label_space.likeliest_finding(cohort.outputs[role].scores)
        curve = calibration_curve(evaluation.bootstrap, cohort.labels == finding, stated)
        look = LOOKS[role]
        axes.vlines(curve.predicted, curve.low, curve.high, look.colour, linewidth=0.7, alpha=0.6)
        axes.plot(
            curve.predicted,
            curve.observed,
            color=look.colour,
            linestyle=look.line,
            linewidth=1,
            marker=look.marker,
            label=evaluation.title(role),
        )
    if evaluation.per_class:
        _unit_square(axes, "Probability of the likeliest class", "Share that are of that class")
    else:
        _unit_square(axes, "Predicted probability", "Observed proportion")
    legend_below(axes)
    caption = (
        f"Calibration in bins of equal size, with 95% intervals ({evaluation.bootstrap.method}). "
        "The diagonal is perfect calibration."
    )
    return Chart("calibration", caption, figure)


@styled
def _decision_chart(evaluation: Evaluation, roles: Sequence[Role]) -> Chart:
    """A curve for each model where there is one finding, and otherwise for each finding."""
    figure, axes = new_figure(height=3.3)
    match evaluation.assessments["model"].scored.judged_classes:
        case [finding]:
            highest, columns = _draw_models(axes, evaluation, roles, finding), 3
            caption = (
                "Decision curves. A model is of use where it lies above treating all and none."
            )
        case findings:
            caption, highest = _draw_findings(axes, evaluation, findings), 1.0
            columns = 3 if max(map(len, evaluation.label_space.classes)) <= 10 else 2
    axes.plot([0, 1], [0, 0], color=INK, linewidth=0.6, label="Treat none")
    axes.set(xlim=(0, 1), ylim=(-0.2 * highest, 1.05 * highest), xlabel="Threshold probability")
    legend_below(axes, columns)
    return Chart("decision_curve", caption, figure)


def _draw_models(axes: Axes, evaluation: Evaluation, roles: Sequence[Role], finding: int) -> float:
    """Returns the prevalence, which is the highest net benefit there can be."""
    truth, weights = evaluation.labelled.labels == finding, evaluation.labelled.weights
    for role in roles:
        risk, look = evaluation.labelled.outputs[role].scores[:, finding], LOOKS[role]
        benefit, title = net_benefit(truth, risk, DRAWN_THRESHOLDS, weights), evaluation.title(role)
        axes.plot(DRAWN_THRESHOLDS, benefit, color=look.colour, ls=look.line, label=title)
    treat_all = net_benefit(truth, np.ones(len(truth)), DRAWN_THRESHOLDS, weights)
    axes.plot(DRAWN_THRESHOLDS, treat_all, color=GREY, linewidth=0.9, label="Treat all")
    axes.set_ylabel("Net benefit")
    return _prevalence(evaluation, finding)


def _draw_findings(axes: Axes, evaluation: Evaluation, findings: Sequence[int]) -> str:
    """Returns the caption."""
    scored = evaluation.assessments["model"].scored
    by_size = sorted(findings, key=lambda index: -np.sum(scored.labels == index))
    for rank, (index, colour) in enumerate(zip(by_size, PALETTE, strict=False)):
        truth, _, probabilities = scored.against_rest(index)
        benefit = net_benefit(truth, probabilities, DRAWN_THRESHOLDS, evaluation.labelled.weights)
        axes.plot(
            DRAWN_THRESHOLDS,
            benefit / _prevalence(evaluation, index),
            color=colour,
            linestyle=LINE_STYLES[rank % len(LINE_STYLES)],
            linewidth=1,
            label=shortened(evaluation.label_space.classes[index], 18),
        )
    axes.set_ylabel("Net benefit ÷ prevalence")
    which = "each class" if len(by_size) <= len(PALETTE) else f"the {len(PALETTE)} largest classes"
    return f"Decision curves of {evaluation.title('model')} for {which} against the rest."


def _net_benefit_table(evaluation: Evaluation, roles: Sequence[Role], finding: int) -> Table:
    cohort = evaluation.labelled
    strategies = {"Treat all": np.ones(len(cohort))} | {
        evaluation.title(role): cohort.outputs[role].scores[:, finding] for role in roles
    }
    columns = [
        net_benefit_estimates(
            evaluation.bootstrap, cohort.labels == finding, risk, LISTED_THRESHOLDS
        )
        for risk in strategies.values()
    ]
    rows: list[list[Cell]] = [
        [f"{threshold:.2f}", *row]
        for threshold, *row in zip(LISTED_THRESHOLDS, *columns, strict=True)
    ]
    return Table(
        "net_benefit", "Net benefit by threshold probability.", ["Threshold", *strategies], rows
    )


def _unit_square(axes: Axes, x_title: str, y_title: str) -> None:
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=x_title, ylabel=y_title)
