"""The first page, and the paired tests behind its verdict."""

from collections.abc import Iterator

from medda.metrics.comparison import Difference
from medda.reporting import wording
from medda.reporting.clinical.cohort import Cohort
from medda.reporting.clinical.evaluation import Evaluation
from medda.reporting.clinical.sections import board, side_by_side
from medda.reporting.clinical.sections.groups import source_table
from medda.reporting.clinical.verdict import Outcome, notes, verdict_on, warnings
from medda.reporting.document import Block, Cell, Formatted, Paragraph, Table, Tone

TONES: dict[Outcome | None, Tone] = {
    "helped": "good",
    "mixed": "bad",
    "harmed": "bad",
    "missed": "bad",
    "inconclusive": "neutral",
    None: "neutral",
}


def summary(evaluation: Evaluation) -> Iterator[Block]:
    verdict = verdict_on(evaluation)
    yield from board.goals(evaluation)
    if verdict.outcome or not (evaluation.acceptance and evaluation.labelled):
        yield Paragraph(verdict.sentence, TONES[verdict.outcome])
    yield from (Paragraph(warning, "warning") for warning in warnings(evaluation))
    yield from board.in_plain_words(evaluation)
    yield board.particulars(evaluation)
    if evaluation.labelled:
        how = ", transductive" if evaluation.run and evaluation.run.record.transductive else ""
        yield side_by_side("summary", f"Performance on {evaluation.labelled}{how}.", evaluation)
    else:
        yield from source_table(evaluation)
        yield _predicted_classes(evaluation.cohort)
    yield from (Paragraph(note, "note") for note in notes(evaluation))


def _predicted_classes(cohort: Cohort) -> Table:
    outputs = cohort.outputs.values()
    rows: list[list[Cell]] = [
        [name, *(int((output.predictions == index).sum()) for output in outputs)]
        for index, name in enumerate(cohort.label_space.classes)
    ]
    caption = f"Predictions for the {cohort} without labels."
    return Table("predicted_classes", caption, ["Class", *(o.title for o in outputs)], rows)


def against_baseline(evaluation: Evaluation) -> Iterator[Block]:
    primary = evaluation.settings.primary_endpoint
    for role, differences in reversed(evaluation.differences.items()):
        titled = {
            wording.metric_title(metric) + (" (primary)" if metric == primary else ""): difference
            for metric, difference in differences.items()
        }
        yield Table(
            f"differences_{role}",
            f"{evaluation.title(role)} less the baseline, on the same cases.",
            ["Metric", "Difference", "p", "Holm p"],
            _test_rows(titled),
            _tests(differences),
        )
    if by_class := evaluation.class_differences:
        classes = evaluation.label_space.classes
        yield Table(
            "differences_by_class",
            f"Each class's sensitivity: {evaluation.title('model')} less the baseline.",
            ["Class", "Difference", "p", "Holm p"],
            _test_rows({classes[label]: one for label, one in by_class.items()}),
            "Holm's method corrects for the number of classes.",
        )


def _test_rows(differences: dict[str, Difference]) -> list[list[Cell]]:
    return [
        [title, one, p_cell(one.p), p_cell(one.adjusted_p)] for title, one in differences.items()
    ]


def p_cell(value: float | None) -> Cell:
    return None if value is None else Formatted(value, wording.p_value(value))


def _tests(differences: dict[str, Difference]) -> str:
    metrics_by_test: dict[str, list[str]] = {}
    for metric, difference in differences.items():
        if difference.test:
            metrics_by_test.setdefault(difference.test, []).append(wording.metric_name(metric))
    if len(metrics_by_test) < 2:
        return "".join(f"Test: {test}." for test in metrics_by_test)
    tests = (f"{test} for {', '.join(metrics)}" for test, metrics in metrics_by_test.items())
    return f"Tests: {'; '.join(tests)}."
