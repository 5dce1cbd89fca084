"""Cases given to a finished model: read as its own were, and told from those it has seen."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Self

import numpy as np
import pandas as pd

from medda.array_store import spill
from medda.data.bags import bagged_for
from medda.data.cases import Cases
from medda.data.duplicates import duplicate_groups, find_duplicates
from medda.data.findings import match_findings, rename_findings
from medda.data.identities import person_key
from medda.data.labelling import match_labels, rename_classes
from medda.data.paths import locate
from medda.data.pixels import THUMBNAIL_SIDE, MemberThumbnails, Pixels, load_pixels, stream_pixels
from medda.data.sources import find_adapter, read_cases
from medda.errors import InputError, some_of
from medda.findings import Findings
from medda.imaging.discovery import ref_for
from medda.names import NamedColumns, fold
from medda.recipe.data import DataSettings, FindingSettings, SeveralFindings
from medda.recipe.loading import load_recipe
from medda.runs.calibrated import CalibrationFolder
from medda.runs.card import Labelling, ModelCard
from medda.runs.run import Run
from medda.runs.seen import SeenImages
from medda.tables import read_table

CALIBRATION = "calibration"
FLOW_COLUMNS = ["path", "patient", "site", "split"]
LEARNT_SPLITS = ("train", "validation", "labelled")
IMAGE = "the model was trained or validated on the image, or on a copy"
PATIENT = "the model was trained or validated on another image of the patient"
CALIBRATED = "the model was calibrated on the image, or on another of the patient"
CALIBRATED_NAMESAKE = "the model was calibrated on a patient of the same name"
NAMESAKE = "the model was trained or validated on a patient or a file of the same name"

ScoreEach = Callable[[Iterable[Pixels]], Iterable[tuple[Pixels, np.ndarray]]]


@dataclass(frozen=True)
class Overlap:
    """What some cases have in common with those that a model was made from."""

    cases: Cases
    reasons: pd.Series
    """Why each case is no test of the model; empty where it is one."""
    adapted_to: pd.Series
    """Whether the case or its patient was seen without a label."""
    unchecked: str | None
    """A note on what there was no means to check."""
    other_patients: bool
    digests: list[str]
    """Of the cases' pixels."""

    @property
    def is_new(self) -> np.ndarray:
        return (self.reasons == "").to_numpy()

    @property
    def is_learnt(self) -> np.ndarray:
        """Cases that only set an earlier threshold may set the next."""
        return self.reasons.isin([IMAGE, PATIENT, NAMESAKE]).to_numpy()

    @property
    def notes(self) -> list[str]:
        notes = [f"Excluded {counted}." for counted in self._counted()]
        if self.other_patients:
            notes.append("The user stated that patients of the same name are other people.")
        return [*notes, self.unchecked] if self.unchecked else notes

    def require_a_test(self, data: str | Path, *, exclude_seen: bool) -> None:
        """Refuse cases that were seen; with `exclude_seen`, only if no labelled one is left."""
        is_new, table = self.is_new, self.cases.table
        has_others = (table["label"][is_new] != "").any()
        if is_new.all() or (exclude_seen and has_others):
            return
        remedy = "Give images that are new to the model."
        if has_others:
            remedy = f"Add --exclude-seen to score the other {is_new.sum():,}."
        if self.reasons.isin([NAMESAKE, CALIBRATED_NAMESAKE]).any():
            remedy += " If the equal names are a coincidence, add --other-patients."
        raise InputError(
            f"{data} is no test of this model. For {'; for '.join(self._counted())}. {remedy}\n  "
            + some_of(table["path"][~is_new].tolist(), 5, "\n  ")
        )

    def _counted(self) -> list[str]:
        counts, total = self.reasons[~self.is_new].value_counts(), len(self.reasons)
        return [f"{count:,} of {total:,} cases: {reason}" for reason, count in counts.items()]


