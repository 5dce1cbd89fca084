"""The reporting guidelines' topics: what this report supplies, and what is left to the authors."""

from collections.abc import Iterator
from typing import Any

from medda.reporting.clinical.evaluation import Evaluation
from medda.reporting.document import Block, Paragraph, Table

STARD, TRIPOD, CLAIM = "STARD-AI", "TRIPOD+AI", "CLAIM"
ALL = STARD, TRIPOD, CLAIM


def checklist(evaluation: Evaluation) -> Iterator[Block]:
    yield Paragraph(
        "These topics come from STARD-AI, TRIPOD+AI and CLAIM. The list is an aid to writing, is "
        "not complete, and makes no claim of compliance with any of them."
    )
    rows = [
        [f"{topic} ({', '.join(guidelines)})", supplied or "Nothing.", to_add]
        for topic, guidelines, supplied, to_add in _topics(evaluation)
    ]
    header = ["Topic", "This report supplies", "The authors must add"]
    yield Table("checklist", "Reporting topics.", header, rows)


def _topics(evaluation: Evaluation) -> list[tuple[str, tuple[str, ...], Any, str]]:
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
            "Cut-off fixed in advance",
            (STARD, TRIPOD),
            "The operating point and its rule." if run else "The operating point that was used.",
            "Why it suits the clinical use." if run else "When and on which data it was chosen.",
        ),
        (
            "Independent test data; level of the split",
            ALL,
            trained and "The splits and their unit.",
            independence,
        ),
        (
            "How the final model was chosen",
            ALL,
            trained and f"The settings{' and the training history' if has_history else ''}.",
            "Every other model or setting that was tried.",
        ),
        (
            "Intervals and their method",
            ALL,
            has_labels and "95% intervals, each with its method.",
            "The spread over training seeds.",
        ),
        (
            "Confusion counts; failure analysis",
            (STARD, CLAIM),
            has_labels and "Confusion matrices.",
            "A clinical review of the errors.",
        ),
        (
            "Calibration and clinical utility",
            (TRIPOD,),
            evaluation.can_judge_calibration and "Calibration and decision curves.",
            "The thresholds that matter in practice.",
        ),
        (
            "Subgroups, sites, devices",
            ALL,
            evaluation.subgroups and f"Results by {', '.join(evaluation.subgroups)}.",
            "Which subgroups were planned beforehand.",
        ),
        (
            "Case flow; missing inputs",
            ALL,
            "Counts, with the reasons for exclusion.",
            "Eligibility, dates, and exclusions before the data reached medda.",
        ),
        ("Sample size", ALL, "The numbers of cases.", "How the size was decided."),
        (
            "How the external data differ",
            ALL,
            has_labels
            and evaluation.source_metrics
            and "The change in performance from the source.",
            difference,
        ),
        (
            "Reference standard",
            (STARD, CLAIM),
            None,
            "Who labelled the cases, how, and blind to what.",
        ),
        (
            "Model updating",
            (TRIPOD,),
            adapted and "The adaptation method.",
            "When the model will be updated or checked again.",
        ),
    ]
