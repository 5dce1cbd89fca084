"""Reading CSV, TSV and xlsx files as people save them, and writing CSV that is safe to open."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime, time
from decimal import Decimal
from functools import lru_cache
from itertools import compress, islice
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from medda.errors import InputError, some_of
from medda.files import atomically, read_text
from medda.names import column_key, fold
from medda.tables.numbers import NUMBER

MAX_BYTES = 200_000_000
HEADER_SEARCH_ROWS = 100
HEADER_SEARCH_CHARACTERS = 100_000
REPEATED_CELLS = 2**14  # So many recent ones share their memory with later, equal ones.
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
UNSUPPORTED_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers")

# The first occurs in no real file. It wins ties, so a table of one column keeps its commas.
SEPARATORS = "\x1f,;\t|"
DECLARED_SEPARATOR = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
MERGED_RANGE = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
UNCALCULATED_CELL = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>'
)

CELL_START = r"(^|[;\t])"
FORMULA_AHEAD = r"""(?=['" \r\n]*[=+\-@])"""
UNGUARDED = re.compile(CELL_START + FORMULA_AHEAD)
GUARDED = re.compile(CELL_START + "'" + FORMULA_AHEAD)

Row = Sequence[str]


class _Header(NamedTuple):
    """A candidate for the header row."""

    fit: tuple[int, int, int]
    """Its expected names, filled cells and cells. A title is narrower than a header."""
    position: int

    @property
    def matches(self) -> int:
        return self.fit[0]


def read_table(
    path: str | Path, expect: Collection[str], hints: Collection[str] = ()
) -> pd.DataFrame:
    """Read a CSV, TSV or xlsx file as text, indexed by each row's number in the file.

    The header is the row that holds most of the `expect`ed names and `hints`, in any letter case;
    one is enough. Expected columns take the expected spelling. Cells lose their padding, blank
    cells are "", and blank rows and whatever stands above the header are left out.
    """
    path = Path(path)
    lines, header_at = _read_rows(path, [*expect, *hints])
    header, start = lines[header_at], header_at + 1
    # Joining two files repeats the header.
    is_data = [any(row) and row != header for row in islice(lines, start, None)]
    rows = list(compress(islice(lines, start, None), is_data))
    if not rows:
        raise InputError(f"{path} has a header and no rows below it. Add the data.")
    columns = []
    for at, name in enumerate([*header, *[""] * (max(map(len, rows)) - len(header))]):
        cells = np.array([_unguard(row[at]) if at < len(row) else "" for row in rows], object)
        if name or any(cells):
            columns.append((_unguard(name) or f"column {at + 1}", cells))
    spelling = {fold(name): name for name in sorted(expect)}
    names = [name if name in expect else spelling.get(fold(name), name) for name, _ in columns]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"{path}, row {start}: {count} columns are named '{name}'. Give each its own name."
        )
    content = {name: cells for name, (_, cells) in zip(names, columns, strict=True)}
    return pd.DataFrame(
        content,
        index=pd.Index(np.flatnonzero(is_data) + start + 1, name="row"),
        dtype=str,
        copy=False,
    )


def write_csv(frame: pd.DataFrame, path: str | Path) -> None:
    """Write `frame` without its index. Numbers stay numbers, and text is never a formula."""
    guarded = frame.apply(_guard_column).rename(columns=_guard)
    with atomically(Path(path)) as scratch:
        guarded.to_csv(scratch, index=False, compression=None, errors="backslashreplace")


def _guard_column(column: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(column):
        return column
    return column.astype(object).map(_guard, na_action="ignore")


def _guard(value: object) -> str:
    """Keep a spreadsheet from running the text as a formula.

    An apostrophe goes before each formula sign that could start a cell. That includes one after a
    semicolon or tab, because spreadsheets in many countries split a CSV file there. Text that
    already has such an apostrophe gets another, so that `_unguard` gives back exactly the text.
    """
    # The csv module may leave a lone carriage return unquoted, where it would start a new row.
    text = str(value).replace("\r\n", "\n").replace("\r", "\n")
    return text if NUMBER.fullmatch(text) else UNGUARDED.sub(r"\1'", text)


def _unguard(text: str) -> str:
    return GUARDED.sub(r"\1", text) if "'" in text else text


def _read_rows(path: Path, expect: Collection[str]) -> tuple[list[Row], int]:
    """Every row of the file as text, and the position of the header among them."""
    if not path.is_file():
        raise InputError(f"{path} is not a file. Check the path of the table.")
    suffix = path.suffix.lower()
    if suffix in UNSUPPORTED_SUFFIXES:
        raise InputError(f"{path}: {suffix} files are not read. Save it as .xlsx or 'CSV UTF-8'.")
    _require_size_within_limit(path, path.stat().st_size)
    return (_read_workbook if suffix in WORKBOOK_SUFFIXES else _read_delimited)(path, expect)


def _require_size_within_limit(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{path} holds {size / 1e6:,.0f} MB, and the limit for a table is "
            f"{MAX_BYTES / 1e6:,.0f} MB. Remove the columns or rows that are not needed."
        )


def _find_header(rows: Iterable[Row], expect: Collection[str]) -> _Header:
    wanted = {column_key(name) for name in expect}

    def fit(row: Row) -> tuple[int, int, int]:
        return len(wanted.intersection(map(column_key, row))), sum(map(bool, row)), len(row)

    fits = [fit(row) for row in islice(rows, HEADER_SEARCH_ROWS)] or [(0, 0, 0)]
    return _Header(max(fits), fits.index(max(fits)))


def _no_header(path: Path, rows: Iterable[Row], expect: Collection[str]) -> InputError:
    first = next((row for row in rows if any(row)), None)
    if first is None:
        return InputError(f"{path} is empty. It needs a header row, then the data.")
    return InputError(
        f"{path} has no column named any of: {some_of(list(expect))}. Its first row is "
        f"{', '.join(first)[:120]!r}. Add a header row, or name the columns as expected."
    )


def _read_delimited(path: Path, expect: Collection[str]) -> tuple[list[Row], int]:
    """Split the file at the separator under which a header appears."""
    text, separators = read_text(path), SEPARATORS
    if declared := DECLARED_SEPARATOR.match(text):
        text, separators = text[declared.end() :], declared[1]
    opening = text[:HEADER_SEARCH_CHARACTERS]
    headers = {mark: _find_header(_split(opening, mark), expect) for mark in separators}
    separator = max(headers, key=lambda mark: headers[mark].fit)
    if not headers[separator].matches:
        raise _no_header(path, _split(opening, separator), expect)
    rows: list[Row] = []
    try:
        rows.extend(_split(text, separator, strict=True))
    except csv.Error as error:
        raise InputError(
            f"{path}, row {len(rows) + 1}: a quotation mark is misplaced or never closed "
            f"({error}). Correct it, or save the table again from a spreadsheet."
        ) from error
    _require_even_rows(path, rows, headers[separator].position, separator)
    return rows, headers[separator].position


def _split(text: str, separator: str, *, strict: bool = False) -> Iterator[Row]:
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="")  # StringIO takes 4×.
    clean = lru_cache(REPEATED_CELLS)(lambda cell: cell.strip().strip("\0"))
    for row in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict):
        yield tuple(map(clean, row))


