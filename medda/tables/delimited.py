"""CSV and TSV files, whatever their separator."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from medda.errors import InputError
from medda.files import read_text
from medda.tables.grid import Grid, Row, find_header, no_header

# The first occurs in no real file. It wins ties, so a table of one column keeps its commas.
SEPARATORS = "\x1f,;\t|"
DECLARED_SEPARATOR = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
HEADER_SEARCH_CHARACTERS = 100_000


def read_delimited(path: Path, expect: Collection[str]) -> Grid:
    """Split the file at the separator under which a header appears."""
    text, separators = read_text(path), SEPARATORS
    if declared := DECLARED_SEPARATOR.match(text):
        text, separators = text[declared.end() :], declared[1]
    opening = text[:HEADER_SEARCH_CHARACTERS]
    headers = {mark: find_header(_split(opening, mark), expect) for mark in separators}
    separator = max(headers, key=lambda mark: headers[mark].fit)
    if not headers[separator].matches:
        raise no_header(path, _split(opening, separator), expect)
    rows: list[Row] = []
    try:
        rows.extend(_split(text, separator, strict=True))
    except csv.Error as error:
        raise InputError(
            f"{path}, row {len(rows) + 1}: a quotation mark is misplaced or never closed "
            f"({error}). Correct it, or save the table again from a spreadsheet."
        ) from error
    grid = Grid(rows, headers[separator])
    _require_even_rows(path, grid, separator)
    return grid


def _split(text: str, separator: str, *, strict: bool = False) -> Iterator[Row]:
    lines = io.StringIO(text, newline="")
    for row in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict):
        yield [cell.strip().strip("\0") for cell in row]


def _require_even_rows(path: Path, grid: Grid, separator: str) -> None:
    """A cell too few or too many moves every later value into the wrong column."""
    names = grid.rows[grid.header.position]
    named = max(position for position, name in enumerate(names, start=1) if name)
    for number, row in enumerate(grid.rows[grid.header.position :], start=grid.header.position + 1):
        if any(row[named:]) or (len(row) < named and any(row)):
            raise InputError(
                f"{path}, row {number} has {len(row)} cell{'s' * (len(row) != 1)}, and the header "
                f"names {named}. Give every row one cell per column, put quotation marks around "
                f"cells that hold {separator!r}, and remove any notes below the table."
            )
