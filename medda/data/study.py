"""Every case of a run, with its site, unit, split and labels."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from medda.data import checks, leaks, splits
from medda.data.cache import require_pixels
from medda.data.cases import SPLIT_OF_ROLE, Cases
from medda.data.classes import match_labels, source_classes
from medda.data.decoding import decode_roster
from medda.data.domains import Domain, read_domains
from medda.data.new_cases import TrainingSet
from medda.data.notes import Notes
from medda.data.pixels import Pixels
from medda.data.roster import Roster
from medda.errors import some_of
from medda.imaging.settings import Preprocessing
from medda.label_space import LabelSpace
from medda.recipe.data import DataSettings
from medda.runs.card import Labelling, ModelCard
from medda.runs.seen import SeenImages
from medda.tables.columns import NamedColumns

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CaseSet:
    """Cases with their pixels, ordered by content and never by path."""

    cases: Cases
    pixels: Pixels
    labels: NDArray[np.int64]
    """As the study's label space encodes them: -1 is unknown, which the source's never are."""

    def select(self, indices: ArrayLike) -> "CaseSet":
        chosen = np.asarray(indices)
        return CaseSet(self.cases.select(chosen), self.pixels.select(chosen), self.labels[chosen])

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

    @classmethod
    def assemble(cls, data: DataSettings, preprocessing: Preprocessing, seed: int) -> Self:
        """List, check, decode and divide a recipe's data, or the phantom if it names none.

        Whatever needs no pixel is checked first.
        """
        labelling = data.labelling
        if not data.has_paths:
            data = _on_the_phantom(data)
        roster = _list_cases(data)
        labels = _label_space(roster, data.positive_class)
        pixels = decode_roster(roster, preprocessing, data.on_unreadable, seed)
        _divide(roster, pixels, data, seed)

        def case_set(rows: pd.DataFrame) -> CaseSet:
            chosen = pixels.select(rows["position"].to_numpy())
            return CaseSet(roster.cases_of(rows), chosen, rows["label"].to_numpy(np.int64, True))

        def labelled(rows: pd.DataFrame) -> CaseSet:
            return case_set(rows.sort_values(["digest", "key", "label"]))

        rows, few = roster.kept("source"), roster.kept("labelled_target")
        train, validation, test = (labelled(rows[rows["split"] == name]) for name in splits.SPLITS)
        source = SourceSplits(train, validation, test, labelled(few) if len(few) else None)
        target = case_set(roster.kept("target")).pixels if data.target else None
        scored = roster.kept("test" if data.test else "target")
        evaluated = case_set(scored) if len(scored) else test
        transductive = target is not None and leaks.is_transductive(roster)
        _describe(roster, scored)
        synthetic = train.cases.is_synthetic or evaluated.cases.is_synthetic
        parts = filter(None, (train, source.labelled_target, validation))
        learnt = [digest for part in parts for digest in part.pixels.digests]
        return cls(
            labels=labels,
            labelling=labelling,
            source=source,
            target=target,
            evaluated=evaluated,
            transductive=transductive,
            simulated_shift=any(domain.settings.scanner for domain in roster.domains),
            synthetic=synthetic,
            seen=SeenImages.of(learnt, target.digests if target else (), synthetic),
            case_flow=roster.as_table(),
            notes=tuple(roster.notes.sentences),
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
            thumbnails = given.pixels.thumbnails(np.arange(len(cases)))
            overlap = past.overlap(
                cases, given.pixels.digests, thumbnails, other_patients=other_patients
            )
            reasons = overlap.reasons.where(cases.has_label, "")
            overlap = replace(overlap, reasons=reasons)
            overlap.require_a_test(test or target, exclude_seen=True)
            for note in overlap.notes:
                notes.tell(note)
        flow = cases.flow("test" if test else "target", reasons)
        if test:
            flow = pd.concat([adapted_to.cases.flow("target"), flow], ignore_index=True)
        evaluated = given.select(reasons == "")
        synthetic = card.synthetic or evaluated.cases.is_synthetic
        digests = adapted_to.pixels.digests
        seen = past.seen or SeenImages.of(None, digests, synthetic)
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
        )


def _decoded(cases: Cases, card: ModelCard) -> CaseSet:
    pixels = require_pixels(cases.refs, card.preprocessing)
    order = sorted(range(len(cases)), key=pixels.digests.__getitem__)
    return CaseSet(cases, pixels, card.labels.encode(cases.table["label"])).select(order)


def _on_the_phantom(data: DataSettings) -> DataSettings:
    """The phantom's two sites, keeping what the recipe says that is not about its own dataset."""
    from medda.data.phantom import cached_phantom

    phantom = cached_phantom()
    kept = {"source", "target", "labelled_target_fraction", "validation_fraction", "test_fraction"}
    general = DataSettings(**{key: getattr(data, key) for key in kept})
    return general.with_paths(source=phantom.source, target=phantom.target)


