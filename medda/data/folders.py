"""Cases from a folder: `[split/][class/][patient/]image`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from medda.data.cases import Cases
from medda.data.folder_names import PATIENT, names_a_kind, names_a_patient, without_visit, words
from medda.data.folder_patients import (
    MIN_PATIENT_FOLDERS,
    Trail,
    with_patient_folders,
    with_patients,
)
from medda.data.headers import read_headers, with_headers
from medda.data.masks import find_masks, is_named_as_masks
from medda.data.names import split_named
from medda.errors import InputError, some_of
from medda.imaging.discovery import find_images, is_clutter
from medda.imaging.refs import ImageRef
from medda.names import fold

WRAPPERS = frozenset(
    {"images", "image", "imgs", "img", "dicom", "dicoms", "data", "unlabelled", "unlabeled"}
    | {"imagestr", "imagests"}
)
"""Folders with these names only hold images, and say nothing about them."""


class Contents(NamedTuple):
    images: list[ImageRef]
    notes: list[str]
    """What else looks like an image, and is left out."""
    not_images: int


def subfolders(folder: Path) -> list[Path]:
    if not folder.is_dir():
        return []
    return sorted(child for child in folder.iterdir() if child.is_dir() and not is_clutter(child))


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
        return with_patients(cases, owners) if are_patients else cases
    parents = [folder / name for name in split_of] or [folder]
    cases = replace(cases, empty_classes=_empty_classes(parents, labels))
    inner = [
        (f"{split}/{label}", *trail[1:])
        for split, label, trail in zip(splits, labels, below, strict=True)
    ]
    return with_patient_folders(cases, inner, patients_in_file_names)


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


def _empty_classes(parents: Sequence[Path], labels: Sequence[str]) -> tuple[str, ...]:
    filled = {fold(label) for label in set(labels)} | WRAPPERS
    if not any(labels):
        return ()
    names = {child.name for parent in parents for child in subfolders(parent)}
    empty = (name for name in names if fold(name) not in filled and not is_named_as_masks(name))
    return tuple(sorted(empty))
