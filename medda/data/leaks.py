"""Keeping what is scored apart from what is trained on."""

import numpy as np
import pandas as pd

from medda.data.duplicates import Thumbnails, find_duplicates
from medda.data.identities import person_key
from medda.data.roster import Roster
from medda.tables.units import connect, link_equal

TARGET_SIDE = ("target", "test", "labelled_target")


def group_cases(roster: Roster, thumbnails: Thumbnails) -> None:
    """Number each `picture` with its copies, and each `group` of people who share pictures.

    `thumbnails` are those of the kept rows, in their order.
    """
    kept = roster.kept()
    similar = find_duplicates(thumbnails, len(kept))[["a", "b"]].to_numpy(dtype=np.int64)
    copies = [kept.index.to_numpy()[similar], link_equal(kept[["digest"]])]
    count = len(roster.rows)
    roster.rows["picture"] = pd.Series(connect(count, copies))
    roster.rows["group"] = pd.Series(connect(count, [*copies, link_equal(kept[["person"]])]))


def keep_target_out_of_source(roster: Roster) -> None:
    """The source gives way, so that the evaluated set stays the one that the user gave."""
    target_side = roster.kept(*TARGET_SIDE)
    for column, reason in (
        ("picture", "a copy of the image is in the target or test set"),
        ("group", "the patient is also in the target or test set"),
    ):
        source = roster.kept("source")
        roster.exclude(source[source[column].isin(target_side[column])], reason)
    _note_namesakes(roster, target_side)


def _note_namesakes(roster: Roster, target_side: pd.DataFrame) -> None:
    patients = roster.cases.table["patient"].map(person_key)
    namesakes = set(patients[roster.kept("source").index]) & set(patients[target_side.index])
    if namesakes:
        roster.notes.warn(
            f"Patient identifiers in both the source and the target: {len(namesakes):,}. They come "
            "from different datasets or sites, so they are taken as different people. If they "
            "are the same people, set data.identifiers=shared."
        )


def keep_labelled_out_of_evaluation(roster: Roster) -> None:
    others = roster.kept("target", "test")
    leaking = others[others["group"].isin(roster.kept("labelled_target")["group"])]
    roster.exclude(leaking, "the patient is in the labelled target")


def note_source_copies(roster: Roster) -> None:
    source = roster.kept("source")
    copies = source[source["picture"].duplicated(keep=False)]
    if copies.empty:
        return
    conflicting = int((copies.groupby("picture")["label"].transform("nunique") > 1).sum())
    note = f"Source images with a copy in the source, kept in one split with it: {len(copies):,}."
    if conflicting:
        roster.notes.warn(f"{note} Of these, {conflicting:,} differ from a copy in their label.")
    else:
        roster.notes.tell(note)


def is_transductive(roster: Roster) -> bool:
    """Whether adaptation sees any of the patients or images that are scored."""
    test = roster.kept("test")
    if test.empty:
        return True
    seen = int(test["group"].isin(roster.kept("target")["group"]).sum())
    if seen:
        roster.notes.warn(
            f"{seen:,} of {len(test):,} test cases share a patient or an image with the target, "
            "so the result is transductive."
        )
    return seen > 0