def _list_cases(data: DataSettings) -> Roster:
    data.require_complete()
    notes = Notes()
    domains = read_domains(data, notes)
    classes = _settle_classes(domains, data.classes)
    roster = Roster(domains, classes, data.identifiers, notes)

    has_label = roster.cases.table["label"] != ""
    unwanted = roster.rows[has_label & (roster.rows["label"] < 0)]
    roster.exclude(unwanted, "the class is not in data.classes")
    if unwanted["role"].isin(["target", "test"]).any():
        notes.warn("Labels chose the target's cases, which a site with no labels could not do.")
    _exclude_unlabelled(roster, "source")
    _exclude_unlabelled(roster, "labelled_target")
    roster.rows["stated"] = splits.stated_splits(roster)
    for role in data.pools:
        checks.require_cases(roster, role)
    checks.require_known_patients(roster, "source")
    if data.labelled_target_fraction:
        checks.require_known_patients(roster, "target")
    checks.require_patients_of_each_class(roster)
    return roster


def _settle_classes(domains: Sequence[Domain], wanted: Sequence[str] | None) -> tuple[str, ...]:
    sources = [domain for domain in domains if domain.role == "source"]
    where = "The source " + " + ".join(dict.fromkeys(str(domain.path) for domain in sources))
    classes = source_classes(Cases.concatenate([part.cases for part in sources]), wanted, where)
    for domain in () if wanted else domains:
        match_labels(domain.cases, classes, domain.title)
    return classes


def _exclude_unlabelled(roster: Roster, role: str) -> None:
    rows = roster.kept(role)
    roster.exclude(rows[rows["label"] < 0], "no label")


def _label_space(roster: Roster, stated: str | None) -> LabelSpace:
    labels = LabelSpace.of(roster.classes, stated, "data.positive_class")
    if (positive := labels.positive_class) and stated is None:
        roster.notes.tell(f"The positive class is '{positive}', going by the classes' names.")
    return labels


def _divide(roster: Roster, pixels: Pixels, data: DataSettings, seed: int) -> None:
    for role in data.pools:
        checks.require_cases(roster, role)
    leaks.group_cases(roster, pixels.select(roster.kept()["position"].to_numpy()).thumbnails)
    leaks.keep_target_out_of_source(roster)
    checks.require_patients_of_each_class(roster)
    leaks.note_source_copies(roster)
    fractions = {"validation": data.validation_fraction, "test": data.test_fraction}
    splits.split_source(roster, fractions, seed)
    checks.require_usable_splits(roster)

    if data.labelled_target_fraction:
        splits.draw_labelled_target(roster, data.labelled_target_fraction, seed)
    leaks.keep_labelled_out_of_evaluation(roster)
    _exclude_unlabelled(roster, "labelled_target")
    for role, split in SPLIT_OF_ROLE.items():
        if role in data.pools or (roster.rows["role"] == role).any():
            checks.require_cases(roster, role)
        roster.rows.loc[roster.kept(role).index, "split"] = split


def _describe(roster: Roster, evaluated: pd.DataFrame) -> None:
    source = roster.kept("source")
    sizes = ", ".join(f"{(source['split'] == name).sum():,} {name}" for name in splits.SPLITS)
    unit, target = roster.unit_of(source), f"{len(roster.kept('target')):,}"
    log.info("Source cases: %s, divided by %s. Target cases: %s.", sizes, unit, target)
    labels = evaluated["label"]
    if unlabelled := int((labels < 0).sum()):
        roster.notes.tell(f"{unlabelled:,} of the {len(labels):,} cases to score have no label.")
    present = set(labels)
    absent = [name for label, name in enumerate(roster.classes) if label not in present]
    if absent and unlabelled < len(labels):
        roster.notes.warn(f"The cases to score include none of: {some_of(absent)}.")


# TEMPORARY: the shape that workflows/running/task.py reads.
def assemble_study(data: DataSettings, preprocessing: Preprocessing, seed: int) -> Any:
    study = Study.assemble(data, preprocessing, seed)
    old = {**vars(study), **vars(study.source), **vars(study.labels), "cases": study.case_flow}
    return SimpleNamespace(**old)
