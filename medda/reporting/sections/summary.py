"""The first screen, and the paired tests behind its verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from medda.metrics.comparison import Difference
from medda.metrics.summary import HEADLINE
from medda.reporting import wording
from medda.reporting.document import Block, Cell, Formatted, Paragraph, Table, Tone
from medda.reporting.evaluation import Cohort, Role
from medda.reporting.findings import find
from medda.reporting.results import Estimates, Results

TONES: dict[str | None, Tone] = {
    "helped": "good",
    "mixed": "bad",
    "harmed": "bad",
    "missed": "bad",
    "inconclusive": "neutral",
    None: "neutral",
}


def summary(results: Results) -> Iterator[Block]:
    findings = find(results)
    yield Paragraph(findings.verdict.sentence, TONES[findings.verdict.outcome])
    yield from (Paragraph(warning, "warning") for warning in findings.warnings)
    if results.labelled:
        run = results.evaluation.run
        how = ", transductive" if run and run.record.transductive else ""
        yield side_by_side(
            "summary",
            f"Performance on {describe(results.labelled)}{how}.",
            results,
            {role: results.metrics(role) for role in results.assessments},
        )
    else:
        yield from source_table(results)
        yield _predicted_classes(results.evaluation.cohort)
    yield from (Paragraph(note, "note") for note in findings.notes)


def describe(cohort: Cohort) -> str:
    cases = wording.counted(len(cohort), "case")
    if cohort.unit in ("case", "image") and cohort.patient_count == len(cohort):
        return cases
    return f"{cases} from {wording.counted(cohort.patient_count, cohort.unit)}"


def side_by_side(
    name: str,
    caption: str,
    results: Results,
    estimates: dict[Role, Estimates],
    metrics: Sequence[str] = HEADLINE,
) -> Table:
    """A row for each metric and a column for each model."""
    rows: list[list[Cell]] = [
        [row_title(metric, results), *(column[metric] for column in estimates.values())]
        for metric in metrics
    ]
    cohort = results.labelled
    if cohort.positive is None:
        pooled = [wording.metric_name(name) for name in ("accuracy", "mcc") if name in metrics]
        exception = f", except for {' and '.join(pooled)}" if pooled else ""
        note = f"Means over the classes, each against the rest{exception}."
    else:
        note = f"The positive class is '{cohort.classes[cohort.positive]}'."
    return Table(name, caption, ["Metric", *map(results.title, estimates)], rows, note)


def row_title(metric: str, results: Results) -> str:
    settings = results.evaluation.settings
    title = wording.metric_title(metric)
    if metric.endswith("_at_prevalence"):
        return f"{metric[:3].upper()} at prevalence {settings.prevalence:g}"
    if metric == "sensitivity_at_specificity":
        return f"{title} {settings.fixed_specificity:g} (exploratory)"
    if metric == "specificity_at_sensitivity":
        return f"{title} {settings.fixed_sensitivity:g} (exploratory)"
    return title


def source_table(results: Results) -> Iterator[Table]:
    if not (results.source and (run := results.evaluation.run)):
        return
    if run.source:
        caption = f"Internal testing on the source: {describe(run.source)}."
        yield side_by_side("source", caption, results, results.source)
        return
    # Adapting without the source's images cannot renew the figures that a model carries.
    table = side_by_side(
        "source",
        "Internal testing on the source, when the model was first trained.",
        results,
        {"model": next(iter(results.source.values()))},
    )
    yield replace(table, header=["Metric", "As first trained"])


def _predicted_classes(cohort: Cohort) -> Table:
    outputs = cohort.outputs.values()
    rows: list[list[Cell]] = [
        [name, *(int((output.predictions == index).sum()) for output in outputs)]
        for index, name in enumerate(cohort.classes)
    ]
    caption = f"Predictions for the {describe(cohort)} without labels."
    return Table("predicted_classes", caption, ["Class", *(o.title for o in outputs)], rows)


def comparison(results: Results) -> Iterator[Block]:
    primary = results.evaluation.settings.primary_endpoint
    for role, differences in reversed(results.differences.items()):
        titled = {
            wording.metric_title(metric) + (" (primary)" if metric == primary else ""): difference
            for metric, difference in differences.items()
        }
        yield Table(
            f"differences_{role}",
            f"{results.title(role)} less the baseline, on the same cases.",
            ["Metric", "Difference", "p", "Holm p"],
            _test_rows(titled),
            _tests(differences),
        )
    if by_class := results.class_differences:
        yield Table(
            "differences_by_class",
            f"Each class's sensitivity: {results.title('model')} less the baseline.",
            ["Class", "Difference", "p", "Holm p"],
            _test_rows({results.labelled.classes[index]: one for index, one in by_class.items()}),
            "Holm's method corrects for the number of classes.",
        )


def _test_rows(differences: dict[str, Difference]) -> list[list[Cell]]:
    return [
        [
            title,
            one,
            *(
                None if p is None else Formatted(p, wording.p_value(p))
                for p in (one.p, one.adjusted_p)
            ),
        ]
        for title, one in differences.items()
    ]


def _tests(differences: dict[str, Difference]) -> str:
    metrics_by_test: dict[str, list[str]] = {}
    for metric, difference in differences.items():
        if difference.test:
            metrics_by_test.setdefault(difference.test, []).append(wording.metric_name(metric))
    if len(metrics_by_test) < 2:
        return "".join(f"Test: {test}." for test in metrics_by_test)
    tests = (f"{test} for {', '.join(metrics)}" for test, metrics in metrics_by_test.items())
    return f"Tests: {'; '.join(tests)}."
