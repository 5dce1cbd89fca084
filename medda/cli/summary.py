"""A document at the command line: its first screen."""

import shutil
import sys
import textwrap
from typing import TYPE_CHECKING

import typer

from medda.cli.terminal import LOG_WIDTH, print_table, unlogged

if TYPE_CHECKING:
    from medda.reporting.document import Document, Table, Tone
    from medda.reporting.layout import Text

_COLOURS = {"good": "blue", "bad": "red", "warning": "red"}


def print_summary(document: "Document") -> None:
    """Print the text and tables of the first section, then the document's highlights."""
    from medda.reporting.document import SYNTHETIC, Bullets, Heading, Paragraph, Table

    if document.synthetic:
        _print_text(SYNTHETIC, "neutral")
    for block in (*document.sections[0].blocks, *document.highlights):
        match block:
            case Table():
                _print_table(block)
            case Heading():
                _print_text(block.text, "neutral")
            case Paragraph(text, "warning"):
                _print_text(f"WARNING: {text}", "warning")
            case Paragraph() | Bullets():
                for line in unlogged(block.lines) if block.tone == "note" else block.lines:
                    _print_text(line, block.tone)


def _print_text(text: str, tone: "Tone" = "plain") -> None:
    """A file or a pipe gets a paragraph on one line, where a search can find it."""
    if sys.stdout.isatty():
        width = min(LOG_WIDTH, shutil.get_terminal_size().columns)
        text = textwrap.fill(text, width, break_long_words=False, break_on_hyphens=False)
    typer.secho(text, fg=_COLOURS.get(tone), bold=tone not in ("plain", "note"))


def _print_table(table: "Table") -> None:
    from medda.reporting.layout import lay_out_table

    text = lay_out_table(table)
    typer.echo()
    _print_text(text.caption)
    print_table(text.header, ([_cell(cell) for cell in row] for row in text.rows))
    if text.note:
        _print_text(text.note)


def _cell(cell: "Text") -> str:
    """The footnote's letter goes beside the value, so that the interval can go below both."""
    return " ".join(filter(None, (cell.value, cell.mark and f"[{cell.mark}]", cell.interval)))
