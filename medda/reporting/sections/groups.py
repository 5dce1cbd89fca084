"""Subgroups, and each site against the source."""

from collections.abc import Iterator

from medda.reporting import wording
from medda.reporting.document import Block, Cell, Formatted, Gallery, Paragraph, Table
from medda.reporting.figures.forest import Row, forest_charts
from medda.reporting.results import Estimates, Results, Subgroup
from medda.reporting.sections.summary import source_table

COMPARED = ("auc", "balanced_accuracy")


def sites(results: Results) -> Iterator[Block]:
    if results.labelled:
        yield from source_table(results)
        yield from site_table(results)


def site_table(results: Results) -> Iterator[Table]:
    """Each site's results and, where the source's are known, the change from them."""
    source = results.source.get("model") or results.source.get("baseline")
    each_site = results.subgroups.get("Site", [])
    if not (source or each_site):
        return
    overall = Subgroup("All evaluated", results.labelled, {"model": results.metrics("model")})
    header = ["Site", "Cases"]
    for metric in COMPARED:
        header += [wording.metric_title(metric)]
        header += [f"{wording.metric_title(metric)} less source"] if source else []
    rows = [
        [site.name, len(site.cohort), *_against_source(site.metrics["model"], source)]
        for site in (*each_site, overall)
    ]
    note = "A negative difference is a drop from the source's test split." if source else ""
    if source and "model" not in results.source:
        note += " The source's figures are from before adaptation."
    yield Table("sites", f"{results.title('model')} by site.", header, rows, note)


def _against_source(site: Estimates, source: Estimates | None) -> Iterator[Cell]:
    for metric in COMPARED:
        yield site[metric]
        if source:
            here, there = site[metric].value, source[metric].value
            yield (
                None
                if here is None or there is None
                else Formatted(here - there, wording.number(here - there, signed=True))
            )


def subgroups(results: Results) -> Iterator[Block]:
    if not results.subgroups:
        return
    yield Paragraph("Subgroup results are exploratory: no interval is widened for their number.")
    plotted = []
    for title, groups in results.subgroups.items():
        plotted += [Row(title), *(Row(g.name, len(g.cohort), g.metrics) for g in groups)]
    is_binary = results.labelled.positive is not None
    rates = ("sensitivity", "specificity") if is_binary else ("accuracy",)
    metrics = ("auc", "balanced_accuracy", *rates)
    primary = results.evaluation.settings.primary_endpoint
    drawn = COMPARED if primary in COMPARED else (primary, "auc")
    yield Gallery(forest_charts(results, plotted, drawn, "subgroups", "subgroup"))

    counts = ["Cases", wording.unit_title(results.labelled.unit)]
    counts += ["Positive"] if is_binary else []
    rows: list[list[Cell]] = [
        [f"{title}: {group.name}", *_counts(group), *(group.metrics["model"][m] for m in metrics)]
        for title, groups in results.subgroups.items()
        for group in groups
    ]
    header = ["Subgroup", *counts, *map(wording.metric_title, metrics)]
    note = "" if is_binary else "Means are over the classes that occur in the subgroup."
    yield Table("subgroups", f"{results.title('model')} by subgroup.", header, rows, note)


def _counts(group: Subgroup) -> list[int]:
    cohort = group.cohort
    positives = [] if cohort.positive is None else [int((cohort.labels == cohort.positive).sum())]
    return [len(cohort), cohort.patient_count, *positives]
