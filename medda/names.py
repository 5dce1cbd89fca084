"""When two spellings are the same name, and when a cell names nothing."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

NamedColumns = Mapping[str, str] | Iterable[str] | None
"""A table's own names for its columns, by role or as the `ROLE=NAME` strings of `--column`."""

MISSING = frozenset(
    {"", "-", "--", "–", "—", ".", "?", "na", "n/a", "n.a.", "#n/a", "#na", "#nv", "<na>"}
    | {"nan", "null", "\\n", "missing"}
)
"""How people, R, SAS, pandas, databases and spreadsheets write an empty cell, once folded."""
NOT_A_VALUE = MISSING | {"none", "unknown", "not recorded", "not available"}
"""These may be classes, but they are never a number or a person."""
ANONYMOUS = re.compile(r"anon|anonym(ous|i[sz]ed)?|de-?identified|removed")
"""What anonymisers write for everyone."""
INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")
"""What comes along when text is pasted from a web page, or from Explorer."""
# Three zeros may be thousands: 1.000 is not 1.
WHOLE_NUMBER = re.compile(r"([-−]?\d+)[.,](?:0{1,2}|0{4,})(?:[eE]\+00)?")
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev", "tune"), "validation"),
    **dict.fromkeys(("test", "testing", "holdout"), "test"),
}


def fold(name: str) -> str:
    """The form in which names are compared: `Normal` is `NORMAL`, and `1.0` is `1`."""
    visible = name if name.isascii() else INVISIBLE.sub("", unicodedata.normalize("NFKC", name))
    return plain_number(" ".join(visible.casefold().split()))


def plain_number(cell: str) -> str:
    """Write `1.0` as `1`, as it was before a spreadsheet or pandas saved it. `007` stays."""
    if not cell[-1:].isdigit():
        return cell
    match = WHOLE_NUMBER.fullmatch(cell)
    number = match[1] if match else cell
    return number.replace("−", "-") if number.lstrip("−").isdigit() else number


def column_key(name: str) -> str:
    """Column names are also compared without punctuation: `Patient ID` is `patient_id`."""
    return re.sub(r"[\W_]", "", fold(name)) or fold(name)


def finding_key(name: str) -> str:
    """A finding may be a column, or have a question mark. `ER+` is still not `ER-`."""
    sign = fold(name).rstrip("? ")[-1:]
    return column_key(name) + sign * (sign in "+-")


def cell_key(cell: str, column: str) -> str:
    """The form in which a column's cells are compared. As splits, `val` is `Validation`."""
    return (fold(column) == "split" and split_named(cell)) or fold(cell)


def split_named(name: str) -> str | None:
    """`train`, `validation` or `test` for the likes of `Training`, `val` and `test_images`."""
    splits = {SPLIT_WORDS[word] for word in re.findall("[a-z]+", fold(name)) if word in SPLIT_WORDS}
    return splits.pop() if len(splits) == 1 else None


def without_split(name: str) -> str:
    """What `ward_train.csv` and `ward_test.csv` have in common."""
    return re.sub("[A-Za-z]+", lambda word: "" if fold(word[0]) in SPLIT_WORDS else word[0], name)


def without_missing(cells: "pd.Series") -> "pd.Series":
    """Empty the cells that say `NA` or the like. Beside `+`, the sign `-` is a result."""
    folded = {cell: fold(cell) for cell in set(cells.tolist()) if not cell[-1:].isdigit()}
    missing = MISSING - {"-"} if "+" in folded.values() else MISSING
    return cells.mask(cells.isin([cell for cell, key in folded.items() if key in missing]), "")


def names_nobody(cell: str) -> bool:
    key = fold(cell)
    return key in NOT_A_VALUE or ANONYMOUS.fullmatch(key) is not None


def one_spelling(cells: "pd.Series") -> "pd.Series":
    """Give the cells that fold alike their commonest spelling."""
    counts = Counter(cells.tolist())
    commonest: dict[str, str] = {}
    for cell in sorted(counts, key=lambda cell: (-counts[cell], cell)):
        commonest.setdefault(fold(cell), cell.strip())
    return cells.map({cell: commonest[fold(cell)] for cell in counts})
