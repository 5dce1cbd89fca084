"""`medda evaluate`: a finished model's results on labelled images."""

from pathlib import Path

from medda.data.classes import match_labels
from medda.data.sources import read_cases
from medda.errors import InputError
from medda.files import require_unused
from medda.reporting.document import Report
from medda.runs.folder import RunFolder
from medda.runs.record import RunRecord
from medda.tables import write_csv
from medda.workflows.predict import open_model, stream_probabilities
from medda.workflows.report import write_run_report
from medda.workflows.running.predictions import case_flow, is_synthetic, marked, prediction_table
from medda.workflows.running.provenance import Timings, now, package_versions

OVERLAP_NOTE = (
    "A saved model holds nothing about its patients, so it was not checked that these differ "
    "from those it was trained on or adapted to. `medda audit` compares two sets of images."
)


def evaluate(
    model: str | Path, data: str | Path, *, out: str | Path, site: str | None = None
) -> Report:
    """Score at the model's stored threshold; write predictions, metrics.json and report.html."""
    folder, timings = RunFolder(require_unused(Path(out))), Timings()
    cases = read_cases(data)
    if (cases.table["label"] == "").all():
        raise InputError(
            f"{data} has no labels to score against. Give class folders or a manifest with a "
            "'label' column, or use `medda predict`."
        )
    loaded = open_model(model, site)
    card = loaded.card
    cases = match_labels(cases, card.classes, str(data))
    with timings.of("scoring"):
        probabilities = stream_probabilities(loaded, cases)
    synthetic = card.synthetic or is_synthetic(cases)
    write_csv(prediction_table(cases, card, probabilities, synthetic), folder.predictions)
    write_csv(marked(case_flow({"test": cases}), synthetic), folder.cases)
    card.write(folder.card)
    RunRecord(
        command="evaluate",
        created=now(),
        method=card.method,
        synthetic=synthetic,
        transductive=False,
        simulated_shift=False,
        unit=cases.unit,
        packages=package_versions(),
        hardware=f"{next(loaded.network.parameters()).device.type}, float32",
        fingerprints={},
        timings=timings,
        notes=(f"Scored with the {loaded.site} site's statistics.", OVERLAP_NOTE, *cases.notes),
    ).write(folder.record)
    return write_run_report(folder.root)
