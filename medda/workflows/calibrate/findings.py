"""Calibrating several findings: each as a binary problem, on the cases where its label is known."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from medda.errors import InputError
from medda.reporting import wording
from medda.reporting.clinical.cohort import Cohort
from medda.reporting.clinical.scores import Scores
from medda.reporting.document import Block, Cell, Document, Formatted, Paragraph, Section, Table
from medda.runs.calibrated import SiteDecision


def decide_each(
    sites: Mapping[str, Scores],
    usable: Cohort,
    decide: Callable[[Scores, Cohort], SiteDecision],
    *,
    with_labels: bool,
) -> SiteDecision:
    """`usable` has the cases that may serve. A finding for which they do not suffice is kept."""
    decisions, refusals = {}, {}
    for name, site in sites.items():
        cohort = site.cohort()
        cohort = cohort.select(np.flatnonzero(np.isin(cohort.rows, usable.rows)))
        try:
            if with_labels and not (cohort := cohort.labelled()):
                raise InputError("No case has a label for it.")
            decisions[name] = decide(site, cohort)
        except InputError as refusal:
            refusals[name] = str(refusal)
    if not decisions:
        name, reason = next(iter(refusals.items()))
        raise InputError(f"No finding can be calibrated. {name}: {reason}")
    first = next(iter(decisions.values()))
    return SiteDecision(
        threshold=None,
        previous_threshold=None,
        classes=tuple(sites),
        positive_class=None,
        findings=decisions,
        refusals=refusals,
        **first.model_dump(include={"method", "origin", "synthetic", "guaranteed", "confidence"}),
    )


def findings_page(decision: SiteDecision, cohort: Cohort, notes: Sequence[str]) -> Document:
    def threshold(value: float | None) -> Cell:
        return None if value is None else Formatted(value, f"{value:.4g}")

    rows: list[list[Cell]] = [
        [
            name,
            *map(threshold, (one.previous_threshold, one.threshold)),
            *(one.patients, one.flagged, one.sensitivity, one.specificity),
        ]
        for name, one in decision.findings.items()
    ]
    header = ["Finding", "Threshold before", "Threshold", wording.unit_title(cohort.unit)]
    done = f"Calibrated: {len(rows)} of {wording.counted(len(decision.classes), 'finding')}."
    caveat = "These patients are now spent. Test the result on others: see `medda sample`."
    if decision.method == "alignment":
        caveat = "Alignment cannot change the AUC. Only labels can show that: see `medda sample`."
    blocks: list[Block] = [
        Paragraph(f"{done} {decision.origin}", "neutral"),
        *(
            Paragraph(f"{name} stays as it was. {why}", "warning")
            for name, why in decision.refusals.items()
        ),
        Table(
            "findings",
            "Each finding's threshold, and what it does on the cases that set it.",
            [*header, "Flagged", "Sensitivity", "Specificity"],
            rows,
            "Each guarantee holds for its own finding, and not for all at once."
            * bool(decision.guaranteed),
        ),
        *(Paragraph(note, "note") for note in (caveat, *notes)),
    ]
    return Document(
        title="Calibration at the site",
        subtitle=wording.counted(len(decision.classes), "finding"),
        synthetic=decision.synthetic,
        sections=[Section("Summary", blocks)],
        results=decision.model_dump(mode="json"),
        stem="calibration",
    )