@dataclass(frozen=True)
class TrainingSet:
    """What a model folder, and the run around it if it is still there, tell of the model's data."""

    card: ModelCard
    """The model's, with its labelling even if it is of format 1."""
    seen: SeenImages | None
    case_flow: pd.DataFrame
    """The `cases.csv` of its run or its calibration, with whole paths."""
    data: DataSettings

    @classmethod
    def of(cls, model_folder: Path, card: ModelCard) -> Self:
        seen, run = SeenImages.beside(model_folder), Run.around(model_folder)
        if run is None:
            flow = pd.DataFrame(columns=FLOW_COLUMNS, dtype=str)
            if calibration := CalibrationFolder.around(model_folder):
                flow = read_table(calibration.cases, FLOW_COLUMNS)[FLOW_COLUMNS]
            return cls(card, seen, flow, DataSettings())
        flow, data = read_table(run.cases, FLOW_COLUMNS)[FLOW_COLUMNS], load_recipe(run.recipe).data
        flow["patient"] = flow["patient"].mask(flow["patient"] == flow["path"], "")
        flow["path"] = [str(run.folder / path) for path in flow["path"]]
        if card.labelling == Labelling():  # In format 1, only the run's recipe tells it.
            card = card.model_copy(update={"labelling": data.labelling})
        return cls(card, seen, flow, data)

    def site_names(self, least_patients: int) -> list[str]:
        """The hospitals that the model was developed at, as far as its run names them."""
        flow = self.case_flow
        learnt = flow[flow["split"].isin(["train", "validation"]) & (flow["site"] != "")]
        people = learnt["patient"].mask(learnt["patient"] == "", learnt["path"])
        counts = people.groupby(learnt["site"]).nunique()
        return list(counts.index[counts >= least_patients])

    def read_alike(self, data: str | Path, columns: NamedColumns = None) -> Cases:
        return read_as_labelled(self.card, data, columns)

    def read_labelled(self, data: str | Path, columns: NamedColumns = None) -> Cases:
        cases = self.read_alike(data, columns)
        if not cases.has_label.any():
            column = self.card.labelling.findings.get("finding", "label")
            raise InputError(
                f"{data} has no labels to score against. Give class folders or a manifest with a "
                f"'{column}' column, name it with --column label=NAME, or use `medda predict`."
            )
        return cases

    def score_and_check(
        self, cases: Cases, score: ScoreEach, *, other_patients: bool
    ) -> tuple[np.ndarray, Overlap]:
        """Take both in one pass. The images stream; none stays in the cache."""
        scores: list[np.ndarray] = []
        digests: list[str] = []
        owners = []

        def thumbnails() -> Iterator[bytes]:
            for chunk, rows in score(stream_pixels(cases.refs, self.card.preprocessing)):
                scores.append(rows)
                read, case_of = chunk.member_thumbnails()
                owners.append(len(digests) + case_of)
                digests.extend(chunk.digests)
                yield read(np.arange(len(case_of))).tobytes()

        small = spill(thumbnails()).reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE)
        members = MemberThumbnails(small.__getitem__, np.concatenate(owners))
        overlap = self.overlap(cases, digests, members, other_patients=other_patients)
        return np.concatenate(scores), overlap

    def overlap(
        self,
        cases: Cases,
        digests: list[str],
        thumbnails: MemberThumbnails,
        *,
        other_patients: bool,
    ) -> Overlap:
        """Equal names are only a sign of one patient: `other_patients` passes them over."""
        table = pd.DataFrame(cases.known_columns()).assign(path=cases.table["path"])
        flow, by_name = self.case_flow, not other_patients
        learnt, calibrated = (
            flow[flow["split"].isin(some)] for some in (LEARNT_SPLITS, [CALIBRATION])
        )
        adapted_to = flow[flow["split"] == "adaptation"]
        kept_apart = flow[flow["split"].isin(["adaptation", "test"])]
        originals, gone = self._originals(learnt["path"])

        marks = pd.Series(self.seen.marks(digests) if self.seen else digests)
        labelled = self.seen.labelled if self.seen else None
        is_image = marks.isin(labelled or ()) | are_copies(thumbnails, originals)
        is_adapted_to = marks.isin(self.seen.unlabelled if self.seen else ())
        is_adapted_to |= _are_among(table["path"], adapted_to, learnt) & (self.seen is None)

        is_namesake = self._same_people(table, learnt)
        if labelled is None:  # Of a file that has moved, only the name is left.
            is_namesake |= _endings(table["path"], 2).isin(_endings(gone, 2))
        # The run has already told its own other cases from those that it learnt from.
        is_namesake &= ~(is_adapted_to | _are_among(table["path"], kept_apart, learnt))
        is_calibrated = marks.isin(self.seen.calibrated if self.seen else ())
        is_calibrated |= table["path"].isin(calibrated["path"])
        is_calibrated |= are_copies(thumbnails, self._originals(calibrated["path"])[0])
        is_calibrated |= self._same_people(table, table[is_calibrated])
        causes = {
            IMAGE: is_image,
            PATIENT: self._same_people(table, table[is_image]),
            NAMESAKE: is_namesake & by_name,
            CALIBRATED: is_calibrated,
            CALIBRATED_NAMESAKE: self._same_people(table, calibrated) & by_name,
        }
        reasons = np.select(list(causes.values()), list(causes), default="")
        is_adapted_to |= self._same_people(table, adapted_to) & by_name
        unchecked = _unchecked(labelled, learnt, gone)
        return Overlap(cases, pd.Series(reasons), is_adapted_to, unchecked, other_patients, digests)

    def _originals(self, paths: pd.Series) -> tuple[Pixels, pd.Series]:
        """The images that still lie where the run found them, and the paths of the others."""
        refs = {}
        for path in paths:
            with suppress(InputError, OSError):
                if (ref := ref_for(path)).files[0].exists():
                    refs[path] = ref
        pixels, unreadable = load_pixels(list(refs.values()), self.card.preprocessing)
        if self.seen and self.seen.labelled is not None:  # Another image may have taken a path.
            marks = pd.Series(self.seen.marks(pixels.digests), dtype=str)
            pixels = pixels.select(marks.isin(self.seen.labelled + self.seen.calibrated).to_numpy())
        found = [path for position, path in enumerate(refs) if position not in unreadable]
        return pixels, paths[~paths.isin(found)]

    def _same_people(self, cases: pd.DataFrame, others: pd.DataFrame) -> pd.Series:
        others = others[others["patient"] != ""]
        is_per_site = self.data.identifiers == "per_site"
        sites: dict[str, set[str]] = {}
        for patient, site in zip(others["patient"], others["site"], strict=True):
            sites.setdefault(person_key(patient), set()).add(fold(site) if is_per_site else "")

        def is_among(patient: str, site: str) -> bool:
            known = sites.get(person_key(patient), set())
            return bool(known & {"", fold(site)} if site else known)

        return pd.Series(map(is_among, cases["patient"], cases["site"]), dtype=bool)


