"""`medda evaluate`: a finished model's results on labelled images that are new to it."""

from pathlib import Path

import numpy as np

from medda.files import new_folder
from medda.models.model import model_folder
from medda.reporting.document import Report
from medda.runs.folder import RunFolder
from medda.runs.record import RunRecord
from medda.tables import write_csv
from medda.workflows.predict import open_model
from medda.workflows.report import write_run_report
from medda.workflows.running.new_cases import (
    overlap_notes,
    read_labelled,
    require_a_test,
    score_and_check,
)
from medda.workflows.running.overlap import Past
from medda.workflows.running.predictions import case_flow, is_synthetic, marked, prediction_table
from medda.workflows.running.provenance import Timings, now, package_versions
from medda.workflows.train import NamedColumns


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
        folder, timings = RunFolder(draft), Timings()
        loaded, past = open_model(model, site, device), Past.of(model_folder(model))
        card = past.labelled(loaded.card)
        given = read_labelled(data, card, columns)
        with timings.of("scoring"):
            probabilities, overlap = score_and_check(
                loaded, past, given, by_name=not other_patients
            )
        require_a_test(given, overlap.reasons, data, exclude_seen=exclude_seen)
        is_new = (overlap.reasons == "").to_numpy()
        cases = given.select(is_new)

        synthetic = card.synthetic or is_synthetic(cases)
        table = prediction_table(cases, card, probabilities[is_new], synthetic)
        write_csv(table, folder.predictions)
        flow = case_flow({"test": given}).assign(
            split=np.where(is_new, "test", ""), excluded=overlap.reasons
        )
        write_csv(marked(flow, synthetic), folder.cases)
        card.write(folder.card)
        notes = [
            f"Scored with the {loaded.site} site's statistics.",
            *overlap_notes(overlap.reasons, overlap.unchecked, other_patients),
            *cases.notes,
        ]
        is_adapted = loaded.site == "target" or card.method != "source_only"
        RunRecord(
            command="evaluate",
            created=now(),
            method=card.method,
            synthetic=synthetic,
            transductive=is_adapted and bool(overlap.adapted_to[is_new].any()),
            simulated_shift=False,
            unit=cases.unit,
            packages=package_versions(),
            hardware=f"{next(loaded.network.parameters()).device.type}, float32",
            fingerprints={},
            timings=timings,
            notes=tuple(notes),
        ).write(folder.record)
        return write_run_report(folder.root)
