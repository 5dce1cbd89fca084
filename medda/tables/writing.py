"""CSV files that are safe to open in a spreadsheet."""

from pathlib import Path

import pandas as pd

from medda.files import atomically
from medda.tables.formulas import guard


def write_csv(frame: pd.DataFrame, path: str | Path) -> None:
    """Write `frame` without its index. Numbers stay numbers, and text is never a formula."""
    guarded = frame.apply(_guard_column).rename(columns=_as_cell)
    with atomically(Path(path)) as scratch:
        guarded.to_csv(scratch, index=False, compression=None, errors="backslashreplace")


def _guard_column(column: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(column):
        return column
    return column.astype(object).map(_as_cell, na_action="ignore")


def _as_cell(value: object) -> str:
    # The csv module may leave a lone carriage return unquoted, where it would start a new row.
    return guard(str(value).replace("\r\n", "\n").replace("\r", "\n"))
