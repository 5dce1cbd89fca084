"""How cells and folder names become labels: classes by name, or one finding out of several.

Classes match between sets by name, never by position. A table codes a finding as 1, 0, -1 or
blank, or lists it among others.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from medda.class_names import LIST_MARK, NO, YES, findings_in, lists_several, names_no_finding
from medda.data.cases import Cases
from medda.data.notes import Tally
from medda.errors import InputError, some_of, unknown_name
from medda.label_space import LabelSpace
from medda.names import column_key, fold, one_spelling, without_missing
from medda.recipe.data import FindingSettings, SeveralFindings

DEFAULT_FINDING = "pneumonia"
OTHER_FINDING = "other"
"""The code of an image that lacks the chosen finding, and has another."""


def source_classes(source: Cases, wanted: Sequence[str] | None, where: str) -> tuple[str, ...]:
    """The recipe's classes or else the source's, once each is known to have images."""
    found = sorted(set(one_spelling(source.table["label"])) - {""}, key=_in_natural_order)
    if not found:
        raise InputError(
            f"{where} has no labels. Sort its images into a folder for each class, or give a "
            "manifest with a 'label' column."
        )
    filled = {fold(name) for name in found}
    for name in wanted or source.empty_classes:
        if fold(name) not in filled:
            raise InputError(
                f"{where} has no image of the class '{name}', only of {some_of(found, 30)}. Add "
                f"images, or remove {'it from data.classes' if wanted else 'the empty folder'}."
            )
    _require_exclusive(wanted or found, where)
    if len(found) < 2:
        raise InputError(
            f"{where} has only one class, '{found[0]}'. A classifier needs two or more: give the "
            "folder that holds the class folders, or a manifest with all the labels."
        )
    return tuple(wanted or found)


def _require_exclusive(classes: Sequence[str], where: str) -> None:
    for label in classes:
        if lists_several(label, classes):
            first = findings_in(label)[0]
            raise InputError(
                f"{where} has labels that list several findings, such as '{label}', and classes "
                "must exclude each other. Remove data.classes and data.positive_class to tell all "
                f"findings, or choose one, as in --set 'data.source.finding={first}' --set "
                f"'data.target.finding={first}'. "
                "If it is a class of its own, give it a single name with data.rename."
            )


def _in_natural_order(name: str) -> list[str | int]:
    """Grade 2 comes before grade 10."""
    pieces = re.split(r"(\d+)", fold(name))
    return [int(piece) if position % 2 else piece for position, piece in enumerate(pieces)]


def match_labels(cases: Cases, labels: LabelSpace, where: str) -> Cases:
    """Spell the labels as the classes are, and refuse any that is not among them."""
    names, classes = cases.table["label"], labels.classes
    if (unknown := names[cases.has_label & (labels.encode(names) < 0)]).empty:
        return respell_labels(cases, classes)
    counted = [f"'{name}' ({count:,})" for name, count in unknown.value_counts().items()]
    raise InputError(
        f"{where} has cases of classes that the source does not have: {some_of(counted)}. "
        f"The classes are {some_of(classes, 30)}. Rename or remove those folders or labels, or "
        "map them in a recipe with data.rename or data.classes. If they are not classes at all, "
        "list the images in a manifest with no label column."
    )


def respell_labels(cases: Cases, classes: Sequence[str]) -> Cases:
    return rename_classes(cases, {name: name for name in classes})


def rename_classes(cases: Cases, new_names: Mapping[str, str]) -> Cases:
    new_name_of = {fold(old): new.strip() for old, new in new_names.items()}
    labels = cases.table["label"]
    renamed = {label: new_name_of.get(fold(label), label) for label in labels.unique()}
    empty = tuple(new_name_of.get(fold(name), name) for name in cases.empty_classes)
    return replace(cases, table=cases.table.assign(label=labels.map(renamed)), empty_classes=empty)


def choose_finding(settings: FindingSettings, findings: Sequence[str]) -> str:
    """The dataset's own spelling of the finding that the settings ask for."""
    wanted = settings.finding or DEFAULT_FINDING
    for finding in findings:
        if column_key(finding) == column_key(wanted):
            return finding
    raise InputError(unknown_name("finding", wanted, findings))


