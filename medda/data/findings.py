"""Labels from findings that are coded as 1, 0, -1 or blank."""

from pathlib import Path

import pandas as pd

from medda.data.names import fold, plain_number
from medda.errors import InputError, unknown_name
from medda.recipe.findings import FindingSettings

DEFAULT_FINDING = "pneumonia"
OTHER_FINDING = "other"
"""The code of an image that lacks the chosen finding, and has another."""


def choose_finding(settings: FindingSettings, findings: list[str]) -> str:
    """The dataset's own spelling of the finding that the settings ask for."""

    def key(name: str) -> str:
        return fold(name).replace("_", " ")

    wanted = settings.finding or DEFAULT_FINDING
    for finding in findings:
        if key(finding) == key(wanted):
            return finding
    raise InputError(unknown_name("finding", wanted, findings))


def read_codes(cells: pd.Series, table: Path) -> pd.Series:
    """The cells as `1`, `0`, `-1` or an empty string."""
    spoken = {"true": "1", "yes": "1", "false": "0", "no": "0"}
    codes = cells.map({cell: spoken.get(fold(cell), plain_number(cell)) for cell in cells.unique()})
    wrong = cells[~codes.isin(["1", "0", "-1", ""])]
    if len(wrong):
        raise InputError(
            f"{table}, row {wrong.index[0]}: '{wrong.iloc[0]}' in column '{cells.name}' is not "
            "a finding's code. Write 1, 0 or -1, or leave the cell empty."
        )
    return codes


def label_finding(
    codes: pd.Series, finding: str, settings: FindingSettings, blank: str = "unlabelled"
) -> tuple[pd.Series, str]:
    """Labels such as `pneumonia` and `no pneumonia`, and a sentence that counts each code."""
    name = finding.lower().replace("_", " ")
    names = {"positive": name, "negative": f"no {name}", "own_class": "uncertain"}
    labels, counts = apply_policies(codes, names, settings, blank)
    return labels, f"Labelled by the finding {name}: {counts}."


def apply_policies(
    codes: pd.Series, names: dict[str, str], settings: FindingSettings, blank: str = "unlabelled"
) -> tuple[pd.Series, str]:
    """Give each code the label that `names` has for its policy, and count the codes."""
    rules = {
        "1": ("positive", "positive"),
        "0": ("negative", "negative"),
        OTHER_FINDING: (settings.other_findings, "with other findings only, taken as {}"),
        "-1": (settings.uncertain, "uncertain (-1), taken as {}"),
        "": (settings.blank or blank, "blank, taken as {}"),
    }
    counts = codes.value_counts()
    phrases = [
        f"{counts[code]:,} {phrase.format(policy.replace('own_class', 'a class of their own'))}"
        for code, (policy, phrase) in rules.items()
        if code in counts
    ]
    labels = codes.map({code: names.get(policy, "") for code, (policy, _) in rules.items()})
    return labels, "; ".join(phrases)


def refuse_findings(settings: FindingSettings, place: Path) -> None:
    """Settings that cannot apply are refused, because ignoring them would mislead."""
    if settings != FindingSettings():
        keys = ", ".join(settings.model_dump(exclude_defaults=True))
        raise InputError(
            f"{place} has no table of findings for the recipe's {keys} to apply to. "
            "Remove that from the domain."
        )
