"""What a calibration did, and what it costs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from medda.metrics.summary import CALIBRATION, Extras, assess
from medda.reporting import wording
from medda.reporting.clinical.cohort import Cohort
from medda.reporting.clinical.scores import Scores
from medda.reporting.document import Block, Cell, Document, Formatted, Paragraph, Section, Table
from medda.runs.calibrated import LocalThreshold, SiteDecision

AT_THRESHOLD = ("sensitivity", "specificity")


def calibration_page(
    decision: SiteDecision, site: Scores, cohort: Cohort, notes: Sequence[str]
) -> Document:
    blocks: list[Block] = [Paragraph(" ".join(_outcome(decision, cohort)), "neutral")]
    blocks += [
        Paragraph(f"{one.name}: {one.refusal}", "warning")
        for one in decision.devices
        if one.refusal
    ]
    if decision.method == "alignment":
        caveat = (
            "Alignment cannot change the AUC, and assumes that the model tells the classes apart "
            "as well as at the reference. Only labels can show that: see `medda sample`."
        )
    else:
        blocks.append(_before_and_after(decision, cohort))
        caveat = "These patients are now spent. Test the result on others: see `medda sample`."
    if decision.devices:
        blocks.append(_devices(decision))
    left_out = (
        f"Left out: {len(labels):,} cases ({why})." for why, labels in cohort.unscored.items()
    )
    blocks += [Paragraph(note, "note") for note in (caveat, *left_out, *notes, *site.notes)]
    return Document(
        title="Calibration at the site",
        subtitle=str(site.label_space),
        synthetic=decision.synthetic,
        sections=[Section("Summary", blocks)],
        results=decision.model_dump(mode="json"),
        stem="calibration",
    )


def _outcome(decision: SiteDecision, cohort: Cohort) -> Iterator[str]:
    before, flagged = decision.previous_threshold, wording.percent(decision.flagged or 0)
    if decision.method != "recalibration":
        was = "" if before is None else f" (it was {before:g})"
        yield f"The threshold is {decision.threshold:g}{was}."
    if decision.method == "alignment":
        yield f"It flags {flagged} of the site's {cohort}, as the reference would."
    for rate, wanted in decision.guaranteed.items():
        kind, other = (
            ("positive", "specificity") if rate == "sensitivity" else ("negative", "sensitivity")
        )
        patients = wording.counted(decision.patients, f"{kind} {cohort.unit}")
        yield f"With 95% confidence it gives {wording.goal(rate, wanted)}, going by {patients}."
        if (cost := getattr(decision, other)) is None:
            yield f"Its cost in {other} is unknown, since the other class has no labelled case."
        else:
            yield f"The cost is a {other} of {wording.percent(cost)}; it flags {flagged} of cases."
    if decision.recalibration and decision.recalibration.origin:
        yield decision.recalibration.origin


def _before_and_after(decision: SiteDecision, cohort: Cohort) -> Table:
    before, labels = cohort.scored("model"), cohort.label_space
    after, metrics = before, [*(AT_THRESHOLD if labels.thresholded else ["balanced_accuracy"])]
    if decision.threshold is not None:
        after = replace(after, predictions=labels.decide_at(after.scores, decision.threshold))
    if local := decision.recalibration:
        after, metrics = (
            replace(after, scores=local.of_scores(after.scores)),
            [*metrics, *CALIBRATION],
        )
        if not labels.thresholded:
            after = replace(after, predictions=(after.scores / local.prevalence).argmax(axis=1))
    columns = {"Before": before, "After": after}
    if labels.thresholded and decision.previous_threshold is None and not local:
        del columns["Before"]
    bootstrap, extras = cohort.bootstrap(), Extras() if local else None
    estimates = [assess(scored, bootstrap, extras).metrics for scored in columns.values()]
    return Table(
        "calibration",
        f"On the {cohort} that were used.",
        ["Metric", *columns],
        [[wording.metric_title(name), *(each[name] for each in estimates)] for name in metrics],
        "What was fitted to these cases looks a little better on them than on new ones.",
    )


def _devices(decision: SiteDecision) -> Table:
    def cells(one: LocalThreshold) -> list[Cell]:
        if one.threshold is None:
            return [None] * (5 if decision.guaranteed else 3)
        own = [one.sensitivity, one.specificity] if decision.guaranteed else []
        return [Formatted(one.threshold, f"{one.threshold:g}"), one.patients, one.flagged, *own]

    rates = map(wording.metric_title, AT_THRESHOLD if decision.guaranteed else ())
    return Table(
        "devices",
        "Each device's own threshold.",
        ["Device", "Threshold", "Patients", "Flagged", *rates],
        [[one.name, *cells(one)] for one in decision.devices],
        "The threshold above is for these devices together, and holds for no single one.",
    )
