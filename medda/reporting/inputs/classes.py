"""Class names in a table: matching their spellings, and finding the positive one."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from medda.errors import InputError, unknown_name
from medda.reporting.evaluation import UNLABELLED

MISSING = frozenset({"", "-", "?", "na", "n/a", "#n/a", "<na>", "nan", "null"})
POSITIVE_NAMES = frozenset({"1", "true", "yes", "y", "positive", "pos", "abnormal", "malignant"})
NEGATIVE_NAMES = frozenset(
    {"0", "-1", "false", "no", "n", "negative", "neg"}
    | {"normal", "benign", "healthy", "control", "no finding"}
)


def spelling(name: str) -> str:
    """What two names of one class share: `Normal` is `NORMAL`, and `1.0` is `1`."""
    folded = " ".join(unicodedata.normalize("NFC", name).casefold().split())
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", folded.replace("−", "-"))


def distinct(cells: pd.Series) -> list[str]:
    """The names in a column, each in its commonest spelling, in alphabetical order."""
    rarest_first = cells.value_counts().sort_index().sort_values(kind="stable").index
    commonest = {spelling(name): name for name in rarest_first}
    return [commonest[key] for key in sorted(commonest) if key not in MISSING]


def class_indices(column: pd.Series, classes: Sequence[str], path: Path) -> np.ndarray:
    """Each cell's position in `classes`, or `UNLABELLED` where it is empty."""
    positions = dict.fromkeys(MISSING, UNLABELLED)
    positions |= {spelling(name): index for index, name in enumerate(classes)}
    indices = column.map({cell: positions.get(spelling(cell)) for cell in column.unique()})
    if indices.isna().any():
        row = indices.isna().idxmax()
        problem = unknown_name("class", column[row], classes)
        raise InputError(f"{path}, row {row}, column '{column.name}': {problem}")
    return indices.to_numpy(dtype=int)


def named_class(name: str, classes: Sequence[str]) -> int:
    spellings = [spelling(known) for known in classes]
    if spelling(name) not in spellings:
        raise InputError(f"--positive: {unknown_name('class', name, classes)}")
    return spellings.index(spelling(name))


def conventional_positive(classes: Sequence[str]) -> int | None:
    """Which of two classes is positive, where their names settle it."""
    names = [spelling(name) for name in classes]
    if all(re.fullmatch(r"-?\d+", name) for name in names) and not {"0", "-1"} & set(names):
        return None  # Codes such as 1 and 2 are used both ways round.
    leanings = [(name in POSITIVE_NAMES) - (name in NEGATIVE_NAMES) for name in names]
    return None if leanings[0] == leanings[1] else int(np.argmax(leanings))
