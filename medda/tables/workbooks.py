"""Excel workbooks, read as the text that their cells stand for."""

import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import closing
from datetime import datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from openpyxl import load_workbook
from openpyxl.utils import range_boundaries

from medda.errors import InputError, some_of
from medda.tables.grid import Grid, Row, find_header, no_header, require_size_within_limit

MERGED_RANGE = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
UNCALCULATED_CELL = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>'
)


def read_workbook(path: Path, expect: Collection[str]) -> Grid:
    """Read the one visible sheet that has the expected columns."""
    try:
        with ZipFile(path) as archive:
            require_size_within_limit(path, sum(part.file_size for part in archive.infolist()))
        # openpyxl warns about styles and extensions, which have no bearing on the values.
        with (
            warnings.catch_warnings(action="ignore"),
            closing(load_workbook(path, read_only=True, data_only=True)) as workbook,
        ):
            return _read_sheet(path, _choose_sheet(path, workbook, expect), expect)
    except InputError:
        raise
    except (BadZipFile, KeyError, SyntaxError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is damaged, protected by a password or not an Excel workbook ({error}). "
            "Save it again as .xlsx or as 'CSV UTF-8'."
        ) from error


def _choose_sheet(path: Path, workbook: Any, expect: Collection[str]) -> Any:
    visible = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
    matches = {sheet: find_header(_rows(sheet), expect).matches for sheet in visible}
    if not any(matches.values()):
        raise no_header(path, (row for sheet in visible for row in _rows(sheet)), expect)
    best = [sheet for sheet in visible if matches[sheet] == max(matches.values())]
    if len(best) > 1:
        raise InputError(
            f"{path} has several sheets that could be the table: "
            f"{some_of([sheet.title for sheet in best])}. Join them, or hide all but one."
        )
    return best[0]


def _read_sheet(path: Path, sheet: Any, expect: Collection[str]) -> Grid:
    # openpyxl's streaming reader reports neither merged cells nor formulas without a value.
    with sheet._get_source() as source:
        xml = source.read()
    if uncalculated := UNCALCULATED_CELL.search(xml):
        raise InputError(
            f"{path}, cell {uncalculated[1].decode()} holds a formula that was never calculated. "
            "Open the workbook in a spreadsheet and save it."
        )
    rows = list(_rows(sheet))
    header = find_header(rows, expect)
    for merged in MERGED_RANGE.findall(xml):
        column, first, _, last = range_boundaries(merged.decode())
        if first > header.position + 1:
            _fill_down(rows[first - 1 : last], column - 1)
    return Grid(rows, header)


def _fill_down(rows: list[Row], column: int) -> None:
    """A cell merged over several rows, such as a patient's, applies to each of them."""
    if rows and column < len(rows[0]):
        for row in filter(any, rows[1:]):
            row.extend([""] * (column + 1 - len(row)))
            row[column] = rows[0][column]


def _rows(sheet: Any) -> Iterator[Row]:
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
