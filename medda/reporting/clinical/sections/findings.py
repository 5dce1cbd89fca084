"""The sections of a report on several findings. Each has a row for every finding."""

from collections import Counter
from collections.abc import Iterator

from medda.reporting import wording
from medda.reporting.clinical.evaluation import Evaluation, Group
from medda.reporting.clinical.findings import FindingsEvaluation
from medda.reporting.clinical.sections import board, methods
from medda.reporting.clinical.sections.groups import forest_plots
from medda.reporting.clinical.sections.summary import TONES, p_cell
from medda.reporting.document import Block, Cell, Formatted, Paragraph, Table, Tone

RATES = ("auc", "sensitivity", "specificity")
AT_THRESHOLD = ("ppv", "npv", "brier", "calibration_slope")
MEAN = "Mean"


def summary(results: FindingsEvaluation) -> Iterator[Block]:
    yield from _goals_in_words(results)
    yield Paragraph(results.verdict.sentence, TONES[results.verdict.outcome])
    yield from (Paragraph(warning, "warning") for warning in results.warnings)
    if results.scored:
        yield _findings_table(results)
        yield _forest(results, "auc")
    else:
        yield _flagged(results)
    yield board.particulars(results.whole)
    yield from (Paragraph(note, "note") for note in results.notes)


def _goals_in_words(results: FindingsEvaluation) -> Iterator[Block]:
    verdicts = {name: one["verdict"] for name, one in results.acceptance.items() if ":" in name}
    if counts := Counter(verdicts.values()):
        tally = ", ".join(f"{counts[v]} {v}" for v in ("missed", "undecided", "met") if v in counts)
        tone: Tone = "bad" if counts["missed"] else "neutral" if counts["undecided"] else "good"
        yield Paragraph(f"The findings' goals: {tally}.", tone)


def _findings_table(results: FindingsEvaluation) -> Table:
    whole, means = results.whole, results.means["model"]
    rows: list[list[Cell]] = [
        [name, len(one.labelled.of_class(1)), *(one.metrics("model")[metric] for metric in RATES)]
        for name, one in results.scored.items()
    ]
    rows.append([MEAN, None, *(means[metric] for metric in RATES)])
    header = ["Finding", "Positive", *map(wording.metric_title, RATES)]
    note = "For one finding's whole report, give medda report the option --finding NAME."
    if whole.has_baseline:
        header.append("Adaptation")
        for row, outcome in zip(rows, [*results.outcomes.values(), None], strict=True):
            row.append(outcome)
        note = f"Outcomes are corrected for the number of findings. {note}"
    how = ", transductive" if whole.run and whole.run.record.transductive else ""
    caption = f"{whole.title('model')} on {whole.labelled}{how}."
    return Table("findings", caption, header, rows, note)


def _forest(results: FindingsEvaluation, *metrics: str) -> Block:
    groups = [
        Group(name, one.labelled.of_class(1), {role: one.metrics(role) for role in one.assessments})
        for name, one in results.scored.items()
    ]
    overall = results.means["model"], "the mean over findings, and n counts positive cases"
    drawn = metrics if metrics[1:] else (*metrics, "balanced_accuracy")
    return forest_plots(results.whole, groups, drawn, "findings", "finding", overall)


def _flagged(results: FindingsEvaluation) -> Table:
    outputs = results.whole.cohort.outputs
    rows: list[list[Cell]] = [
        [name, *(int(one.cohort.outputs[role].predictions.sum()) for role in outputs)]
        for name, one in results.each.items()
    ]
    caption = f"Cases called positive, of {results.whole.cohort}."
    return Table("flagged", caption, ["Finding", *(one.title for one in outputs.values())], rows)


def goals(results: FindingsEvaluation) -> Iterator[Block]:
    tables = [
        (name, table) for name, one in results.each.items() for table in board.goal_table(one)
    ]
    if tables:
        _, first = tables[0]
        rows = [[f"{name}: {row[0]}", *row[1:]] for name, table in tables for row in table.rows]
        note = (
            f"{first.note} A goal for all findings is met only if each one meets it, which needs "
            "no correction for their number."
        )
        yield Table(first.name, first.caption, first.header, rows, note)


def against_baseline(results: FindingsEvaluation) -> Iterator[Block]:
    if not results.mean_differences:
        return
    each = [*results.differences.items(), (MEAN, results.mean_differences)]
    metrics = tuple(dict.fromkeys([results.settings.primary_endpoint, *RATES]))
    titles = [text for metric in metrics for text in (wording.metric_title(metric), "Holm p")]
    yield Table(
        "differences",
        f"{results.whole.title('model')} less the baseline, on the same cases.",
        ["Finding", *titles],
        [
            [name, *(c for m in metrics for c in (own[m], p_cell(own[m].adjusted_p)))]
            for name, own in each
        ],
        "Holm's method corrects each column's p-values for the number of findings. The intervals "
        "and the mean's p-values are not corrected.",
    )


def operating_points(results: FindingsEvaluation) -> Iterator[Block]:
    if not results.scored:
        return
    yield _forest(results, "sensitivity", "specificity")
    yield Table(
        "operating_points",
        "Each finding's threshold, what its decisions are worth here, and its calibration.",
        ["Finding", "Labelled", "Threshold", *map(wording.metric_title, AT_THRESHOLD)],
        [
            [name, len(one.labelled), _threshold(one), *map(one.metrics("model").get, AT_THRESHOLD)]
            for name, one in results.scored.items()
        ],
    )


def _threshold(evaluation: Evaluation) -> Cell:
    threshold = evaluation.cohort.outputs["model"].threshold
    return None if threshold is None else Formatted(threshold, f"{threshold:.4g}")


def at_source(results: FindingsEvaluation) -> Iterator[Block]:
    rows: list[list[Cell]] = [
        [name, source["auc"], one.metrics("model")["auc"]]
        for name, one in results.scored.items()
        if (source := one.source_metrics.get("model") or one.source_metrics.get("baseline"))
    ]
    if rows:
        caption = "AUC on the source's test split, and on the evaluated cases."
        yield Table("sites", caption, ["Finding", "Source", "Evaluated"], rows)


def subgroups(results: FindingsEvaluation) -> Iterator[Block]:
    rows: list[list[Cell]] = [
        [
            f"{name}, {title}: {group.name}",
            *(len(group.cohort), len(group.cohort.of_class(1))),
            *(group.metrics["model"][metric] for metric in RATES),
        ]
        for name, one in results.scored.items()
        for title, groups in one.subgroups.items()
        for group in groups
    ]
    if rows:
        yield Table(
            "subgroups",
            f"{results.whole.title('model')} by finding and subgroup.",
            ["Finding and subgroup", "Cases", "Positive", *map(wording.metric_title, RATES)],
            rows,
            "These are exploratory: no interval is widened for their number. Subgroups of under "
            f"{results.settings.smallest_group} {results.cohort.unit}s are not shown.",
            folded=True,
        )


def how_it_was_done(results: FindingsEvaluation) -> Iterator[Block]:
    yield methods.model_in_words(results.whole)
    if not results.scored:
        return
    sentences = [
        "Each finding was judged as a binary problem, on the cases where its label is known.",
        *methods.statistics(next(iter(results.scored.values()))),
        "Means give every scored finding the same weight, and resample the same patients for all.",
    ]
    if results.differences:
        sentences.append(
            "For each metric, Holm's method then corrected the findings' p-values for their "
            "number, in falls as in gains. A harmed finding makes the result mixed at best."
        )
    yield Paragraph(" ".join(sentences))
