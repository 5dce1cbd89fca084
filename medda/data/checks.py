"""Refusing a study that cannot be trained or scored, with the cause."""

import pandas as pd

from medda.data.folder_patients import UNCLEAR_FOLDERS
from medda.data.roster import Roster
from medda.errors import InputError, some_of


def require_known_patients(roster: Roster, role: str) -> None:
    """A set that is to be divided needs no patients, but must not leave them in doubt."""
    for domain in roster.domains:
        is_unclear = UNCLEAR_FOLDERS in domain.cases.notes and not domain.cases.has_patient.all()
        if domain.role == role and is_unclear:
            raise InputError(
                f"{domain.title} has folders inside its class folders, and their names do not "
                "tell whether each is one patient, who must stay in one split. If so, name them "
                "like patient_1; if not, like batch_1. Or list the images in a manifest."
            )


def require_patients_of_each_class(roster: Roster) -> None:
    """Training and validation each need one patient of every class."""
    source, kept = roster.rows[roster.rows["role"] == "source"], roster.kept("source")
    unit = roster.unit_of(source)
    people = kept.groupby("label")["group" if "group" in kept else "person"].nunique()
    for label, name in enumerate(roster.classes):
        count = int(people.get(label, 0))
        if count >= 2:
            continue
        cases = source[source["label"] == label]
        if (cases["excluded"] != "").any():
            remedy = _why_excluded(cases)
        elif len(cases) > 1:
            remedy = (
                f"Its {len(cases):,} images are copies of each other or have the same patient. "
                "If anonymising gave everyone one PatientID, or a folder inside the class folder "
                "holds several patients, list the images in a manifest."
            )
        else:
            remedy = "Add images, or leave the class out with data.classes."
        raise InputError(
            f"The source's class '{name}' is left with {count} {unit}{'s' * (count != 1)}, and "
            f"needs two: one to train on and one to validate on. {remedy}"
        )


def require_usable_splits(roster: Roster) -> None:
    source = roster.kept("source")
    for split in ("train", "validation", "test"):
        present = set(source.loc[source["split"] == split, "label"])
        absent = [name for label, name in enumerate(roster.classes) if label not in present]
        if split == "test" and present and absent:
            roster.notes.warn(f"The source's test split has no case of: {some_of(absent)}.")
        elif absent:
            stated = ", or correct the stated splits" * bool((source["stated"] != "").any())
            raise InputError(
                f"The source's {split} split has no case of: {some_of(absent)}. A patient stays "
                f"in one split, so give three or more patients of each class{stated}. If folders "
                "were taken as patients and are not, list the images in a manifest."
            )


def require_cases(roster: Roster, role: str) -> None:
    if roster.kept(role).empty:
        rows = roster.rows[roster.rows["role"] == role]
        cause = _why_excluded(rows) if len(rows) else "Lower data.labelled_target_fraction."
        raise InputError(f"No {role.replace('_', ' ')} case is left. {cause}")


def _why_excluded(rows: pd.DataFrame) -> str:
    reasons = rows.loc[rows["excluded"] != "", "excluded"].value_counts()
    counted = "; ".join(f"{count:,} ({reason})" for reason, count in reasons.items())
    if not any("target" in reason for reason in reasons.index):
        return f"Excluded: {counted}. Give other images, or correct the labels or files."
    return (
        f"Excluded: {counted}. Give sets of different patients, or divide one set with `share`. "
        "If each site numbers its own patients, set data.identifiers=per_site."
    )
