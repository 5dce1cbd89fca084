"""Printing. Users' text is never read as markup."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import typer


class _EchoHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        is_warning = record.levelno >= logging.WARNING
        typer.echo(("Warning: " if is_warning else "") + record.getMessage())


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


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(*(Column(title, overflow="fold") for title in header), box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200
    console.print(table)
