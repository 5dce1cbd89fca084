"""CSV files and a workbook. Numbers are unrounded, and an estimate is spread over four columns."""

from collections.abc import Iterable
from dataclasses import astuple
from pathlib import Path

import pandas as pd
from openpyxl import Workbook
from openpyxl.cell import Cell
from openpyxl.styles import Alignment, Font
from openpyxl.worksheet.worksheet import Worksheet

from medda.files import atomically
from medda.metrics.estimate import Estimate
from medda.reporting.document import (
    RESEARCH_USE,
    SYNTHETIC,
    Bullets,
    Document,
    Formatted,
    Heading,
    Paragraph,
    Table,
)
from medda.reporting.wording import printable
from medda.tables import write_csv

LONGEST_SHEET_NAME = 31
WIDEST_COLUMN = 60
_ESTIMATE_PARTS = ("", " low", " high", " method")


def write_csvs(document: Document, folder: Path) -> None:
    for table in document.csv_tables:
        frame = to_frame(table)
        if document.synthetic:
            frame.insert(0, "Data", "SYNTHETIC")
        write_csv(frame, folder / "tables" / f"{table.name}.csv")


def write_xlsx(document: Document, folder: Path) -> None:
    """The document's text on the first sheet, then a sheet for each table."""
    workbook = Workbook()
    workbook.remove(workbook.active)
    _write_text(_new_sheet(workbook, document.stem, document), document)
    for table in document.tables:
        _write_table(_new_sheet(workbook, table.name, document), table)
    with atomically(folder / f"{document.stem}.xlsx") as scratch:
        workbook.save(scratch)


def to_frame(table: Table) -> pd.DataFrame:
    header: list[str] = []
    rows: list[list[object]] = [[] for _ in table.rows]
    for title, *cells in zip(table.header, *table.rows, strict=True):
        values = [cell.value if isinstance(cell, Formatted) else cell for cell in cells]
        width = len(_ESTIMATE_PARTS) if any(isinstance(one, Estimate) for one in values) else 1
        header += [title + part for part in _ESTIMATE_PARTS[:width]]
        for row, value in zip(rows, values, strict=True):
            parts = astuple(value) if isinstance(value, Estimate) else (value, None, None, None)
            row += parts[:width]
    return pd.DataFrame(rows, columns=header, dtype=object)


def _new_sheet(workbook: Workbook, name: str, document: Document) -> Worksheet:
    sheet = workbook.create_sheet(name[:LONGEST_SHEET_NAME])
    if document.synthetic:
        _append(sheet, [SYNTHETIC], bold=True)
    return sheet


def _write_text(sheet: Worksheet, document: Document) -> None:
    sheet.column_dimensions["A"].width = 2 * WIDEST_COLUMN
    _append(sheet, [document.title], bold=True)
    _append(sheet, [document.subtitle])
    for section in document.sections:
        _append(sheet, [section.title], bold=True)
        for block in section.blocks:
            if isinstance(block, Heading):
                _append(sheet, [block.text], bold=True)
            elif isinstance(block, Paragraph | Bullets):
                for line in block.lines:
                    _append(sheet, [line], wrap=True)
            elif isinstance(block, Table):
                _append(sheet, [f"Sheet '{block.name}': {block.caption}"], wrap=True)
    _append(sheet, [RESEARCH_USE], bold=True)


def _write_table(sheet: Worksheet, table: Table) -> None:
    frame = to_frame(table)
    _append(sheet, [table.caption], bold=True)
    header = _append(sheet, frame.columns, bold=True)
    sheet.freeze_panes = f"B{sheet.max_row + 1}"
    for row in frame.itertuples(index=False):
        _append(sheet, row, wrap=True)
    for title, column in zip(header, frame.to_numpy().T, strict=True):
        longest = max(len(text) for text in (title.value, *column) if isinstance(text, str))
        sheet.column_dimensions[title.column_letter].width = min(longest + 3, WIDEST_COLUMN)
    if table.note:
        _append(sheet, [table.note])


def _append(
    sheet: Worksheet, values: Iterable[object], *, bold: bool = False, wrap: bool = False
) -> list[Cell]:
    cells = []
    for value in values:
        cell = Cell(sheet, value=printable(value) if isinstance(value, str) else value)
        if isinstance(value, str):
            cell.data_type = "s"  # openpyxl would store "=1+1" as a formula.
            cell.quotePrefix = value.startswith(("=", "+", "-", "@"))
        elif isinstance(value, float):
            cell.number_format = "0.000"
        cell.font, cell.alignment = Font(bold=bold), Alignment(wrap_text=wrap, vertical="top")
        cells.append(cell)
    sheet.append(cells)
    return cells
