"""Taking a run folder: a new one, or an unfinished one to resume."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, takewhile
from pathlib import Path

from medda.errors import InputError
from medda.files import PARTIAL, require_unused, working_in
from medda.runs.folder import RunFolder

DEFAULT_HOME = Path("runs")


def choose_folder(out: str | Path | None, name: str, resume: bool) -> RunFolder:
    """Without `out`: runs/NAME, runs/NAME-2 and so on; the latest of them when resuming."""
    if out is None:
        candidates = (DEFAULT_HOME / (f"{name}-{n}" if n > 1 else name) for n in count(1))
        taken = list(takewhile(Path.exists, candidates))
        fresh = DEFAULT_HOME / (f"{name}-{len(taken) + 1}" if taken else name)
        out = taken[-1] if resume and taken else fresh
    folder = RunFolder(Path(out).expanduser())
    if _holds_checkpoints(folder) and not resume:
        with working_in(folder.root):  # If that run is still going, this says so instead.
            raise InputError(
                f"{folder.root} holds an unfinished run. Add --resume, or choose another --out."
            )
    if not (resume and (_holds_checkpoints(folder) or folder.is_finished)):
        require_unused(folder.root)
    return folder


def _holds_checkpoints(folder: RunFolder) -> bool:
    """A run deletes its checkpoints, so another program's folder of that name must not pass."""
    if not folder.checkpoints.is_dir():
        return False
    saved = (path for path in folder.checkpoints.iterdir() if not path.match(PARTIAL))
    is_empty = all(path.name == "lock" for path in saved)
    return (
        is_empty or folder.identity.exists() or (folder.recipe.exists() and folder.cases.exists())
    )


@contextmanager
def claim(folder: RunFolder) -> Iterator[None]:
    """Be the folder's only writer, and tidy up if the run finishes."""
    with working_in(folder.root):
        if not folder.checkpoints.is_dir():
            require_unused(folder.root)  # Another command may have filled it meanwhile.
        yield
        for left_by_killed_run in list(folder.root.rglob(PARTIAL)):
            left_by_killed_run.unlink()
        shutil.rmtree(folder.checkpoints)
