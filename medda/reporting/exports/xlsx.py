"""A workbook: the report's text on the first sheet, then a sheet for each table."""

from collections.abc import Iterable
from pathlib import Path

from openpyxl import Workbook
from openpyxl.cell import Cell
from openpyxl.styles import Alignment, Font
from openpyxl.worksheet.worksheet import Worksheet

from medda.files import atomically
from medda.reporting.document import Paragraph, Report, Table
from medda.reporting.exports.csv import to_frame
from medda.reporting.page import RESEARCH_USE, SYNTHETIC
from medda.reporting.style import printable

LONGEST_SHEET_NAME = 31
WIDEST_COLUMN = 60


def write(report: Report, folder: Path) -> None:
    workbook = Workbook()
    workbook.remove(workbook.active)
    _write_text(_new_sheet(workbook, "report", report), report)
    for table in report.tables:
        _write_table(_new_sheet(workbook, table.name, report), table)
    with atomically(folder / "report.xlsx") as scratch:
        workbook.save(scratch)


def _new_sheet(workbook: Workbook, name: str, report: Report) -> Worksheet:
    sheet = workbook.create_sheet(name[:LONGEST_SHEET_NAME])
    if report.synthetic:
        _append(sheet, [SYNTHETIC], bold=True)
    return sheet


def _write_text(sheet: Worksheet, report: Report) -> None:
    sheet.column_dimensions["A"].width = 2 * WIDEST_COLUMN
    _append(sheet, [report.title], bold=True)
    _append(sheet, [report.subtitle])
    for section in report.sections:
        _append(sheet, [section.title], bold=True)
        for block in section.blocks:
            if isinstance(block, Paragraph):
                _append(sheet, [block.text], wrap=True)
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