def read_as_labelled(card: ModelCard, data: str | Path, columns: NamedColumns = None) -> Cases:
    """Other cases, read by the finding, the new names and the bags that the model's own were."""
    return bagged_for(card, _labelled_images(card, data, columns))


def _labelled_images(card: ModelCard, data: str | Path, columns: NamedColumns) -> Cases:
    labels, labelling = card.labels, card.labelling
    if isinstance(labels, Findings):
        cases = read_cases(data, findings=SeveralFindings.for_model(card), columns=columns)
        cases = rename_findings(cases, labelling.rename)
        return cases.with_notes(*match_findings(cases.table["label"], labels, str(data)))
    place, findings = locate(data), FindingSettings.model_validate(labelling.findings)
    is_folder = place.is_dir() and not find_adapter(place)
    cases = read_cases(place, findings=None if is_folder else findings, columns=columns)
    is_other = cases.has_label & (labels.encode(cases.table["label"]) < 0)
    if is_folder and findings.finding and is_other.any():
        cases = read_cases(place, findings=findings)
    return match_labels(rename_classes(cases, labelling.rename), labels, str(place))


def are_copies(thumbnails: MemberThumbnails, originals: Pixels) -> np.ndarray:
    """Whether each case has an image of `originals`, also resized, turned or in another format."""
    old = originals.member_thumbnails()
    count, total = len(thumbnails.case_of), len(thumbnails.case_of) + len(old.case_of)
    if total == count:
        return np.zeros(len(set(thumbnails.case_of)), bool)

    def read(positions: np.ndarray) -> np.ndarray:
        pooled = np.empty((len(positions), THUMBNAIL_SIDE, THUMBNAIL_SIDE), np.uint8)
        is_new = positions < count
        pooled[is_new] = thumbnails.read(positions[is_new])
        pooled[~is_new] = old.read(positions[~is_new] - count)
        return pooled

    groups = duplicate_groups(find_duplicates(read, total), total)
    return np.bincount(thumbnails.case_of, np.isin(groups[:count], groups[count:])) > 0


def _are_among(paths: pd.Series, rows: pd.DataFrame, rivals: pd.DataFrame) -> pd.Series:
    """By the path or, since a study's folder may have moved, by an ending that no rival has."""
    endings, own, others = (_endings(some, 3) for some in (paths, rows["path"], rivals["path"]))
    return paths.isin(rows["path"]) | (endings.isin(own) & ~endings.isin(others))


def _endings(paths: Iterable[str], parts: int) -> pd.Series:
    """The last parts of each path, whichever slashes it has."""
    ends = ("/".join(PureWindowsPath(path).parts[-parts:]) for path in paths)
    return pd.Series([*map(fold, ends)], dtype=str)


def _unchecked(labelled: object, learnt: pd.DataFrame, gone: pd.Series) -> str | None:
    remedy = "`medda audit` compares two sets of images."
    if learnt.empty and labelled is None:
        return (
            "Nothing lists what this model was trained on, so it was not checked that these "
            f"images and patients are new to it. {remedy}"
        )
    if learnt.empty:
        return (
            "The model was trained on none of these images. It holds nothing about its patients, "
            f"so other images of them, and altered copies, were not looked for. {remedy}"
        )
    if gone.empty:
        return None
    kind = "renamed" if labelled is None else "altered"
    return (
        f"{len(gone):,} training and validation images are no longer where the run found them, so "
        f"{kind} copies of them were not looked for. {remedy}"
    )
