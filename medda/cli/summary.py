"""A report's first screen, in the terminal."""

from typing import TYPE_CHECKING

import typer

from medda.cli.terminal import print_notes, print_table

if TYPE_CHECKING:
    from medda.reporting.document import Report, Table
    from medda.reporting.layout import Text

_COLOURS = {"helped": "blue"} | dict.fromkeys(("mixed", "harmed", "missed", "warning"), "red")


def print_report(report: "Report") -> None:
    """Print the summary section and, for several sites, their table."""
    from medda.reporting.document import Paragraph, Table
    from medda.reporting.page import SYNTHETIC

    if report.synthetic:
        typer.secho(SYNTHETIC, bold=True)
    for block in report.sections[0].blocks:
        if isinstance(block, Table):
            _print_table(block)
        elif isinstance(block, Paragraph) and block.tone == "note":
            print_notes([block.text], prefix="")
        elif isinstance(block, Paragraph):
            text = f"WARNING: {block.text}" if block.tone == "warning" else block.text
            typer.secho(text, fg=_COLOURS.get(block.tone), bold=block.tone != "plain")
    for table in report.tables:
        if table.name == "sites" and len(table.rows) > 1:
            _print_table(table)


def _print_table(table: "Table") -> None:
    from medda.reporting.layout import lay_out_table

    text = lay_out_table(table)
    typer.echo(f"\n{text.caption}")
    print_table(text.header, ([_cell(cell) for cell in row] for row in text.rows))
    if text.note:
        typer.echo(text.note)


def _cell(cell: "Text") -> str:
    """The footnote's letter goes beside the value, so that the interval can go below both."""
    return " ".join(filter(None, (cell.value, cell.mark and f"[{cell.mark}]", cell.interval)))
