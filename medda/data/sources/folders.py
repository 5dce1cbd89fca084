"""Cases from a folder, `[split/][class/][patient/]image`, and which of its levels is which."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from medda.data.cases import Cases
from medda.data.sources.folder_names import (
    AUGMENTED,
    BEFORE_SIDE_OR_VISIT,
    PATIENT,
    is_numbered,
    names_a_kind,
    names_a_patient,
    without_visit,
    words,
)
from medda.data.sources.headers import read_headers, with_headers
from medda.data.sources.masks import find_masks, is_named_as_masks
from medda.errors import InputError, some_of
from medda.imaging.discovery import find_images, is_clutter
from medda.imaging.refs import ImageRef
from medda.names import fold, split_named
from medda.tables.units import connect, link_equal

WRAPPERS = frozenset(
    {"images", "image", "imgs", "img", "dicom", "dicoms", "data", "unlabelled", "unlabeled"}
    | {"imagestr", "imagests"}
)
"""Folders with these names only hold images, and say nothing about them."""
MIN_PATIENT_FOLDERS = 6
"""Fewer folders than this may be classes or subtypes, unless their names tell."""
UNCLEAR_FOLDERS = (
    "The folders inside the class folders may be patients or kinds of image. They are not taken "
    "as patients."
)

Trail = tuple[str, ...]
"""The names of the folders on the way down to a case."""


class Contents(NamedTuple):
    images: list[ImageRef]
    notes: list[str]
    """What else looks like an image, and is left out."""
    not_images: int


def read_folder(folder: Path, *, patients_in_file_names: bool = True) -> Cases:
    """Class folders or unlabelled images, directly in `folder` or in its split folders."""
    found = require_images(folder)
    trails = [_trail(ref, folder) for ref in found.images]
    if _is_one_folder_of_splits(trails):
        folder, trails = folder / trails[0][0], [trail[1:] for trail in trails]
    split_of = _split_folders(folder, trails)
    splits = [split_of[trail[0]] if split_of else "" for trail in trails]
    below = [trail[1:] for trail in trails] if split_of else trails
    labels = [trail[0] if trail else "" for trail in below]

    columns = {"label": labels, "split": splits}
    cases = with_headers(Cases.build(found.images, columns, notes=found.notes))
    if found.not_images:
        cases = cases.with_notes(f"Files that are not images: {found.not_images:,}.")
    are_patients = _folders_are_patients(cases)
    if are_patients or _folders_are_series(cases):
        note = "Each folder holds one patient or series, so the folders are not taken as classes."
        cases = cases.with_columns(label="").with_notes(note)
        owners = pd.Series(map(without_visit, labels), dtype=str)
        return _with_patients(cases, owners) if are_patients else cases
    parents = [folder / name for name in split_of] or [folder]
    cases = replace(cases, empty_classes=_empty_classes(parents, labels))
    inner = [
        (f"{split}/{label}", *trail[1:])
        for split, label, trail in zip(splits, labels, below, strict=True)
    ]
    return _with_patient_folders(cases, inner, patients_in_file_names)


def require_images(folder: Path) -> Contents:
    """The images in and below `folder`, without their masks."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the folder that holds the dataset.")
    found = find_images(folder)
    if not found.images:
        raise InputError(
            f"{folder} holds no images. medda reads DICOM, NIfTI, PNG, JPEG, TIFF and BMP: "
            "check the path, and unpack any archives."
        )
    masks = find_masks(found.images, folder)
    notes = [f"Segmentation masks, left out: {len(masks):,}."] if masks else []
    return Contents([ref for ref in found.images if ref not in masks], notes, found.not_images)


def subfolders(folder: Path) -> list[Path]:
    if not folder.is_dir():
        return []
    with os.scandir(folder) as entries:  # They know their kind, without a call for each.
        return sorted(
            folder / one.name for one in entries if one.is_dir() and not is_clutter(one.name)
        )


def _trail(ref: ImageRef, root: Path) -> Trail:
    folders = ref.files[0].parts[len(root.parts) : -1]
    return tuple(name for name in folders if fold(name) not in WRAPPERS)


def _is_one_folder_of_splits(trails: Sequence[Trail]) -> bool:
    """Archives often unpack into one folder, with the splits inside it."""
    tops = {trail[:2] for trail in trails}
    splits_inside = all(len(top) == 2 and split_named(top[1]) for top in tops)
    return splits_inside and len({top[0] for top in tops}) == 1


