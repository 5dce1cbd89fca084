"""Every case of a run, with its site, unit, split and labels."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from medda.data import leaks, splits
from medda.data.cases import SPLITS, Cases
from medda.data.cohort import Cohort
from medda.data.identities import person_key
from medda.data.new_cases import TrainingSet, are_copies
from medda.data.notes import Notes
from medda.data.pixels import MemberThumbnails, Pixels, require_pixels, settled_for
from medda.data.source_sites import source_sites
from medda.errors import InputError, some_of
from medda.imaging.settings import Preprocessing
from medda.label_space import LabelSpace
from medda.names import NamedColumns
from medda.runs.card import Labelling, ModelCard
from medda.runs.seen import SeenImages

LABELLED = "the image, or another of the patient, was trained on with its label"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CaseSet:
    """Cases with their pixels, ordered by content and never by path."""

    cases: Cases
    pixels: Pixels
    labels: NDArray[np.int64]
    """As the study's label space encodes them: -1 is unknown."""

    @classmethod
    def of(cls, cohort: Cohort, rows: pd.DataFrame) -> Self:
        return cls(cohort.cases_of(rows), cohort.pixels_of(rows), cohort.labels_of(rows))

    def select(self, indices: ArrayLike) -> "CaseSet":
        chosen = np.asarray(indices)
        return CaseSet(self.cases.select(chosen), self.pixels.select(chosen), self.labels[chosen])

    @property
    def thumbnails(self) -> MemberThumbnails:
        return self.pixels.member_thumbnails()

    def overlaps(self, other: "CaseSet") -> bool:
        """Whether they have a patient or an image in common."""
        patients = set(self.cases.table["patient"]) & set(other.cases.table["patient"])
        return bool(patients or set(self.pixels.digests) & set(other.pixels.digests))


@dataclass(frozen=True)
class SourceSplits:
    """The cases whose labels a run may use. No patient is in two of them."""

    train: CaseSet
    validation: CaseSet
    test: CaseSet
    """Only for reported results."""
    labelled_target: CaseSet | None
    """Target cases that are trained on with the source, and never scored."""
    sites: np.ndarray | None = None
    """If they are kept apart: that of each case of `train`, and then of `labelled_target`."""

    @classmethod
    def of(cls, cohort: Cohort) -> Self:
        # Only here may a label decide the order, which it does between equal images.
        rows = cohort.kept("source", "labelled_target").sort_values(["digest", "key", "label"])
        sets = {split: CaseSet.of(cohort, part) for split, part in rows.groupby("split")}
        sites = source_sites(cohort, rows) if cohort.data.sites_apart else None
        return cls(sets["train"], sets["validation"], sets["test"], sets.get("labelled"), sites)

    @property
    def training_cases(self) -> tuple[Pixels, np.ndarray]:
        """With their labels: the source's, and then any of the target's."""
        parts = [part for part in (self.train, self.labelled_target) if part]
        pixels = Pixels.concatenate([part.pixels for part in parts])
        return pixels, np.concatenate([part.labels for part in parts])

    @property
    def learnt_digests(self) -> list[str]:
        """Of the images that a model is trained or validated on."""
        parts = (self.train, self.labelled_target, self.validation)
        return [digest for part in parts if part for digest in part.pixels.digests]


