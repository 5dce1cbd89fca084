"""Cases given to a finished model: read as its own were, and told from those it has seen."""

import logging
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
from medda.data.sets import CaseSet, with_pixels
from medda.data.sources import find_adapter, read_cases
from medda.errors import InputError, some_of
from medda.files import cache_folder
from medda.models.model import Model, model_folder
from medda.recipe.findings import FindingSettings
from medda.runs.card import ModelCard
from medda.runs.seen import SeenImages
from medda.spilling import spill
from medda.workflows.running.overlap import NAMESAKE, Overlap, Past
from medda.workflows.running.predictions import case_flow
from medda.workflows.train import NamedColumns, Place

log = logging.getLogger(__name__)


class NewSite(NamedTuple):
    """The images that a finished model is adapted to, and scored on."""

    card: ModelCard
    """The model's, with its labelling even if it is of format 1."""
    target: CaseSet
    scored: CaseSet
    flow: pd.DataFrame
    """The run's `cases.csv`."""
    notes: tuple[str, ...]
    seen_before: SeenImages | None


def read_new_site(
    model: str | Path,
    card: ModelCard,
    target: str | Path,
    test: Place = None,
    columns: NamedColumns = None,
    *,
    other_patients: bool = False,
) -> NewSite:
    """`test` or else `target` is scored, without the labelled cases that the model learnt from.

    The target stays whole, so no label decides what adaptation sees.
    """
    past = Past.of(model_folder(model))
    card = past.labelled(card)
    sets = {
        role: with_pixels(read_as_in_training(place, card, columns), card.preprocessing)
        for role, place in (("target", target), ("test", test))
        if place
    }
    role = "test" if test else "target"
    cases, pixels = sets[role].cases, sets[role].pixels
    reasons, notes = pd.Series([""] * len(cases)), []
    if (has_label := cases.table["label"] != "").any():
        thumbnails = pixels.thumbnails(np.arange(len(cases)))
        overlap = past.overlap(
            cases, pixels.digests, thumbnails, card.preprocessing, by_name=not other_patients
        )
        reasons = overlap.reasons.where(has_label, "")
        require_a_test(cases, reasons, test or target, exclude_seen=True)
        notes = overlap_notes(reasons, overlap.unchecked, other_patients)
    for note in notes:
        log.info("%s", note)
    is_new = (reasons == "").to_numpy()
    flow = case_flow({name: one.cases for name, one in sets.items()}).reset_index(drop=True)
    flow.loc[flow["domain"] == role, "excluded"] = reasons.to_numpy()
    flow["split"] = flow["split"].where(flow["excluded"] == "", "")
    scored = CaseSet(cases.select(is_new), pixels.select(is_new))
    return NewSite(card, sets["target"], scored, flow, (*notes, *scored.cases.notes), past.seen)


def read_as_in_training(data: str | Path, card: ModelCard, columns: NamedColumns) -> Cases:
    """By the finding and the new names that the model's own tables were read with."""
    place, findings = locate(data), FindingSettings.model_validate(card.labelling.findings)
    is_folder = place.is_dir() and not find_adapter(place)
    cases = read_cases(place, findings=None if is_folder else findings, columns=columns)
    is_other = (label_indices(cases, card.classes) < 0) & (cases.table["label"] != "")
    if is_folder and findings.finding and is_other.any():
        cases = read_cases(place, findings=findings)
    return match_labels(rename_classes(cases, card.labelling.rename), card.classes, str(place))


def read_labelled(data: str | Path, card: ModelCard, columns: NamedColumns) -> Cases:
    cases = read_as_in_training(data, card, columns)
    if (cases.table["label"] == "").all():
        raise InputError(
            f"{data} has no labels to score against. Give class folders or a manifest with a "
            f"'{card.labelling.findings.get('finding', 'label')}' column, name it with "
            "--column label=NAME, or use `medda predict`."
        )
    return cases


def score_and_check(
    model: Model, past: Past, cases: Cases, *, by_name: bool
) -> tuple[np.ndarray, Overlap]:
    """The probabilities, and what was seen before. The images stream; none stays in the cache."""
    probabilities, digests = [], []

    def thumbnails() -> Iterator[bytes]:
        for chunk in stream_pixels(cases.refs, model.card.preprocessing):
            probabilities.append(model.probabilities(chunk))
            digests.extend(chunk.digests)
            yield chunk.thumbnails(np.arange(chunk.case_count)).tobytes()

    spilled = spill(thumbnails(), 1, cache_folder("pixels")).view(np.uint8)
    small = spilled.reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE)
    overlap = past.overlap(cases, digests, small, model.card.preprocessing, by_name=by_name)
    return np.concatenate(probabilities), overlap


def require_a_test(
    cases: Cases, reasons: pd.Series, data: str | Path, *, exclude_seen: bool
) -> None:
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


def overlap_notes(reasons: pd.Series, unchecked: str | None, other_patients: bool) -> list[str]:
    notes = [f"Excluded {counted}." for counted in _counted(reasons)]
    if other_patients:
        notes.append("The user stated that patients of the same name are other people.")
    return [*notes, unchecked] if unchecked else notes


def _counted(reasons: pd.Series) -> list[str]:
    counts = reasons[reasons != ""].value_counts()
    return [f"{count:,} of {len(reasons):,} cases: {reason}" for reason, count in counts.items()]