def _require_even_rows(path: Path, rows: list[Row], header: int, separator: str) -> None:
    """A cell too few or too many moves every later value into the wrong column."""
    named = max(position for position, name in enumerate(rows[header], start=1) if name)
    for number, row in enumerate(rows[header:], start=header + 1):
        if any(row[named:]) or (len(row) < named and any(row)):
            raise InputError(
                f"{path}, row {number} has {len(row)} cell{'s' * (len(row) != 1)}, and the header "
                f"names {named}. Give every row one cell per column, put quotation marks around "
                f"cells that hold {separator!r}, and remove any notes below the table."
            )


def _read_workbook(path: Path, expect: Collection[str]) -> tuple[list[Row], int]:
    """Read the one visible sheet that has the expected columns."""
    from openpyxl.reader.excel import ExcelReader  # Slow to import.

    try:
        # Streaming keeps memory low, and a merged range of a million rows from becoming cells.
        reader = ExcelReader(path, read_only=True, data_only=True)
        # openpyxl warns about styles and extensions, which have no bearing on the values.
        with reader.archive as archive, warnings.catch_warnings(action="ignore"):
            _require_size_within_limit(path, sum(part.file_size for part in archive.infolist()))
            reader.read()
            sheet = _choose_sheet(path, reader.wb, expect)
            part_of = {one.name: link.target for one, link in reader.parser.find_sheets()}
            return _read_sheet(path, sheet, archive.read(part_of[sheet.title]), expect)
    except InputError:
        raise
    except (BadZipFile, KeyError, SyntaxError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is damaged, protected by a password or not an Excel workbook ({error}). "
            "Save it again as .xlsx or as 'CSV UTF-8'."
        ) from error


def _choose_sheet(path: Path, workbook: Any, expect: Collection[str]) -> Any:
    visible = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
    matches = {sheet: _find_header(_rows(sheet), expect).matches for sheet in visible}
    if not any(matches.values()):
        raise _no_header(path, (row for sheet in visible for row in _rows(sheet)), expect)
    best = [sheet for sheet in visible if matches[sheet] == max(matches.values())]
    if len(best) > 1:
        raise InputError(
            f"{path} has several sheets that could be the table: "
            f"{some_of([sheet.title for sheet in best])}. Join them, or hide all but one."
        )
    return best[0]


def _read_sheet(
    path: Path, sheet: Any, xml: bytes, expect: Collection[str]
) -> tuple[list[Row], int]:
    """Only the sheet's `xml` shows merged cells and formulas without a value, when streaming."""
    from openpyxl.utils import range_boundaries

    if uncalculated := UNCALCULATED_CELL.search(xml):
        raise InputError(
            f"{path}, cell {uncalculated[1].decode()} holds a formula that was never calculated. "
            "Open the workbook in a spreadsheet and save it."
        )
    rows = list(_rows(sheet))
    header = _find_header(rows, expect).position
    for merged in MERGED_RANGE.findall(xml):
        column, first, _, last = range_boundaries(merged.decode())
        if first > header + 1:
            _fill_down(rows[first - 1 : last], column - 1)
    return [*rows], header


def _fill_down(rows: list[list[str]], column: int) -> None:
    """A cell merged over several rows, such as a patient's, applies to each of them."""
    if rows and column < len(rows[0]):
        for row in filter(any, rows[1:]):
            row.extend([""] * (column + 1 - len(row)))
            row[column] = rows[0][column]


def _rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # Some programs record too small a range.
    for cells in sheet.iter_rows():
        row = [_text(cell) for cell in cells]
        while row and not row[-1]:
            row.pop()
        yield row


def _text(cell: Any) -> str:
    match cell.value:
        case None:
            return ""
        case bool(flag):
            return str(flag).upper()
        case float(number) if abs(number) >= 1e15:
            return f"{Decimal(f'{number:.15g}'):f}"  # The digits that a spreadsheet keeps.
        case int(number) | float(number) if number == int(number):
            # The format 000 is how a spreadsheet shows the identifier 7 as 007.
            digits = len(cell.number_format) if set(cell.number_format) == {"0"} else 0
            return str(int(number)).zfill(digits)
        case datetime() as moment if moment.time() == time.min:
            return moment.date().isoformat()
        case other:
            return str(other).strip()
