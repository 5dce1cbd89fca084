"""Reading every set once, into the one table that all the checks share.

A folder may be called after a patient, and then passes for a class or a set. Such names get
stand-ins, so that a report can be shared.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from medda.data.cases import Cases
from medda.data.domains import Domain, read_domains
from medda.data.duplicates import duplicate_groups, find_duplicates
from medda.data.identities import identify_people
from medda.data.notes import Notes
from medda.data.pixels import load_pixels
from medda.data.sources.folder_names import may_name_a_person, names_a_kind, names_a_patient, words
from medda.data.sources.headers import read_headers
from medda.imaging.settings import Preprocessing
from medda.names import fold, one_spelling
from medda.recipe.data import DataSettings

# Only thumbnails and shapes are needed, so the least is decoded and cached.
SURVEY_SIZE = 64
VIEW_COLUMN = re.compile(r"view(.?position)?|ap.?pa", re.IGNORECASE)
ENOUGH_PATIENTS = 100
"""As many as are looked at to tell whether there are several."""


@dataclass(frozen=True)
class Survey:
    cases: Cases
    rows: pd.DataFrame
    """For each case: `path`, `patient` ("" if unknown), `label`, `set`, `split`, `part` (both),
    `site`, `place` (part and site), `view`, `scanner` and `unreadable` (the reason, or "").
    Cases of one `person`, and copies of one `picture`, share a number. `digest`, `height` and
    `width` are missing where unreadable."""
    pairs: pd.DataFrame
    """`a`, `b` and `similarity` of duplicates, as positions in `rows`."""
    stand_ins: pd.DataFrame
    """The `column` and `name` of each that may be a patient's, and what it is `shown_as`."""
    hidden_names: int = 0
    """How many of them `rows` has lost to their stand-ins."""

    def anonymised(self) -> "Survey":
        """The same, with stand-ins for those names."""
        rows = self.rows.copy()
        for column, names in self.stand_ins.groupby("column"):
            shown_as = names.set_index("name")["shown_as"]
            rows[column] = rows[column].map(shown_as).fillna(rows[column])
        return replace(self, rows=_with_places(rows), hidden_names=len(self.stand_ins))

    @property
    def readable(self) -> pd.DataFrame:
        return self.rows[self.rows["unreadable"] == ""]


def survey(data: DataSettings, volume_index: int | None) -> Survey:
    """Each domain of `data` is one set, read and matched by patient just as `train` would."""
    sets = read_domains(data, Notes())
    cases = Cases.concatenate([one.cases for one in sets])
    names = _names(sets)
    rows = _describe(cases, np.repeat(names, [len(one.cases) for one in sets]))
    rows["person"] = identify_people(sets, data.identifiers)

    preprocessing = Preprocessing(image_size=SURVEY_SIZE, slices=1, volume_index=volume_index)
    pixels, reasons = load_pixels(cases.refs, preprocessing, wanted="identity")
    rows["unreadable"] = [reasons.get(position, "") for position in rows.index]
    readable = np.flatnonzero(rows["unreadable"] == "")
    decoded = pd.DataFrame(pixels.original_shapes, index=readable, columns=["height", "width"])
    rows = rows.join(decoded.assign(digest=pixels.digests))

    pairs = find_duplicates(pixels.thumbnails, pixels.case_count)
    pairs = pairs.assign(a=readable[pairs["a"]], b=readable[pairs["b"]])
    rows["picture"] = duplicate_groups(pairs, len(rows))
    return Survey(cases, rows, pairs, _stand_ins(sets, names, rows))


def _names(sets: Sequence[Domain]) -> list[str]:
    """The sets' own names, numbered where they clash."""
    names = [one.path.name if one.path.is_dir() else one.path.stem for one in sets]
    return [
        name if names.count(name) == 1 else f"{name} ({number})"
        for number, name in enumerate(names, start=1)
    ]


def _describe(cases: Cases, sets: np.ndarray) -> pd.DataFrame:
    known = cases.known_columns()
    rows = pd.DataFrame({"path": cases.table["path"], "patient": known["patient"], "set": sets})
    rows["split"], rows["scanner"] = known["split"], known.get("scanner", "")
    rows["label"], rows["site"] = one_spelling(known["label"]), one_spelling(known["site"])
    rows["view"] = one_spelling(_views(cases))
    return _with_places(rows)


def _with_places(rows: pd.DataFrame) -> pd.DataFrame:
    has_own_split = (rows["split"] != "") & (rows["split"] != rows["set"])
    part = rows["set"].mask(has_own_split, rows["set"] + ": " + rows["split"])
    has_own_site = (rows["site"] != "") & (rows["site"] != rows["set"])
    return rows.assign(part=part, place=part.mask(has_own_site, part + " at " + rows["site"]))


def _views(cases: Cases) -> pd.Series:
    """From the table's view column or, without one, from DICOM."""
    views = pd.Series("", index=cases.table.index)
    for column in filter(VIEW_COLUMN.fullmatch, cases.table):
        views = views.mask(views == "", cases.table[column])
    if (views != "").any():
        return views
    return read_headers(cases.refs, ["ViewPosition"])["ViewPosition"]


def _stand_ins(sets: Sequence[Domain], names: Sequence[str], rows: pd.DataFrame) -> pd.DataFrame:
    private = {
        column: {fold(name) for one in sets for name in _private_names(one, column)}
        for column in ("label", "site", "split")
    }
    private["set"] = {
        fold(name) for name, one in zip(names, sets, strict=True) if _has_private_name(one)
    }
    listed = [
        (column, name, f"unnamed {column.replace('label', 'class')} {number}")
        for column, hidden in private.items()
        for number, name in enumerate((n for n in rows[column].unique() if fold(n) in hidden), 1)
    ]
    return pd.DataFrame(listed, columns=["column", "name", "shown_as"])


def _has_private_name(one: Domain) -> bool:
    """Whether the set's folder or manifest may be called after a patient."""
    patients = one.cases.table["patient"]
    if patients.nunique() == 1:
        return True
    is_own_folder = one.path.is_dir() and not one.is_published
    return is_own_folder and may_name_a_person(one.path.name) and not _has_a_crowd(one.cases.table)


def _private_names(one: Domain, column: str) -> Iterator[str]:
    """The values of `label`, `site` or `split` that may identify someone."""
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
