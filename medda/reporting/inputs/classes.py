"""The classes in a table's column, whatever their spelling."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from medda.errors import InputError, unknown_name
from medda.names import MISSING, fold, one_spelling, without_missing
from medda.reporting.evaluation import UNLABELLED


def distinct(cells: pd.Series) -> list[str]:
    """The names in a column, each in its commonest spelling, in alphabetical order."""
    return sorted(set(one_spelling(without_missing(cells))) - {""}, key=fold)


def class_indices(column: pd.Series, classes: Sequence[str], path: Path) -> np.ndarray:
    """Each cell's position in `classes`, or `UNLABELLED` where it is empty."""
    positions = dict.fromkeys(MISSING, UNLABELLED)
    positions |= {fold(name): index for index, name in enumerate(classes)}
    indices = column.map({cell: positions.get(fold(cell)) for cell in column.unique()})
    if indices.isna().any():
        row = indices.isna().idxmax()
        problem = unknown_name("class", column[row], classes)
        raise InputError(f"{path}, row {row}, column '{column.name}': {problem}")
    return indices.to_numpy(dtype=int)