@dataclass(frozen=True)
class Study:
    """All the data of one run."""

    labels: LabelSpace
    labelling: Labelling
    source: SourceSplits | None
    """None when a finished model is adapted."""
    target: Pixels | None
    """What adaptation sees: no labels, and no paths to hide them in."""
    evaluated: CaseSet
    """The test set; without one, the target; without either, the source's test split."""
    transductive: bool
    """Some evaluated patients or images are in `target` too."""
    simulated_shift: bool
    """A scanner profile altered some of the images."""
    synthetic: bool
    seen: SeenImages
    """What a model made from this study has seen."""
    case_flow: pd.DataFrame
    """The run's `cases.csv`: every case, its split, and the reason if it was excluded."""
    notes: tuple[str, ...]
    """What a reader of the results should know, free of identifiers and file names."""
    few_labels: CaseSet | None = None
    """Target cases whose labels a finished model is refitted to. Their patients are not scored."""
    whole_volumes: bool = False
    """`preprocessing.whole_volume`, as the source's images settled it."""

    @property
    def has_bags(self) -> bool:
        """Whether the model is to learn from cases of several images. A stray clip is no cause."""
        if self.source is None:
            return False
        train = self.source.train
        has_several = np.bincount(train.pixels.case_of) > 1
        is_meant = self.whole_volumes or any(ref.members for ref in train.cases.refs)
        return bool(has_several.mean() > (0 if is_meant else 0.5))

    @classmethod
    def assemble(cls, cohort: Cohort, preprocessing: Preprocessing, seed: int) -> Self:
        """Decode, check and divide a recipe's cases."""
        data = cohort.data
        refs = [cohort.cases.refs[row] for row in cohort.kept("source").index]
        preprocessing = settled_for(refs, preprocessing)
        cohort.decode(preprocessing, seed)
        leaks.keep_target_out_of_source(cohort)
        splits.split_source(cohort, seed)
        splits.split_target(cohort, seed)

        source = SourceSplits.of(cohort)
        target = cohort.pixels_of(cohort.kept("target")) if data.target else None
        scored = cohort.kept("test" if data.test else "target")
        evaluated = source.test if scored.empty else CaseSet.of(cohort, scored)
        transductive = leaks.is_transductive(cohort)
        _describe(cohort, scored)
        synthetic = source.train.cases.is_synthetic or evaluated.cases.is_synthetic
        return cls(
            labels=cohort.labels,
            labelling=cohort.labelling,
            source=source,
            target=target,
            evaluated=evaluated,
            transductive=transductive,
            simulated_shift=any(domain.settings.scanner for domain in cohort.domains),
            synthetic=synthetic,
            seen=SeenImages.of(source.learnt_digests, target.digests if target else (), synthetic),
            case_flow=cohort.case_flow(),
            notes=tuple(cohort.notes.sentences),
            whole_volumes=bool(preprocessing.whole_volume),
        )

    @classmethod
    def for_model(
        cls,
        model_folder: Path,
        card: ModelCard,
        target: str | Path,
        test: str | Path | None = None,
        columns: NamedColumns = None,
        *,
        labelled: str | Path | None = None,
        other_patients: bool = False,
    ) -> Self:
        """A new site for a finished model, which is scored on no labelled case it learnt from.

        The target stays whole, so no label decides what adaptation sees.
        """
        past = TrainingSet.of(model_folder, card)
        adapted_to = _decoded(past.read_alike(target, columns), card)
        given = _decoded(past.read_alike(test, columns), card) if test else adapted_to
        cases, reasons, notes = given.cases, pd.Series([""] * len(given.cases)), Notes()
        if cases.has_label.any():
            overlap = past.overlap(
                cases, given.pixels.digests, given.thumbnails, other_patients=other_patients
            )
            reasons = overlap.reasons.where(cases.has_label, "")
            overlap = replace(overlap, reasons=reasons)
            overlap.require_a_test(test or target, exclude_seen=True)
            for note in overlap.notes:
                notes.tell(note)
        few_labels = None
        if labelled is not None:
            few_labels = _with_labels(past.read_labelled(labelled, columns), card, labelled)
            reasons = reasons.mask(_of_the_same_people(given, few_labels, adapted_to), LABELLED)
            if (reasons != "").all():
                raise InputError(
                    f"Every patient of {test or target} is also in {labelled}, so none is left to "
                    "score. Give all the site's images as the target; they need no labels."
                )
        flow = cases.flow("test" if test else "target", reasons)
        if test:
            flow = pd.concat([adapted_to.cases.flow("target"), flow], ignore_index=True)
        evaluated = given.select(reasons == "")
        synthetic = card.synthetic or evaluated.cases.is_synthetic
        digests = adapted_to.pixels.digests
        seen = past.seen or SeenImages.of(None, digests, synthetic)
        if few_labels:
            flow = pd.concat([flow, few_labels.cases.flow("labelled_target")], ignore_index=True)
            seen = seen.trained_on(few_labels.pixels.digests)
        return cls(
            labels=card.labels,
            labelling=past.card.labelling,
            source=None,
            target=adapted_to.pixels,
            evaluated=evaluated,
            transductive=adapted_to.overlaps(evaluated),
            simulated_shift=False,
            synthetic=synthetic,
            seen=seen.adapted_to(digests),
            case_flow=flow,
            notes=(*notes.sentences, *evaluated.cases.notes),
            few_labels=few_labels,
        )


def _decoded(cases: Cases, card: ModelCard) -> CaseSet:
    pixels = require_pixels(cases.refs, card.preprocessing)
    order = sorted(range(len(cases)), key=pixels.digests.__getitem__)
    return CaseSet(cases, pixels, card.labels.encode(cases.table["label"])).select(order)


def _with_labels(cases: Cases, card: ModelCard, origin: str | Path) -> CaseSet:
    """A worklist may be half filled."""
    labelled = _decoded(cases.select(cases.has_label), card)
    if len(set(card.labels.combinations(labelled.labels))) < 2:
        raise InputError(
            f"Every label in {origin} is '{labelled.cases.table['label'][0]}', which cannot show "
            "where one class ends and another begins. Add cases of another class."
        )
    return labelled


def _of_the_same_people(cases: CaseSet, labelled: CaseSet, target: CaseSet) -> np.ndarray:
    """Whether each case shows a labelled patient, whom any of the three sets may name."""
    people = set(labelled.cases.table["patient"].map(person_key))
    for other in (target,) if cases is target else (target, cases):
        is_copy = are_copies(other.thumbnails, labelled.pixels)
        people |= set(other.cases.table["patient"][is_copy].map(person_key))
    return cases.cases.table["patient"].map(person_key).isin(people).to_numpy()


def _describe(cohort: Cohort, evaluated: pd.DataFrame) -> None:
    source = cohort.kept("source")
    sizes = ", ".join(f"{(source['split'] == name).sum():,} {name}" for name in SPLITS)
    unit, target = cohort.unit_of(source), f"{len(cohort.kept('target')):,}"
    log.info("Source cases: %s, divided by %s. Target cases: %s.", sizes, unit, target)
    labels = evaluated["label"]
    if unlabelled := int((labels < 0).sum()):
        cohort.notes.tell(f"{unlabelled:,} of the {len(labels):,} cases to score have no label.")
    if (absent := cohort.absent_classes(evaluated)) and unlabelled < len(labels):
        cohort.notes.warn(f"The cases to score include none of: {some_of(absent)}.")
