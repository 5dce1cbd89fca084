"""From a recipe's `data:` section to the sets of one run."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd

from medda.data import checks, leaks, splits
from medda.data.cases import Cases
from medda.data.classes import match_labels, source_classes
from medda.data.decoding import decode_roster
from medda.data.domains import Domain, read_domains
from medda.data.notes import Notes
from medda.data.pixels import Pixels
from medda.data.roster import Roster
from medda.data.sets import CaseSet, LabelledSet, Study
from medda.errors import some_of
from medda.imaging.settings import Preprocessing
from medda.label_space import LabelSpace
from medda.recipe.data import DataSettings

SPLIT_OF_ROLE = {"target": "adaptation", "test": "test", "labelled_target": "labelled"}

log = logging.getLogger(__name__)


def assemble_study(data: DataSettings, preprocessing: Preprocessing, seed: int) -> Study:
    """List, check, decode and divide a run's data. Whatever needs no pixel is checked first."""
    roster = _list_cases(data)
    positive_class = _positive_class(roster, data.positive_class)
    pixels = decode_roster(roster, preprocessing, data.on_unreadable, seed)
    _divide(roster, pixels, data, seed)

    def pixels_of(rows: pd.DataFrame) -> Pixels:
        return pixels.select(rows["position"].to_numpy())

    def labelled(rows: pd.DataFrame) -> LabelledSet:
        rows = rows.sort_values(["digest", "key", "label"])
        labels = rows["label"].to_numpy(dtype=np.int64, copy=True)
        return LabelledSet(roster.cases_of(rows), pixels_of(rows), labels)

    source = roster.kept("source")
    train, validation, test = (labelled(source[source["split"] == name]) for name in splits.SPLITS)
    few = roster.kept("labelled_target")
    evaluated = roster.kept("test" if data.test else "target")
    transductive = leaks.is_transductive(roster)
    _describe(roster, evaluated)
    return Study(
        classes=tuple(roster.classes),
        positive_class=positive_class,
        train=train,
        validation=validation,
        test=test,
        labelled_target=labelled(few) if len(few) else None,
        target=pixels_of(roster.kept("target")),
        evaluated=CaseSet(roster.cases_of(evaluated), pixels_of(evaluated)),
        transductive=transductive,
        simulated_shift=any(domain.settings.scanner for domain in roster.domains),
        cases=roster.as_table(),
        notes=tuple(roster.notes.sentences),
    )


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


def _positive_class(roster: Roster, stated: str | None) -> str | None:
    positive = LabelSpace.of(roster.classes, stated, "data.positive_class").positive_class
    if positive and stated is None:
        roster.notes.tell(f"The positive class is '{positive}', going by the classes' names.")
    return positive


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
        if role == "target" or (roster.rows["role"] == role).any():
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
