"""Which classes there are. They match between sets by name, never by position."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from medda import class_names
from medda.data.cases import Cases
from medda.errors import InputError, some_of
from medda.names import fold, one_spelling


def rename_classes(cases: Cases, new_names: Mapping[str, str]) -> Cases:
    new_name_of = {fold(old): new.strip() for old, new in new_names.items()}
    labels = cases.table["label"]
    renamed = {label: new_name_of.get(fold(label), label) for label in labels.unique()}
    empty = tuple(new_name_of.get(fold(name), name) for name in cases.empty_classes)
    return replace(cases, table=cases.table.assign(label=labels.map(renamed)), empty_classes=empty)


def label_indices(cases: Cases, classes: Sequence[str]) -> NDArray[np.int64]:
    """Each case's position in `classes`; -1 where it has no label, or another one."""
    position_of = {fold(name): position for position, name in enumerate(classes)}
    labels = cases.table["label"].tolist()
    return np.array([position_of.get(fold(label), -1) for label in labels], dtype=np.int64)


def respell_labels(cases: Cases, classes: Sequence[str]) -> Cases:
    return rename_classes(cases, {name: name for name in classes})


def match_labels(cases: Cases, classes: Sequence[str], where: str = "The data") -> Cases:
    """Spell the labels as `classes` does, and refuse any that is not among them."""
    labels = cases.table["label"]
    unknown = labels[(label_indices(cases, classes) < 0) & (labels != "")]
    if unknown.empty:
        return respell_labels(cases, classes)
    counted = [f"'{name}' ({count:,})" for name, count in unknown.value_counts().items()]
    raise InputError(
        f"{where} has cases of classes that the source does not have: {some_of(counted)}. "
        f"The classes are {some_of(classes, 30)}. Rename or remove those folders or labels, or "
        "map them in a recipe with data.rename or data.classes. If they are not classes at all, "
        "list the images in a manifest with no label column."
    )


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
        if class_names.lists_several(label, classes):
            first = class_names.findings_in(label)[0]
            raise InputError(
                f"{where} has labels that list several findings, such as '{label}', and classes "
                "must exclude each other. Choose one finding for each domain, as in --set "
                f"'data.source.finding={first}' --set 'data.target.finding={first}'. "
                "If it is a class of its own, give it a single name with data.rename."
            )


def _in_natural_order(name: str) -> list[str | int]:
    """Grade 2 comes before grade 10."""
    pieces = re.split(r"(\d+)", fold(name))
    return [int(piece) if position % 2 else piece for position, piece in enumerate(pieces)]