def read_codes(cells: pd.Series, table: Path) -> pd.Series:
    """The cells as `1`, `0`, `-1` or an empty string."""
    spoken = dict.fromkeys(YES, "1") | dict.fromkeys(NO, "0")
    codes = without_missing(cells)
    codes = codes.map({cell: spoken.get(fold(cell), fold(cell)) for cell in codes.unique()})
    wrong = cells[~codes.isin(["1", "0", "-1", ""])]
    if len(wrong):
        raise InputError(
            f"{table}, row {wrong.index[0]}: '{wrong.iloc[0]}' in column '{cells.name}' is not "
            "a finding's code. Write 1, 0 or -1, or leave the cell empty."
        )
    return codes


def label_by_listed_finding(cases: Cases, settings: FindingSettings, place: Path) -> Cases:
    """Apply a finding to labels that name it, such as class folders or `Effusion|Mass`."""
    labels = cases.table["label"]
    is_kept = isinstance(settings, SeveralFindings) or settings == FindingSettings()
    if is_kept or not cases.has_label.any():
        return cases
    listed = {
        label: findings_in(label, LIST_MARK) + findings_in(label) for label in labels.unique()
    }
    names = sorted({name for names in listed.values() for name in names})
    wanted = column_key(settings.finding or "")
    finding = next((name for name in names if column_key(name) in (wanted, f"no{wanted}")), None)
    if settings.finding is None or not (finding or all(map(names_no_finding, names))):
        keys = ", ".join(settings.model_dump(exclude_defaults=True))
        raise InputError(
            f"{place} has no table of findings for the recipe's {keys} to apply to, and no label "
            f"names {settings.finding or 'a finding'}: {some_of(names, 30)}. Correct the recipe's "
            "domain, or give data with a column or a class for the finding."
        )

    def code(label: str) -> str:
        keys = {column_key(name) for name in listed[label]}
        if wanted in keys:
            return "1"
        if keys <= {f"no{wanted}"} or all(map(names_no_finding, listed[label])):
            return "0" if label else ""
        return "-1" if keys <= {"uncertain", "unknown"} else OTHER_FINDING

    name = finding if finding and column_key(finding) == wanted else settings.finding
    codes = labels.map({label: code(label) for label in listed})
    labels, note = label_finding(codes, name, settings)
    return replace(cases, table=cases.table.assign(label=labels), empty_classes=()).with_notes(note)


def label_finding(
    codes: pd.Series, finding: str, settings: FindingSettings, blank: str = "unlabelled"
) -> tuple[pd.Series, str]:
    """Labels such as `pneumonia` and `no pneumonia`, and a sentence that counts each code."""
    name = finding.lower().replace("_", " ")
    names = {"positive": name, "negative": f"no {name}", "own_class": "uncertain"}
    return apply_policies(codes, names, settings, f"Labelled by the finding {name}", blank)


def apply_policies(
    codes: pd.Series,
    names: dict[str, str],
    settings: FindingSettings,
    heading: str,
    blank: str = "unlabelled",
) -> tuple[pd.Series, str]:
    """Give each code the label that `names` has for its policy, and count the codes."""
    rules = {
        "1": ("positive", "positive"),
        "0": ("negative", "negative"),
        OTHER_FINDING: (settings.other_findings, "with other findings only, taken as {}"),
        "-1": (settings.uncertain, "uncertain (-1), taken as {}"),
        "": (settings.blank or blank, "blank, taken as {}"),
    }
    phrases = {
        code: phrase.format(policy.replace("own_class", "a class of their own"))
        for code, (policy, phrase) in rules.items()
    }
    labels = codes.map({code: names.get(policy, "") for code, (policy, _) in rules.items()})
    return labels, Tally.of(heading, list(phrases.values()), codes.map(phrases).tolist())
