"""Labels from one finding, which a table codes as 1, 0, -1 or blank, or lists among others."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from medda.class_names import LIST_MARK, NO, YES, findings_in, names_no_finding
from medda.data.cases import Cases
from medda.data.notes import Tally
from medda.errors import InputError, some_of, unknown_name
from medda.names import column_key, fold, without_missing
from medda.recipe.findings import FindingSettings

DEFAULT_FINDING = "pneumonia"
OTHER_FINDING = "other"
"""The code of an image that lacks the chosen finding, and has another."""


def choose_finding(settings: FindingSettings, findings: list[str]) -> str:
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
    if settings == FindingSettings() or (labels == "").all():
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


class NoFindingsError(InputError):
    """A dataset has classes, and no table of findings."""


def refuse_findings(settings: FindingSettings, place: Path) -> None:
    """Settings that an adapter cannot apply are refused, because ignoring them would mislead."""
    if settings != FindingSettings():
        raise NoFindingsError(f"{place} has no table of findings.")
