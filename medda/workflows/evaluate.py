"""`medda evaluate`: a finished model's results on labelled images that are new to it."""

from pathlib import Path

from medda.data.new_cases import TrainingSet
from medda.files import new_folder
from medda.methods import BASELINE
from medda.models.model import model_folder
from medda.names import NamedColumns
from medda.reporting.clinical.report import Report
from medda.runs.record import RunRecord, Timings
from medda.runs.run import Run, marked
from medda.tables import write_csv
from medda.workflows.predict import open_model, prediction_table
from medda.workflows.report import write_run_report


def evaluate(
    model: str | Path,
    data: str | Path,
    *,
    out: str | Path,
    site: str | None = None,
    columns: NamedColumns = None,
    device: str = "auto",
    exclude_seen: bool = False,
    other_patients: bool = False,
) -> Report:
    """Score at the model's stored threshold; write predictions, metrics.json and report.html.

    Images and patients that the model was trained or validated on are refused, or with
    `exclude_seen` left out. `other_patients` says that equal names are a coincidence.
    """
    with new_folder(Path(out).expanduser()) as draft:
        run, timings, loaded = Run(draft), Timings(), open_model(model, site, device)
        past = TrainingSet.of(model_folder(model), loaded.card)
        card, given = past.card, past.read_labelled(data, columns)
        with timings.of("scoring"):
            probabilities, overlap = past.score_and_check(
                given, loaded.probabilities, other_patients=other_patients
            )
        overlap.require_a_test(data, exclude_seen=exclude_seen)
        cases, probabilities = given.select(overlap.is_new), probabilities[overlap.is_new]

        synthetic = card.synthetic or cases.is_synthetic
        write_csv(prediction_table(cases, card, probabilities, synthetic), run.predictions)
        write_csv(marked(given.flow("test", overlap.reasons), synthetic), run.cases)
        card.write(run.card)
        is_adapted = loaded.site == "target" or card.method != BASELINE
        scored_with = f"Scored with the {loaded.site} site's statistics."
        RunRecord.of_now(
            command="evaluate",
            method=card.method,
            synthetic=synthetic,
            transductive=is_adapted and bool(overlap.adapted_to[overlap.is_new].any()),
            simulated_shift=False,
            unit=cases.unit,
            hardware=f"{next(loaded.network.parameters()).device.type}, float32",
            fingerprints={},
            timings=timings,
            notes=(scored_with, *overlap.notes, *cases.notes),
        ).write(run.record)
        return write_run_report(run.folder)
