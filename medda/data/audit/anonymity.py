"""Keeping patients' names out of the audit's page, where they could pass for a class or a set."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from medda.data.domains import Domain
from medda.data.folder_names import may_name_a_person, names_a_kind, names_a_patient, words
from medda.names import fold

ENOUGH_PATIENTS = 100
"""As many as are looked at to tell whether there are several."""


def private_names(sets: Sequence[Domain], column: str) -> set[str]:
    """The values of `label`, `site` or `split` that may identify someone, folded."""
    return {fold(name) for one in sets for name in _private_in(one, column)}


def has_private_name(one: Domain) -> bool:
    """Whether the set's folder or manifest may be called after a patient."""
    patients = one.cases.table["patient"]
    if patients.nunique() == 1:
        return True
    is_own_folder = one.path.is_dir() and not one.is_published
    return is_own_folder and may_name_a_person(one.path.name) and not _has_a_crowd(one.cases.table)


def _private_in(one: Domain, column: str) -> Iterator[str]:
    table = one.cases.table[one.cases.table[column] != ""]
    names = set(table[column])
    # Any word can be a surname. Beside one known class, though, it is taken for the other class.
    is_pair = len(names) == 2 and any(map(_is_a_term, names))
    any_word_may = column == "label" and one.path.is_dir() and not is_pair
    for name, rows in table.groupby(column):
        if _is_a_term(name) or _has_a_crowd(rows):
            continue
        if one.is_published and column == "label":
            is_private = names_a_patient(name)
        elif column == "site" and not _is_a_folder(name, rows):
            is_private = names_a_patient(name) or _repeats_its_patient(name, rows)
        else:
            is_private = any_word_may or may_name_a_person(name) or _repeats_its_patient(name, rows)
        if is_private:
            yield name


def _is_a_term(name: str) -> bool:
    """A word that medda knows, perhaps numbered for its order, or a code such as `0` or `nv`."""
    is_code = re.fullmatch(r"-?\d{1,2}|[^\W\d_]{1,2}", name) is not None
    unnumbered = re.sub(r"(?<!\d)\d{1,2}(?!\d)", " ", name)
    return is_code or names_a_kind(name) or names_a_kind(unnumbered)


def _has_a_crowd(rows: pd.DataFrame) -> bool:
    """Whether there are surely several patients. A folder taken for one may be only a visit."""
    people = rows[rows["patient"] != rows["path"]].drop_duplicates("patient").head(ENOUGH_PATIENTS)
    sure = [
        patient
        for patient, path in zip(people["patient"], people["path"], strict=True)
        if names_a_patient(patient) or patient not in Path(path).parts
    ]
    return len(sure) > 1


def _is_a_folder(name: str, rows: pd.DataFrame) -> bool:
    return name in Path(rows["path"].iloc[0]).parts


def _repeats_its_patient(name: str, rows: pd.DataFrame) -> bool:
    patient = set(words(rows["patient"].iloc[0]))
    return bool(patient) and patient <= set(words(name))
