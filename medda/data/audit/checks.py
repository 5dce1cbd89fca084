"""Counting what is wrong with a survey's rows."""

from collections import Counter, defaultdict

import pandas as pd
from pandas.api.typing import SeriesGroupBy

from medda.data.audit.results import (
    AuditResults,
    Balance,
    Conflict,
    Duplicates,
    Overlap,
    Part,
    Patients,
)
from medda.data.audit.shortcuts import find_shortcuts, sets_name_classes_differently
from medda.data.audit.survey import Survey
from medda.data.identities import person_key


def check(survey: Survey) -> AuditResults:
    rows, readable = survey.rows, survey.readable
    notes = survey.cases.notes
    if sets_name_classes_differently(readable):
        notes += ("The sets have different classes, so shortcuts were sought within each set.",)
    return AuditResults(
        images=len(rows),
        unit=survey.cases.unit,
        parts=_parts(rows),
        patients=_patients(rows),
        overlaps=_overlaps(rows),
        duplicates=_duplicates(rows),
        conflicts=_conflicts(rows),
        classes=tuple(sorted(set(readable["label"]) - {""})),
        balance=_balance(readable),
        shortcuts=find_shortcuts(readable),
        notes=notes,
    )


def list_problems(rows: pd.DataFrame) -> pd.DataFrame:
    """One row for each image and problem. Images with the same `group` and problem are linked."""
    unreadable = rows[rows["unreadable"] != ""]
    listed = [unreadable.assign(problem="unreadable: " + unreadable["unreadable"], group="")]
    for problem, key, column in (
        ("patient in several splits or sets", "person", "part"),
        ("patient at several sites", "person", "site"),
        ("copy in another split or set", "picture", "part"),
        ("copy at another site", "picture", "site"),
        ("copy with another label", "picture", "label"),
    ):
        found = _spans(rows, key, column).sort_values([key, "path"])
        listed.append(found.assign(problem=problem, group=found[key].factorize()[0] + 1))
    return pd.concat(listed)[["problem", "group", "path", "patient", "part", "site", "label"]]


def _spans(rows: pd.DataFrame, key: str, column: str) -> pd.DataFrame:
    """The rows whose `key` occurs with more than one known value of `column`."""
    known = rows[rows[column] != ""]
    return known[known.groupby(key)[column].transform("nunique") > 1]


def _parts(rows: pd.DataFrame) -> tuple[Part, ...]:
    parts = []
    for name, part in rows.groupby("part", sort=False):
        constant = part["unreadable"].str.startswith("it is constant").sum()
        parts.append(
            Part(
                name=name,
                images=len(part),
                patients=part["person"].nunique() if (part["patient"] != "").any() else None,
                unreadable=(part["unreadable"] != "").sum() - constant,
                constant=constant,
            )
        )
    return tuple(parts)


def _patients(rows: pd.DataFrame) -> Patients:
    folded = rows.assign(patient=rows["patient"].map(person_key))[rows["patient"] != ""]
    return Patients(
        in_several_parts=_spans(rows, "person", "part")["person"].nunique(),
        at_several_sites=_spans(rows, "person", "site")["person"].nunique(),
        namesakes=(folded.groupby("patient")["person"].nunique() > 1).sum(),
    )


def _overlaps(rows: pd.DataFrame) -> tuple[Overlap, ...]:
    people, copies = _shared(rows, "person"), _shared(rows, "picture")
    counts = pd.DataFrame(
        {
            "patients": people.size(),
            "images_of_those_patients": people.sum(),
            "images_with_a_copy": copies.sum(),
        }
    )
    return tuple(Overlap(**row) for row in counts.fillna(0).reset_index().to_dict("records"))


def _shared(rows: pd.DataFrame, key: str) -> SeriesGroupBy:
    """For each ordered pair of parts, the first one's image count of every key that they share."""
    held = _spans(rows, key, "part").groupby([key, "part"]).size().reset_index(name="images")
    both = held.merge(held[[key, "part"]].rename(columns={"part": "other"}), on=key)
    return both[both["part"] != both["other"]].groupby(["part", "other"])["images"]


def _duplicates(rows: pd.DataFrame) -> Duplicates:
    copies = rows[rows["picture"].duplicated(keep=False)]
    return Duplicates(
        groups=copies["picture"].nunique(),
        images=len(copies),
        exact=copies["digest"].duplicated(keep=False).sum(),
        in_several_parts=len(_spans(copies, "picture", "part")),
        at_several_sites=len(_spans(copies, "picture", "site")),
        largest_group=max(copies["picture"].value_counts(), default=0),
    )


def _conflicts(rows: pd.DataFrame) -> tuple[Conflict, ...]:
    sizes = defaultdict(list)
    for _, labels in _spans(rows, "picture", "label").groupby("picture")["label"]:
        sizes[tuple(sorted(set(labels)))].append(len(labels))
    return tuple(
        Conflict(labels=labels, groups=len(groups), images=sum(groups))
        for labels, groups in sorted(sizes.items())
    )


def _balance(rows: pd.DataFrame) -> tuple[Balance, ...]:
    balance = []
    for part, in_part in rows.groupby("part", sort=False):
        for (place, site), labels in in_part.groupby(["place", "site"])["label"]:
            counts = dict(sorted(Counter(labels).items()))
            unlabelled = counts.pop("", 0)
            balance.append(
                Balance(place=place, part=part, site=site, counts=counts, unlabelled=unlabelled)
            )
    return tuple(balance)
