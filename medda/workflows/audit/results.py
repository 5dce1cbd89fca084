"""What an audit counts, and says of it. Only the CSV tables name patients and files."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import pandas as pd
from pandas.api.typing import SeriesGroupBy

from medda.data.identities import person_key
from medda.errors import some_of
from medda.reporting.wording import counted
from medda.runs.record import Unit
from medda.runs.versioned import Versioned
from medda.settings import Settings
from medda.workflows.audit.shortcuts import Shortcut, find_shortcuts, sets_name_classes_differently
from medda.workflows.audit.survey import Survey


class Part(Settings):
    """One split of one set, or a whole set that has no splits."""

    name: str
    images: int
    patients: int | None
    """None where no patient or lesion is known."""
    unreadable: int
    constant: int


class Overlap(Settings):
    """What `part` has in common with `other`."""

    part: str
    other: str
    patients: int
    images_of_those_patients: int
    """In `part`."""
    images_with_a_copy: int
    """Images of `part` that have a copy in `other`."""


class Patients(Settings):
    in_several_parts: int
    at_several_sites: int
    namesakes: int
    """Identifiers that occur in two datasets, and were taken as different people."""


class Duplicates(Settings):
    groups: int
    images: int
    """All the members of those groups."""
    exact: int
    """Those of them whose decoded pixels equal another's."""
    in_several_parts: int
    at_several_sites: int
    largest_group: int


class Conflict(Settings):
    """Groups of copies that carry these different labels."""

    labels: tuple[str, ...]
    groups: int
    images: int


class Balance(Settings):
    place: str
    """The part and the site, in words."""
    part: str
    site: str
    counts: dict[str, int]
    """Readable images by class."""
    unlabelled: int


class AuditResults(Versioned):
    """The content of audit.json."""

    images: int
    unit: Unit
    findings: tuple[str, ...] = ()
    """One sentence for each problem, the gravest first; empty when the audit found none."""
    limits: tuple[str, ...] = ()
    """What could not be checked, or was assumed."""
    parts: tuple[Part, ...]
    patients: Patients
    overlaps: tuple[Overlap, ...]
    duplicates: Duplicates
    conflicts: tuple[Conflict, ...]
    classes: tuple[str, ...]
    balance: tuple[Balance, ...]
    shortcuts: tuple[Shortcut, ...]
    notes: tuple[str, ...]
    """What was decided or left out in reading the sets."""


def check(survey: Survey) -> AuditResults:
    rows, readable = survey.rows, survey.readable
    notes = survey.cases.notes
    if sets_name_classes_differently(readable):
        notes += ("The sets have different classes, so shortcuts were sought within each set.",)
    counts = AuditResults(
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
    findings = (*_leak_findings(counts), *_label_findings(counts), *_file_findings(counts))
    limits = tuple(_limits(counts, survey.hidden_names))
    return counts.model_copy(update={"findings": findings, "limits": limits})


def list_duplicates(survey: Survey) -> pd.DataFrame:
    """One row for each pair of copies, the most alike first."""
    paths, pairs = survey.rows["path"].to_numpy(), survey.pairs
    columns = {"path_a": paths[pairs["a"]], "path_b": paths[pairs["b"]]}
    table = pd.DataFrame(columns | {"similarity": pairs["similarity"]})
    return table.sort_values("similarity", ascending=False, kind="stable")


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


def _leak_findings(results: AuditResults) -> Iterator[str]:
    person = "lesion" if results.unit == "lesion" else "patient"
    if shared := results.patients.in_several_parts:
        yield f"{counted(shared, person)} in more than one split or set."
    images = {part.name: part.images for part in results.parts}
    for one in results.overlaps:
        # The smaller part is the one whose score the copies would flatter.
        if one.images_with_a_copy and (images[one.part], one.part) < (images[one.other], one.other):
            yield (
                f"{one.images_with_a_copy:,} of the {counted(images[one.part], 'image')} in "
                f"'{one.part}' with a copy in '{one.other}'."
            )
    if shared := results.patients.at_several_sites:
        yield f"{counted(shared, person)} at more than one site."
    if copies := results.duplicates.at_several_sites:
        yield f"{copies:,} images with a copy at another site."


def _label_findings(results: AuditResults) -> Iterator[str]:
    if groups := sum(conflict.groups for conflict in results.conflicts):
        labels = some_of([" / ".join(one.labels) for one in results.conflicts], 3, "; ")
        yield f"{counted(groups, 'group')} of copies with conflicting labels: {labels}."
    for one in results.shortcuts:
        if one.predicts:
            yield f"A shortcut: the {one.feature} alone predicts '{one.label}' (AUC {one.auc:.2f})."
    lacking = defaultdict(list)
    for row in results.balance:
        absent = [f"'{name}'" for name in results.classes if name not in row.counts]
        if row.counts and absent:
            lacking[some_of(absent, 5)].append(f"'{row.place}'")
    for classes, places in lacking.items():
        yield f"No image of {classes} in {some_of(places, 5)}."


def _file_findings(results: AuditResults) -> Iterator[str]:
    if copies := results.duplicates.images:
        groups = counted(results.duplicates.groups, "group")
        yield f"{copies:,} images that are copies of one another, in {groups}."
    if unreadable := sum(part.unreadable for part in results.parts):
        yield f"{counted(unreadable, 'unreadable image')}."
    if constant := sum(part.constant for part in results.parts):
        yield f"{counted(constant, 'constant image')}, where every pixel has the same value."


def _limits(results: AuditResults, hidden_names: int) -> Iterator[str]:
    if anonymous := [part.name for part in results.parts if part.patients is None]:
        yield f"No patients are known for {some_of(anonymous)}, so none could be traced there."
    if len(results.parts) == 1:
        yield "There is one set and no split, so leaks between splits could not be checked."
    if namesakes := results.patients.namesakes:
        yield (
            f"{counted(namesakes, 'identifier')} found in different datasets or sites, and taken "
            "as different people. If they are the same people, use --identifiers shared."
        )
    if hidden_names:
        yield (
            f"Names that may be a patient's, and are shown as 'unnamed': {hidden_names:,}. "
            "names.csv lists them, and --show-names puts them in the page."
        )