def _split_folders(root: Path, trails: Sequence[Trail]) -> dict[str, str]:
    """The split of each top folder, or nothing when these folders are not splits."""
    tops = sorted({trail[0] if trail else "" for trail in trails})
    split_of = {top: split for top in tops if (split := split_named(top))}
    splits = set(split_of.values())
    if len(split_of) == len(tops) == len(splits):
        return split_of
    if len(splits) < 2 and "train" not in splits:
        return {}
    raise InputError(
        f"{root} is neither class folders nor one folder for each split: it has images in "
        f"{some_of([top or 'the folder itself' for top in tops])}. Give one of its folders, "
        "or list the images in a manifest."
    )


def _empty_classes(parents: Sequence[Path], labels: Sequence[str]) -> tuple[str, ...]:
    filled = {fold(label) for label in set(labels)} | WRAPPERS
    if not any(labels):
        return ()
    names = {child.name for parent in parents for child in subfolders(parent)}
    empty = (name for name in names if fold(name) not in filled and not is_named_as_masks(name))
    return tuple(sorted(empty))


def _folders_are_series(cases: Cases) -> bool:
    filed = cases.select(cases.table["label"] != "")
    is_each_a_series = all(len(ref.files) > 1 for ref in filed.refs)
    return len(filed) > 0 and filed.table["label"].is_unique and is_each_a_series


def _folders_are_patients(cases: Cases) -> bool:
    """A PACS export has a folder for each patient. A stray file or folder does not change that."""
    folders = set(cases.table["label"]) - {""}
    candidates = {name for name in folders if not names_a_kind(name)}
    identifiers = set(filter(names_a_patient, candidates))
    if len(identifiers) < 3:  # p16 and p53 are stains.
        identifiers = set(filter(PATIENT.search, identifiers))

    known = cases.table[cases.has_patient & cases.table["label"].isin(folders)]
    owners = known.drop_duplicates(["label", "patient"]).drop_duplicates("label", keep=False)
    if len(owners) > 1 and owners["patient"].nunique() == 1:
        owners = owners[:0]  # An anonymiser gave everyone one PatientID.
    if len(owners) >= MIN_PATIENT_FOLDERS and (len(owners) == len(folders) or candidates):
        identifiers |= set(owners["label"])
    names = read_headers([cases.refs[row] for row in owners.index], ["PatientName"])["PatientName"]
    for folder, patient, name in zip(owners["label"], owners["patient"], names, strict=True):
        surname = set(words(name.partition("^")[0]))
        is_named_after = fold(patient) in fold(folder) or (
            surname and surname <= set(words(folder))
        )
        if is_named_after and folder in candidates:
            identifiers.add(folder)
    return 2 * len(identifiers) > len(folders)


def _with_patient_folders(cases: Cases, trails: Sequence[Trail], file_names: bool) -> Cases:
    """Add the patients that folders give, and with `file_names` those in the names of files.

    A trail starts with the case's split and class, joined as one name.
    """
    folder_of, unclear = _patient_folders(set(trails))
    folders = pd.Series([folder_of.get(trail, "") for trail in trails], dtype=str)
    if not cases.has_patient.all():
        shared = pd.Series([trail for trail in trails if trail in unclear]).duplicated().any()
        cases = cases.with_notes(*[UNCLEAR_FOLDERS] * bool(shared))
    if file_names:
        folders = folders.mask(folders == "", _patients_in_file_names(cases, folders))
        folders = folders.mask(folders == "", _originals_in_file_names(cases))
    return _with_patients(cases, folders)


def _with_patients(cases: Cases, named: pd.Series) -> Cases:
    """Join the patients that paths name to those that the DICOM headers name."""
    if (named == "").all():
        return cases
    stated = cases.known_columns()["patient"]
    paths = zip(cases.table["path"].tolist(), named.tolist(), strict=True)
    places = pd.Series([path.partition(os.sep + name)[0] for path, name in paths], dtype=str)
    folders = places + os.sep + named
    has_several = stated.mask(stated == "").groupby(folders).transform("nunique") > 1
    # A folder with several PatientIDs is a batch, unless it is called a patient: then an
    # anonymiser has given each study a new one.
    is_patient = named.map({name: bool(PATIENT.search(name)) for name in named.unique()})
    named = named.where(is_patient | ~has_several, "")
    by_folder = has_several & is_patient
    by_name = (named != "") & (stated == "").groupby(named).transform("any")
    joins = by_folder | by_name
    if not joins.any():
        return cases
    keys = (stated[stated != ""], folders[by_folder], named[by_name].map(fold))
    person = connect(len(cases), [link_equal(key.to_frame()) for key in keys])
    first_stated = stated.mask(stated == "").groupby(person).transform("first")
    note = f"Patients told by the names of folders or files: {len(set(person[joins])):,}."
    return cases.with_columns(patient=first_stated.fillna(named)).with_notes(note)


