"""Discrimination, the operating point, calibration and utility."""

from collections.abc import Iterator, Sequence

import numpy as np

from medda.metrics.summary import CALIBRATION, RANKING
from medda.metrics.utility import net_benefit_estimates
from medda.reporting import wording
from medda.reporting.document import Block, Cell, Gallery, Paragraph, Table
from medda.reporting.figures import discrimination as curves
from medda.reporting.figures import outputs, probabilities
from medda.reporting.figures.forest import Row, forest_charts
from medda.reporting.results import Results
from medda.reporting.sections.summary import side_by_side

AT_OPERATING_POINT = (
    "sensitivity", "specificity", "ppv", "npv", "ppv_at_prevalence", "npv_at_prevalence",
    "positive_likelihood_ratio", "negative_likelihood_ratio",
    "accuracy", "balanced_accuracy", "f1", "mcc",
)  # fmt: skip
PER_CLASS = ("auc", "average_precision", "sensitivity", "specificity", "ppv")
BENEFIT_THRESHOLDS = np.array([0.05, 0.1, 0.2, 0.3, 0.5])


def discrimination(results: Results) -> Iterator[Block]:
    if _has_two_classes(results):
        yield Gallery([curves.roc_chart(results), curves.precision_recall_chart(results)])
        yield _metric_table("ranking", "Metrics that need no threshold.", results, RANKING)


def operating_point(results: Results) -> Iterator[Block]:
    yield Paragraph(results.evaluation.operating_point)
    yield outputs.score_gallery(results.evaluation.cohort)
    if results.labelled:
        yield outputs.confusion_gallery(results)
        caption = "Metrics at the operating point."
        yield _metric_table("operating_point", caption, results, AT_OPERATING_POINT)
        if results.labelled.positive is not None:
            yield _confusion_table(results, results.labelled.positive)


def per_class(results: Results) -> Iterator[Block]:
    cohort = results.labelled
    if cohort.positive is not None or not cohort:
        return
    classes = [
        Row(
            cohort.classes[index],
            int((cohort.labels == index).sum()),
            {
                role: each.per_class[index]
                for role, each in results.assessments.items()
                if role != "adabn"
            },
        )
        for index in results.assessments["model"].per_class
    ]
    yield Gallery(forest_charts(results, classes, ("auc", "sensitivity"), "classes", "class"))
    yield Table(
        "classes",
        f"{results.title('model')} on each class against the rest.",
        ["Class", "Cases", *map(wording.metric_title, PER_CLASS)],
        [[row.name, row.cases, *(row.metrics["model"][m] for m in PER_CLASS)] for row in classes],
        "The JSON export has every metric for each class and model.",
    )


def calibration(results: Results) -> Iterator[Block]:
    if not (_has_two_classes(results) and results.assessments["model"].scored.are_probabilities):
        return
    yield Gallery([probabilities.calibration_chart(results), probabilities.decision_chart(results)])
    caption = "Calibration. A perfect model has slope 1 and intercept 0."
    yield _metric_table("calibration", caption, results, CALIBRATION)
    if results.labelled.positive is not None:
        yield _net_benefit_table(results, results.labelled.positive)


def _has_two_classes(results: Results) -> bool:
    return len(np.unique(results.labelled.labels)) > 1


def _metric_table(name: str, caption: str, results: Results, metrics: Sequence[str]) -> Table:
    estimates = {role: results.metrics(role) for role in results.assessments}
    known = [metric for metric in metrics if metric in estimates["model"]]
    return side_by_side(name, caption, results, estimates, known)


def _confusion_table(results: Results, positive: int) -> Table:
    negative, matrices = 1 - positive, [results.confusion(role) for role in results.assessments]
    cells = {
        "True positives": (positive, positive),
        "False negatives": (positive, negative),
        "False positives": (negative, positive),
        "True negatives": (negative, negative),
    }
    rows: list[list[Cell]] = [
        [name, *(int(counts[cell]) for counts in matrices)] for name, cell in cells.items()
    ]
    return Table(
        "confusion", "Confusion counts.", ["Cases", *map(results.title, results.assessments)], rows
    )


def _net_benefit_table(results: Results, positive: int) -> Table:
    cohort = results.labelled
    strategies = {"Treat all": np.ones(len(cohort))} | {
        results.title(role): cohort.outputs[role].scores[:, positive]
        for role in probabilities.with_probabilities(results)
    }
    columns = [
        net_benefit_estimates(
            results.bootstrap, cohort.labels == positive, risk, BENEFIT_THRESHOLDS
        )
        for risk in strategies.values()
    ]
    rows: list[list[Cell]] = [
        [f"{threshold:.2f}", *row]
        for threshold, *row in zip(BENEFIT_THRESHOLDS, *columns, strict=True)
    ]
    return Table(
        "net_benefit", "Net benefit by threshold probability.", ["Threshold", *strategies], rows
    )
