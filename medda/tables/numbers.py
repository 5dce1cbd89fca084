"""Columns of numbers as people type them."""

import math
import re
from pathlib import Path

import pandas as pd

from medda.errors import InputError
from medda.names import NOT_A_VALUE, fold

NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
SHARE = re.compile(r"0\.[0-9]+")
MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
TO_ASCII = str.maketrans("−－０１２３４５６７８９．，％", "--0123456789.,%")


def parse_numbers(column: pd.Series, path: str | Path) -> pd.Series:
    """Floats from a column of `read_table`. Blank, NA and the like become NaN.

    Decimal commas and percentages are understood. `1,234` is refused unless other cells show that
    the comma is a decimal mark, and `1.234` where they do.
    """
    cells = column.tolist()
    if all(map(SHARE.fullmatch, cells)):  # As nearly every column of scores is.
        return pd.Series(list(map(float, cells)), column.index, float, column.name)
    cells = [(cell if cell.isascii() else cell.translate(TO_ASCII)).strip() for cell in cells]
    clear = "".join(cell for cell in cells if not MAYBE_THOUSANDS.fullmatch(cell))
    thousands_mark = "." if "," in clear else ","
    values = []
    for row, cell in zip(column.index, cells, strict=True):
        try:
            values.append(_parse(cell, thousands_mark))
        except ValueError as error:
            raise InputError(
                f"{path}, row {row}: '{cell[:40]}' in column '{column.name}' {error}"
            ) from None
    return pd.Series(values, index=column.index, name=column.name, dtype=float)


def _parse(cell: str, thousands_mark: str) -> float:
    if SHARE.fullmatch(cell):
        return float(cell)
    if fold(cell) in NOT_A_VALUE:
        return math.nan
    if MAYBE_THOUSANDS.fullmatch(cell) and cell[-4] == thousands_mark:
        raise ValueError(
            "could be a decimal or thousands. Write the column with decimal points and without "
            "thousands separators."
        )
    digits = cell.removesuffix("%").rstrip().replace(",", ".")
    if not NUMBER.fullmatch(digits) or math.isinf(value := float(digits)):
        raise ValueError("is not a number. Write it like 0.25, or leave the cell empty.")
    return value / 100 if cell.endswith("%") else value