def _patient_folders(trails: set[Trail]) -> tuple[dict[Trail, str], set[Trail]]:
    """The patient of each trail that has one, and the trails for which it cannot be told.

    Each trail is followed down, past batches and subtypes, to the first folder that may be one
    person's. To join too much costs some balance between splits; to join too little is a leak.
    """
    children = defaultdict(set)
    for trail in trails:
        for depth in range(1, len(trail)):
            children[trail[:depth]].add(trail[depth])
    passed = {
        (*parent, name) for parent, names in children.items() for name in _not_patients(names)
    }
    in_classes = {parent: names for parent, names in children.items() if len(parent) == 1}
    if all(len(names) == 1 for names in in_classes.values()):  # Archives unpack into one folder.
        lone = {(*parent, *names) for parent, names in in_classes.items()}
        passed |= {trail for trail in lone if not _is_identifier(trail[-1])}
    first = {trail: name for trail in trails if (name := _first_candidate(trail, passed))}
    called = {trail: name for trail in trails for name in trail[:0:-1] if PATIENT.search(name)}
    if len(set(called.values())) > 1:  # Every exported disc has a PATIENT1.
        first |= called
    names = set(map(fold, first.values()))
    telling = {trail for trail, name in first.items() if _is_identifier(name)}
    if len(names) >= MIN_PATIENT_FOLDERS or 2 * len(telling) >= len(first):
        return {trail: without_visit(name) for trail, name in first.items()}, set()

    # A few folders with plain names: `north` and `south`, or `alice` and `bob`?
    patient_of, unclear = {}, set()
    for trail, name in first.items():
        if trail in telling:
            patient_of[trail] = without_visit(name)
        elif deeper := next(filter(names_a_patient, trail[1:]), None):
            patient_of[trail] = without_visit(deeper)
        else:
            unclear.add(trail)
    return patient_of, unclear


def _is_identifier(name: str) -> bool:
    return is_numbered(name) or names_a_patient(name)


def _not_patients(siblings: set[str]) -> set[str]:
    """A surname may be a word that medda knows, so a kind needs others of its sort beside it."""
    kinds = set(filter(names_a_kind, siblings))
    # covid_19 beside covid_20 is a patient.
    counted = {re.sub(r"\d+", "", name) for name in siblings - kinds if is_numbered(name)}
    kinds = {name for name in kinds if re.sub(r"\d+", "", name) not in counted}
    plain = [name for name in siblings - kinds if not _is_identifier(name)]
    return kinds if len(kinds) > len(plain) else set()


def _first_candidate(trail: Trail, passed: set[Trail]) -> str:
    depths = range(1, len(trail))
    return next((trail[depth] for depth in depths if trail[: depth + 1] not in passed), "")


def _patients_in_file_names(cases: Cases, folders: pd.Series) -> pd.Series:
    """`patient7_2.png`, where that brings images together. `patient7.png` may only count them."""
    stems = (AUGMENTED.sub("", ref.files[0].stem) for ref in cases.refs)
    matches = [PATIENT.search(stem) or BEFORE_SIDE_OR_VISIT.search(stem) for stem in stems]
    named = pd.Series([match[0] if match else "" for match in matches], dtype=str)
    found = cases.table[["split", "label"]].assign(name=named.map(fold))[named != ""]
    joins = found.duplicated().any() or found["name"].isin(folders.map(fold)).any()
    return named.where(joins & ~cases.has_patient, "")


def _originals_in_file_names(cases: Cases) -> pd.Series:
    """`7_aug1.png` goes with the `7.png` of its class, since each class may count its own."""
    stems = pd.Series([ref.files[0].stem for ref in cases.refs], dtype=str)
    originals = stems.str.replace(AUGMENTED, "", regex=True)
    is_copy = originals != stems
    named = (cases.table["label"] + "/" + originals).str.lstrip("/")
    if (cases.table["split"][~is_copy].groupby(named).nunique() > 1).any():  # So may each split.
        named = cases.table["split"] + "/" + named
    # `normal_aug1` and `normal_aug2` are only counted.
    copied = {
        name
        for name, original in zip(named[is_copy], originals[is_copy], strict=True)
        if original and not names_a_kind(original)
    }
    in_family = named.isin(copied) & ~cases.has_patient
    return named.where(in_family & named[in_family].duplicated().any(), "")
