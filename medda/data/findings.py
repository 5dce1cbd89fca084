"""Reading several findings for each image: from lists such as `Effusion|Mass`, or a column each.

Either way, a case's label becomes such a list.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from medda.class_names import LIST_MARK, findings_in, lists_several, names_no_finding
from medda.data.cases import Cases
from medda.data.labelling import read_codes
from medda.errors import InputError, some_of
from medda.findings import IN_DOUBT, NO_FINDING, UNREAD, Findings
from medda.names import finding_key, fold, one_spelling
from medda.recipe.data import SeveralFindings

LABEL_OF_POLICY = {"positive": 1, "negative": 0, "unlabelled": -1}


def are_lists(cells: Iterable[str]) -> bool:
    """Whether any of these labels names several findings."""
    labels = set(cells)
    return any(lists_several(label, labels) for label in labels)


def findings_among(cells: pd.Series) -> tuple[str, ...]:
    """Every finding that some label lists, in its commonest spelling."""
    labels = cells.unique()
    has_marks = any(len(findings_in(label, LIST_MARK)) > 1 for label in labels)
    listed = [
        name for cell in labels for name in findings_in(cell, LIST_MARK if has_marks else ",")
    ]
    known = set(listed)
    names = [
        part.rstrip(IN_DOUBT).strip()
        for name in listed
        for part in (findings_in(name) if lists_several(name, known) else [name])
    ]
    by_key = {finding_key(name): name for name in sorted(one_spelling(pd.Series(names, dtype=str)))}
    return tuple(
        name
        for key, name in sorted(by_key.items())
        if not (fold(name) in UNREAD or (names_no_finding(name) and not name.isdigit()))
        and not (key.startswith("no") and key[2:] in by_key)
    )


def list_codes(
    cells: pd.DataFrame, settings: SeveralFindings, table: Path, blank: str = "unlabelled"
) -> tuple[pd.Series, str]:
    """Labels from a column of codes for each finding, and a sentence that counts the unclear ones.

    A finding of the settings that has no column is unknown.
    """
    codes = cells.apply(read_codes, table=table)
    policies = {"-1": settings.uncertain, "": settings.blank or blank}
    meanings = {"1": 1, "0": 0} | {code: LABEL_OF_POLICY[one] for code, one in policies.items()}
    labels = codes.apply(lambda column: column.map(meanings))
    present = {finding_key(settings.rename.get(finding_key(name), name)) for name in cells}
    absent = [name for name in settings.names if finding_key(name) not in present]
    rows = np.column_stack([labels, np.full((len(labels), len(absent)), -1)])
    uncertain, blanks = (int(codes.eq(code).sum(axis=None)) for code in policies)
    note = (
        f"Labelled by a column for each of {cells.shape[1]} findings. Uncertain cells (-1), taken "
        f"as {policies['-1']}: {uncertain:,}. Blank cells, taken as {policies['']}: {blanks:,}."
    )
    if absent:
        note += f" Without a column, and so unlabelled: {some_of(absent, 30)}."
    return pd.Series(Findings((*cells, *absent)).decode(rows), cells.index, dtype=str), note


def columns_of_findings(columns: Iterable[str], settings: SeveralFindings) -> list[str]:
    """Those that are named for a finding, or renamed to one."""
    wanted = set(map(finding_key, settings.names))
    keys = ((name, finding_key(name)) for name in columns)
    return [name for name, key in keys if finding_key(settings.rename.get(key, key)) in wanted]


def rename_findings(cases: Cases, new_names: Mapping[str, str]) -> Cases:
    if not new_names:
        return cases
    old, new_name_of = Findings(tuple(new_names)), SeveralFindings.keyed(new_names)

    def renamed(name: str) -> str:
        new = new_name_of.get(finding_key(name))
        return name if new is None else new + IN_DOUBT * name.endswith(IN_DOUBT)

    labels = cases.table["label"]
    lists = {cell: "|".join(map(renamed, old.names_in(cell))) or cell for cell in labels.unique()}
    return replace(cases, table=cases.table.assign(label=labels.map(lists)))


def match_findings(cells: pd.Series, findings: Findings, where: str) -> list[str]:
    """Refuse labels that speak of none of the findings. A note names any further ones."""
    others = Counter[str]()
    for cell, count in cells.value_counts().items():
        others.update(dict.fromkeys(findings.others_in(str(cell)), count))
    if not others:
        return []
    counted = some_of([f"'{name}' ({count:,})" for name, count in others.most_common()], 20)
    if not findings.encode(cells[cells != ""].unique()).any():
        raise InputError(
            f"{where} has labels that name none of the findings {some_of(findings.classes, 30)}, "
            f"but {counted}. List each image's findings, such as Effusion|Mass or {NO_FINDING}, "
            "or map the names with data.rename."
        )
    return [f"Labels also name findings that the model does not tell: {counted}."]


def unknown_where_never_listed(cases: Cases, findings: Findings) -> tuple[Cases, Sequence[str]]:
    """A site that lists a finding for nobody may never have looked for it."""
    labels = findings.encode(cases.table["label"])
    is_unlisted = ~(labels == 1).any(axis=0) & (labels == 0).any(axis=0)
    names = [name for name, is_so in zip(findings.classes, is_unlisted, strict=True) if is_so]
    if not names or not (labels == 1).any():  # A set of the healthy is negative in everything.
        return cases, []
    labels[:, is_unlisted] = -1
    return cases.with_columns(label=findings.decode(labels)), names
