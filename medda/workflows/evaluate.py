"""`medda evaluate`: a finished model's results on labelled images that are new to it."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from medda.data.cache import stream_pixels
from medda.data.cases import Cases
from medda.data.classes import label_indices, match_labels, rename_classes
from medda.data.paths import locate
from medda.data.pixels import THUMBNAIL_SIDE
from medda.data.sources import find_adapter, read_cases
from medda.errors import InputError, some_of
from medda.files import cache_folder, new_folder
from medda.models.model import Model, model_folder
from medda.recipe.findings import FindingSettings
from medda.reporting.document import Report
from medda.runs.card import Labelling, ModelCard
from medda.runs.folder import RunFolder
from medda.runs.record import RunRecord
from medda.spilling import spill
from medda.tables import write_csv
from medda.training.finishing import _labelling
from medda.workflows.predict import open_model
from medda.workflows.report import write_run_report
from medda.workflows.running.overlap import NAMESAKE, Past
from medda.workflows.running.predictions import case_flow, is_synthetic, marked, prediction_table
from medda.workflows.running.provenance import Timings, now, package_versions
from medda.workflows.train import NamedColumns


class _Scored(NamedTuple):
    probabilities: np.ndarray
    digests: list[str]
    thumbnails: np.ndarray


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
        card = loaded.card
        if card.labelling == Labelling() and past.recipe:  # A card of format 1 does not say.
            card = card.model_copy(update={"labelling": _labelling(past.recipe.data)})
        given = _read_as_in_training(locate(data), card, columns)
        with timings.of("scoring"):
            scored = _score(loaded, given)
        with timings.of("overlap"):
            overlap = past.overlap(
                given,
                scored.digests,
                scored.thumbnails,
                card.preprocessing,
                by_name=not other_patients,
            )
        _require_a_test(given, overlap.reasons, str(data), exclude_seen)
        is_new = (overlap.reasons == "").to_numpy()
        cases = given.select(is_new)

        synthetic = card.synthetic or is_synthetic(cases)
        table = prediction_table(cases, card, scored.probabilities[is_new], synthetic)
        write_csv(table, folder.predictions)
        flow = case_flow({"test": given}).assign(
            split=np.where(is_new, "test", ""), excluded=overlap.reasons
        )
        write_csv(marked(flow, synthetic), folder.cases)
        card.write(folder.card)
        notes = [
            f"Scored with the {loaded.site} site's statistics.",
            *(f"Excluded {counted}." for counted in _counted(overlap.reasons)),
            other_patients and "The user stated that patients of the same name are other people.",
            overlap.unchecked,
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
            notes=tuple(filter(None, notes)),
        ).write(folder.record)
        return write_run_report(folder.root)


def _read_as_in_training(data: Path, card: ModelCard, columns: NamedColumns) -> Cases:
    """By the finding and the new names that the model's own tables were read with."""
    findings = FindingSettings.model_validate(card.labelling.findings)
    is_folder = data.is_dir() and not find_adapter(data)
    cases = read_cases(data, findings=None if is_folder else findings, columns=columns)
    if is_folder and findings.finding and (label_indices(cases, card.classes) < 0).any():
        cases = read_cases(data, findings=findings)
    if (cases.table["label"] == "").all():
        raise InputError(
            f"{data} has no labels to score against. Give class folders or a manifest with a "
            f"'{findings.finding or 'label'}' column, name it with --column label=NAME, or use "
            "`medda predict`."
        )
    return match_labels(rename_classes(cases, card.labelling.rename), card.classes, str(data))


def _score(model: Model, cases: Cases) -> _Scored:
    """The images stream through once, and none stays in the cache."""
    probabilities, digests = [], []

    def thumbnails() -> Iterator[bytes]:
        for chunk in stream_pixels(cases.refs, model.card.preprocessing):
            probabilities.append(model.probabilities(chunk))
            digests.extend(chunk.digests)
            yield chunk.thumbnails(np.arange(chunk.case_count)).tobytes()

    spilled = spill(thumbnails(), 1, cache_folder("pixels")).view(np.uint8)
    shape = (-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE)
    return _Scored(np.concatenate(probabilities), digests, spilled.reshape(shape))


def _require_a_test(cases: Cases, reasons: pd.Series, data: str, exclude_seen: bool) -> None:
    is_seen = reasons != ""
    has_others = (cases.table["label"][~is_seen] != "").any()
    if not is_seen.any() or (exclude_seen and has_others):
        return
    remedy = "Give images that are new to the model."
    if has_others:
        remedy = f"Add --exclude-seen to score the other {(~is_seen).sum():,}."
    if (reasons == NAMESAKE).any():
        remedy += " If the equal names are a coincidence, add --other-patients."
    raise InputError(
        f"{data} is no test of this model. For {'; for '.join(_counted(reasons))}. {remedy}\n  "
        + some_of(cases.table["path"][is_seen].tolist(), 5, "\n  ")
    )


def _counted(reasons: pd.Series) -> list[str]:
    counts = reasons[reasons != ""].value_counts()
    return [f"{count:,} of {len(reasons):,} cases: {reason}" for reason, count in counts.items()]
