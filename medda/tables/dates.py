"""Columns of dates as systems and spreadsheets write them."""

from pathlib import Path

import pandas as pd

from medda.errors import InputError

YEAR_LAST = r"^(\d\d?)([./-])(\d\d?)[./-](\d{4}|\d\d)\b"
YEAR_FIRST = r"^(\d{4})[./](\d\d?)[./](\d\d?)\b"
NAMED_MONTH = r"[A-Za-z]{3}"


def parse_dates(column: pd.Series, path: str | Path) -> pd.Series:
    """Times from a column of `read_table`, in UTC where a zone is stated. Blank cells have none.

    `03/04/2025` is refused unless other cells show which number is the day.
    """
    cells = pd.Series(column[column != ""].unique(), dtype=str)
    times = _parsed(cells.str.replace(YEAR_FIRST, r"\1-\2-\3", regex=True), "ISO8601")
    times = times.mask(cells.str.match(YEAR_LAST) | cells.str.fullmatch(r"\d{1,7}"))
    rest = cells[times.isna()]
    times = times.fillna(_parsed(rest[rest.str.contains(NAMED_MONTH)], "mixed"))
    parts = rest.str.extract(YEAR_LAST).dropna()
    if len(parts):
        is_day = [bool((parts[place].astype(int) > 12).any()) for place in (0, 2)]
        is_day[0] |= bool((parts[1] == ".").all()) and not is_day[1]
        if is_day[0] == is_day[1] and (parts[0].astype(int) != parts[2].astype(int)).any():
            raise _refusal(column, rest[parts.index[0]], path, "could begin with day or month")
        times = times.fillna(_parsed(rest[parts.index], "mixed", dayfirst=is_day[0]))
    if times.isna().any():
        raise _refusal(column, cells[times.isna().idxmax()], path, "is not a date")
    return times.set_axis(cells).reindex(column).set_axis(column.index)


def _parsed(cells: pd.Series, style: str, dayfirst: bool = False) -> pd.Series:
    times = pd.to_datetime(cells, format=style, dayfirst=dayfirst, utc=True, errors="coerce")
    return times.dt.tz_localize(None).astype("datetime64[us]")


def _refusal(column: pd.Series, cell: str, path: str | Path, problem: str) -> InputError:
    return InputError(
        f"{path}, row {column.eq(cell).idxmax()}: '{cell[:40]}' in column '{column.name}' "
        f"{problem}. Write dates like 2025-03-31."
    )
