"""The reporting guidelines' topics: what this report supplies, and what is left to the authors."""

from collections.abc import Iterator
from typing import Any

from medda.reporting.clinical.evaluation import Evaluation
from medda.reporting.document import Block, Paragraph, Table


def checklist(evaluation: Evaluation) -> Iterator[Block]:
    yield Paragraph(
        "The item numbers are those of TRIPOD+AI (Collins et al., BMJ 2024) and CLAIM (Tejani et "
        "al., Radiol Artif Intell 2024). The list is an aid to writing, is not complete, and makes "
        "no claim of compliance with either."
    )
    rows = [
        [f"{topic} ({_items(tripod, claim)})", supplied or "Nothing.", to_add]
        for topic, tripod, claim, supplied, to_add in _topics(evaluation)
    ]
    header = ["Topic", "This report supplies", "The authors must add"]
    yield Table("checklist", "Reporting topics.", header, rows)


def _items(tripod: str, claim: str) -> str:
    return "; ".join(filter(None, (tripod and f"TRIPOD+AI {tripod}", claim and f"CLAIM {claim}")))


def _topics(evaluation: Evaluation) -> list[tuple[str, str, str, Any, str]]:
    """Each with its items in TRIPOD+AI and in CLAIM, what is supplied, and what is to be added."""
    run, has_labels = evaluation.run, bool(evaluation.labelled)
    trained = run is not None and run.record.command == "train"
    adapted = run is not None and run.is_adapted
    has_history = run is not None and run.history is not None
    independence = "Evidence that no evaluated patient was used in development."
    if run is not None and run.record.transductive:
        independence = "A test on images that adaptation never saw."
    difference = "How the sites, scanners and patients differ; medda shift measures the images."
    if run is not None and run.record.simulated_shift:
        difference = "Results from a real second site: this is a stress test."
    if evaluation.is_internal:
        difference = "Results from a second site: this is internal validation."
    return [
        (
            "Intended use",
            "3b",
            "3",
            evaluation.settings.intended_use and "As stated on page one.",
            "Its users, and its place in the care pathway.",
        ),
        (
            "Aims",
            "4",
            "4",
            evaluation.acceptance and "The goals, and the verdict on each.",
            "When and why the aims were set.",
        ),
        (
            "Participants",
            "6a, 20b",
            "7, 36",
            "Sites, classes and what is known of age, sex and device.",
            "The setting, and any other characteristics that matter.",
        ),
        (
            "The model and its software",
            "7, 12g",
            "9, 22, 23",
            run and "The network, its preprocessing and the software's versions.",
            "How others can obtain it." if run else "The product, its version and its inputs.",
        ),
        (
            "Cut-off fixed in advance",
            "15",
            "22",
            "The operating point and its rule." if run else "The operating point that was used.",
            "Why it suits the clinical use." if run else "When and on which data it was chosen.",
        ),
        (
            "Independent test data; level of the split",
            "12a",
            "19, 20",
            trained and "The splits and their unit.",
            independence,
        ),
        (
            "How the final model was chosen",
            "12c",
            "26",
            trained and f"The settings{' and the training history' if has_history else ''}.",
            "Every other model or setting that was tried.",
        ),
        (
            "Intervals and their method",
            "12e, 23a",
            "29, 37",
            has_labels and "95% intervals, each with its method.",
            "The spread over training seeds.",
        ),
        (
            "Confusion counts; failure analysis",
            "",
            "38, 39",
            has_labels and "Confusion matrices.",
            "A clinical review of the errors.",
        ),
        (
            "Calibration and clinical utility",
            "12e",
            "",
            evaluation.can_judge_calibration and "Calibration and decision curves.",
            "The thresholds that matter in practice.",
        ),
        (
            "Subgroups, sites, devices",
            "12d, 23a, 23b",
            "",
            evaluation.subgroups and f"Results by {', '.join(evaluation.subgroups)}.",
            "Which subgroups were planned beforehand.",
        ),
        (
            "Case flow; missing inputs",
            "11, 20a",
            "12, 35",
            "A flow diagram, with the reasons for exclusion.",
            "Eligibility, dates, and exclusions before the data reached medda.",
        ),
        ("Sample size", "10", "21", "The numbers of cases.", "How the size was decided."),
        (
            "How the external data differ",
            "16, 20c",
            "33",
            has_labels
            and evaluation.source_metrics
            and "The change in performance from the source.",
            difference,
        ),
        (
            "Reference standard",
            "8a–8c",
            "14–18",
            None,
            "Who labelled the cases, how, and blind to what.",
        ),
        (
            "Model updating",
            "12f, 24",
            "",
            adapted and "The adaptation method.",
            "When the model will be updated or checked again.",
        ),
    ]
