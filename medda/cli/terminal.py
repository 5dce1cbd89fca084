"""Printing. Users' text is never read as markup."""

import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import typer

LOG_WIDTH = 80
"""Of tables that go to a file or a pipe."""
_LONGEST_UNWRAPPED = 20
_ABOUT_INPUTS = ("medda.data.", "medda.models.")
_FIGURE = re.compile(r"[-+−]?\d")
_BEFORE_INTERVAL = re.compile(r"(?<=[\d%\]]) (?=\()")

_logged: set[str] = set()
"""What this command has printed from its log."""


class _EchoHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        # Each seed reads the same inputs again, but a second collapse or failure is news.
        if message in _logged and record.name.startswith(_ABOUT_INPUTS):
            return
        # A note is logged after its file's name, and reported after its set's role.
        quoted = (str(part) for part in record.args or ())
        _logged.update([message, *(part for part in quoted if " " in part and part[-1] == ".")])
        typer.echo(("Warning: " if record.levelno >= logging.WARNING else "") + message)


@contextmanager
def show_log() -> Iterator[None]:
    """Print what the workflows log."""
    log, handler = logging.getLogger("medda"), _EchoHandler()
    # Under torchrun every process would say the same.
    log.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        _logged.clear()


def unlogged(notes: Iterable[str]) -> list[str]:
    """A result's notes, less those that were logged on the way to it."""
    return [note for note in dict.fromkeys(notes) if not note.endswith(tuple(_logged))]


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], *, fit: bool = True) -> None:
    """Fit a table to the terminal, or to `LOG_WIDTH`, without breaking a figure.

    Intervals go below their values if need be, and further columns into a further table.
    With `fit=False`, a file or a pipe gets each row on one line.
    """
    from rich import box
    from rich.console import Console
    from rich.table import Table

    console = Console(markup=False, emoji=False, highlight=False)
    cells = [list(row) for row in rows]
    natural = [_width(column) for column in zip(header, *cells, strict=True)]
    if not console.is_terminal:
        console.width = LOG_WIDTH if fit else _span(natural)
    if _span(natural) > console.width:
        cells = [[_BEFORE_INTERVAL.sub("\n", cell) for cell in row] for row in cells]
    columns = list(zip(header, *cells, strict=True))
    least = [min(_width([*title.split(), *rest]), _LONGEST_UNWRAPPED) for title, *rest in columns]
    has_figures = [any(map(_FIGURE.match, column[1:])) for column in columns]
    names = next((place for place in range(1, len(columns)) if has_figures[place]), 1)
    for part in _parts(least, names, console.width):
        table = Table(box=box.SIMPLE_HEAD)
        spare = max(0, console.width - _span([least[place] for place in part]))
        for place in part:
            extra = min(spare, _width(columns[place]) - least[place])
            spare -= extra
            table.add_column(header[place], width=least[place] + extra, overflow="fold")
        for row in cells:
            table.add_row(*(row[place] for place in part))
        console.print(table)


def _parts(widths: Sequence[int], names: int, room: int) -> Iterator[list[int]]:
    """Groups of columns that fit. Each starts with the first `names`, which name the rows."""
    part = list(range(names))
    for place in range(names, len(widths)):
        if len(part) > names and _span([widths[one] for one in (*part, place)]) > room:
            yield part
            part = part[:names]
        part.append(place)
    yield part


def _width(cells: Iterable[str]) -> int:
    from rich.cells import cell_len

    return max((cell_len(line) for cell in cells for line in cell.splitlines()), default=0)


def _span(widths: Sequence[int]) -> int:
    """With each column's padding and rule."""
    return sum(widths) + 3 * len(widths) + 1
