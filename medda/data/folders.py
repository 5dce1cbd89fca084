"""Cases from a folder: `[split/][class/][patient/]image`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from medda.data.cases import Cases
from medda.data.headers import with_headers
from medda.data.names import fold, split_named
from medda.errors import InputError, some_of
from medda.imaging.discovery import Found, find_images, is_clutter
from medda.imaging.refs import ImageRef

WRAPPERS = frozenset(
    {"images", "image", "imgs", "img", "dicom", "dicoms", "data", "unlabelled", "unlabeled"}
)
"""Folders with these names only hold images, and say nothing about them."""
MIN_PATIENT_FOLDERS = 6
"""Fewer folders than this are more likely classes or subtypes than patients."""

Trail = tuple[str, ...]
"""The folders from the root down to a case."""


def subfolders(folder: Path) -> list[Path]:
    if not folder.is_dir():
        return []
    return sorted(child for child in folder.iterdir() if child.is_dir() and not is_clutter(child))


def require_images(folder: Path) -> Found:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the folder that holds the dataset.")
    found = find_images(folder)
    if not found.images:
        raise InputError(
            f"{folder} holds no images. medda reads DICOM, NIfTI, PNG, JPEG, TIFF and BMP: "
            "check the path, and unpack any archives."
        )
    return found


def read_folder(folder: Path) -> Cases:
    """Class folders or unlabelled images, directly in `folder` or in its split folders."""
    found = require_images(folder)
    trails = [_trail(ref, folder) for ref in found.images]
    if _is_one_folder_of_splits(trails):
        folder, trails = folder / trails[0][0], [trail[1:] for trail in trails]
    split_of = _split_folders(folder, trails)
    splits = [split_of[trail[0]] if split_of else "" for trail in trails]
    below = [trail[1:] for trail in trails] if split_of else trails
    labels = [trail[0] if trail else "" for trail in below]

    cases = with_headers(Cases.build(found.images, {"label": labels, "split": splits}))
    if found.not_images:
        cases = cases.with_notes(f"Files that are not images: {found.not_images:,}.")
    if _folders_are_not_classes(cases):
        note = "Each folder holds one patient or series, so the folders are not taken as classes."
        return cases.with_columns(label="").with_notes(note)
    parents = [folder / name for name in split_of] or [folder]
    cases = replace(cases, empty_classes=_empty_classes(parents, labels))
    return _with_patient_folders(cases, below)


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


def _folders_are_not_classes(cases: Cases) -> bool:
    """A PACS export has a folder for each patient or series."""
    folders = cases.table["label"]
    filed = cases.select(folders != "")
    if filed.table["label"].is_unique and all(len(ref.files) > 1 for ref in filed.refs):
        return len(filed) > 0
    if (folders == "").any() or not cases.has_patient.all():
        return False
    owners = cases.table[["label", "patient"]].drop_duplicates()
    if not owners["label"].is_unique or (len(owners) > 1 and owners["patient"].nunique() == 1):
        return False
    named_after = (fold(patient) in fold(folder) for folder, patient in owners.to_numpy())
    return len(owners) >= MIN_PATIENT_FOLDERS or all(named_after)


def _empty_classes(parents: Sequence[Path], labels: Sequence[str]) -> tuple[str, ...]:
    filled = {fold(label) for label in set(labels)} | WRAPPERS
    if not any(labels):
        return ()
    names = {child.name for parent in parents for child in subfolders(parent)}
    return tuple(sorted(name for name in names if fold(name) not in filled))


def _with_patient_folders(cases: Cases, trails: Sequence[Trail]) -> Cases:
    """Images that share a folder inside their class must stay together in a split."""
    if cases.has_patient.any() or any(len(trail) < 2 for trail in trails):
        return cases
    patients = [trail[1] for trail in trails]
    if len(set(patients)) < MIN_PATIENT_FOLDERS:
        return cases
    note = f"The {len(set(patients)):,} folders inside the class folders are taken as patients."
    return cases.with_columns(patient=patients).with_notes(note)
