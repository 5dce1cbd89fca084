"""Progress bars. Messages go through `logging`, which the command line prints."""

import logging
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import TypeVar

T = TypeVar("T")

SECONDS_BETWEEN_LOG_LINES = 30

log = logging.getLogger(__name__)


def track(items: Iterable[T], description: str, *, total: int, done: int = 0) -> Iterator[T]:
    """Yield `items`, showing the time left: as a bar on a terminal, as log lines elsewhere."""
    from rich.console import Console

    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter):
        yield from _track_in_log(items, description, total, done)
        return
    from rich import progress

    label = progress.TextColumn("{task.description}", markup=False)
    counts = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
    columns = label, *counts, progress.TextColumn("left")
    with progress.Progress(*columns, console=console, transient=True, refresh_per_second=2) as bar:
        task = bar.add_task(description, total=total, completed=done)
        for item in items:
            yield item
            bar.advance(task)


def _track_in_log(items: Iterable[T], description: str, total: int, done: int) -> Iterator[T]:
    started = last_line = time.monotonic()
    for count, item in enumerate(items, start=1):
        yield item
        now = time.monotonic()
        if now - last_line >= SECONDS_BETWEEN_LOG_LINES:
            left = timedelta(seconds=round((now - started) / count * (total - done - count)))
            log.info("%s: %d/%d, %s left", description, done + count, total, left)
            last_line = now
