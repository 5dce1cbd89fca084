"""Which cases a finished model has already seen, and so cannot be tested on."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from medda.data.cache import load_pixels
from medda.data.cases import Cases
from medda.data.duplicates import duplicate_groups, find_duplicates
from medda.data.identities import person_key
from medda.data.pixels import THUMBNAIL_SIDE, Pixels
from medda.errors import InputError
from medda.imaging.discovery import ref_for
from medda.imaging.settings import Preprocessing
from medda.names import fold
from medda.recipe.loading import load_recipe
from medda.recipe.schema import Recipe
from medda.runs.card import Labelling, ModelCard
from medda.runs.folder import RunFolder
from medda.runs.seen import SeenImages
from medda.tables import read_table
from medda.training.finishing import labelling_of

LEARNT_SPLITS = ("train", "validation", "labelled")
IMAGE = "the model was trained or validated on the image, or on a copy"
PATIENT = "the model was trained or validated on another image of the patient"
NAMESAKE = "the model was trained or validated on a patient or a file of the same name"


class Overlap(NamedTuple):
    reasons: pd.Series
    """Why each case is no test of the model; empty where it is one."""
    adapted_to: pd.Series
    """Whether the case or its patient was seen without a label."""
    unchecked: str | None
    """A note on what there was no means to check."""


@dataclass(frozen=True)
class Past:
    """What a model folder, and the run around it if it is still there, tell of its making."""

    seen: SeenImages | None
    recipe: Recipe | None
    cases: pd.DataFrame
    """The run's `cases.csv`, with whole paths."""

    @classmethod
    def of(cls, model: Path) -> Self:
        seen, run = SeenImages.beside(model), RunFolder.around(model)
        columns = ["path", "patient", "site", "split"]
        if run is None:
            return cls(seen, None, pd.DataFrame(columns=columns, dtype=str))
        cases = read_table(run.cases, columns)[columns]
        cases["patient"] = cases["patient"].mask(cases["patient"] == cases["path"], "")
        cases["path"] = [str(run.root / path) for path in cases["path"]]
        return cls(seen, load_recipe(run.recipe), cases)

    def labelled(self, card: ModelCard) -> ModelCard:
        """A card of format 1 does not say how its labels were read, but its run's recipe does."""
        if card.labelling != Labelling() or self.recipe is None:
            return card
        return card.model_copy(update={"labelling": labelling_of(self.recipe.data)})

    def overlap(
        self,
        cases: Cases,
        digests: list[str],
        thumbnails: np.ndarray,
        preprocessing: Preprocessing,
        *,
        by_name: bool,
    ) -> Overlap:
        """Equal names are only a sign of one patient: without `by_name`, they are passed over."""
        table = pd.DataFrame(cases.known_columns()).assign(path=cases.table["path"])
        learnt = self.cases[self.cases["split"].isin(LEARNT_SPLITS)]
        adapted_to = self.cases[self.cases["split"] == "adaptation"]
        kept_apart = self.cases[self.cases["split"].isin(["adaptation", "test"])]
        originals, gone = self._originals(learnt["path"], preprocessing)

        marks = pd.Series(self.seen.marks(digests) if self.seen else digests)
        labelled = self.seen.labelled if self.seen else None
        is_image = marks.isin(labelled or ()) | _are_copies(thumbnails, originals)
        is_adapted_to = marks.isin(self.seen.unlabelled if self.seen else ())
        is_adapted_to |= _are_among(table["path"], adapted_to, learnt) & (self.seen is None)

        is_namesake = self._same_people(table, learnt)
        if labelled is None:  # Of a file that has moved, only the name is left.
            is_namesake |= _endings(table["path"], 2).isin(_endings(gone, 2))
        # The run has already told its own other cases from those that it learnt from.
        is_namesake &= ~(is_adapted_to | _are_among(table["path"], kept_apart, learnt))
        reasons = np.select(
            [is_image, self._same_people(table, table[is_image]), is_namesake & by_name],
            [IMAGE, PATIENT, NAMESAKE],
            default="",
        )
        is_adapted_to |= self._same_people(table, adapted_to) & by_name
        return Overlap(pd.Series(reasons), is_adapted_to, _unchecked(labelled, learnt, gone))

    def _originals(
        self, paths: pd.Series, preprocessing: Preprocessing
    ) -> tuple[Pixels, pd.Series]:
        """The images that still lie where the run found them, and the paths of the others."""
        refs = {}
        for path in paths:
            with suppress(InputError, OSError):
                if (ref := ref_for(path)).files[0].exists():
                    refs[path] = ref
        pixels, unreadable = load_pixels(list(refs.values()), preprocessing)
        if self.seen and self.seen.labelled is not None:  # Another image may have taken a path.
            marks = pd.Series(self.seen.marks(pixels.digests), dtype=str)
            pixels = pixels.select(marks.isin(self.seen.labelled).to_numpy())
        found = [path for position, path in enumerate(refs) if position not in unreadable]
        return pixels, paths[~paths.isin(found)]

    def _same_people(self, cases: pd.DataFrame, others: pd.DataFrame) -> pd.Series:
        others = others[others["patient"] != ""]
        is_per_site = self.recipe is not None and self.recipe.data.identifiers == "per_site"
        sites: dict[str, set[str]] = {}
        for patient, site in zip(others["patient"], others["site"], strict=True):
            sites.setdefault(person_key(patient), set()).add(fold(site) if is_per_site else "")

        def is_among(patient: str, site: str) -> bool:
            known = sites.get(person_key(patient), set())
            return bool(known & {"", fold(site)} if site else known)

        return pd.Series(map(is_among, cases["patient"], cases["site"]), dtype=bool)


def _are_copies(thumbnails: np.ndarray, originals: Pixels) -> np.ndarray:
    """Whether each image is one of `originals`, also resized, turned or in another format."""
    count, total = len(thumbnails), len(thumbnails) + originals.case_count
    if total == count:
        return np.zeros(count, bool)

    def read(positions: np.ndarray) -> np.ndarray:
        pooled = np.empty((len(positions), THUMBNAIL_SIDE, THUMBNAIL_SIDE), np.uint8)
        is_new = positions < count
        pooled[is_new] = thumbnails[positions[is_new]]
        pooled[~is_new] = originals.thumbnails(positions[~is_new] - count)
        return pooled

    groups = duplicate_groups(find_duplicates(read, total), total)
    return np.isin(groups[:count], groups[count:])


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
