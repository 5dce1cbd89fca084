"""What both kinds of file are reduced to: rows of text, and the row that names the columns."""

from collections.abc import Collection, Iterable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from medda.errors import InputError, some_of
from medda.names import column_key

MAX_BYTES = 200_000_000
HEADER_SEARCH_ROWS = 100

Row = list[str]


class Header(NamedTuple):
    """A candidate for the header row. Candidates are ranked by `fit`."""

    position: int
    matches: int
    width: int
    cells: int

    @property
    def fit(self) -> tuple[int, int, int]:
        return self.matches, self.width, self.cells


class Grid(NamedTuple):
    rows: list[Row]
    header: Header


def find_header(rows: Iterable[Row], expect: Collection[str]) -> Header:
    """The row with most expected names; of equals the widest, which a title is not."""
    wanted = {column_key(name) for name in expect}
    candidates = (
        Header(
            position, len(wanted.intersection(map(column_key, row))), sum(map(bool, row)), len(row)
        )
        for position, row in enumerate(islice(rows, HEADER_SEARCH_ROWS))
    )
    return max(candidates, key=lambda header: header.fit, default=Header(0, 0, 0, 0))


def no_header(path: Path, rows: Iterable[Row], expect: Collection[str]) -> InputError:
    first = next((row for row in rows if any(row)), None)
    if first is None:
        return InputError(f"{path} is empty. It needs a header row, then the data.")
    return InputError(
        f"{path} has no column named any of: {some_of(list(expect))}. Its first row is "
        f"{', '.join(first)[:120]!r}. Add a header row, or name the columns as expected."
    )


def require_size_within_limit(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{path} holds {size / 1e6:,.0f} MB, and the limit for a table is "
            f"{MAX_BYTES / 1e6:,.0f} MB. Remove the columns or rows that are not needed."
        )
