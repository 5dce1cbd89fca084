"""Taking a run folder: a new one, or an unfinished one to resume."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from medda.errors import InputError, some_of
from medda.files import require_unused, write_json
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
    if folder.checkpoints.is_dir() and not resume:
        raise InputError(
            f"{folder.root} holds an unfinished run. Add --resume, or choose another --out."
        )
    if not (resume and (folder.checkpoints.is_dir() or folder.is_finished)):
        require_unused(folder.root)
    return folder


@contextmanager
def claim(folder: RunFolder, identity: dict[str, Any]) -> Iterator[None]:
    """Hold the folder while a run with this identity works in it; tidy up if it finishes."""
    folder.checkpoints.mkdir(parents=True, exist_ok=True)
    noted = folder.checkpoints / "identity.json"
    try:
        lock = FileLock(folder.checkpoints / "lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another run is working in {folder.root} right now.") from None
    with lock:
        if noted.exists():
            require_same(folder.root, json.loads(noted.read_bytes()), identity)
        write_json(noted, identity)
        yield
    shutil.rmtree(folder.checkpoints)


def require_same(place: Path, before: dict[str, Any], now: dict[str, Any]) -> None:
    if changed := list(_differences(before, now)):
        raise InputError(
            f"{place} was started with other settings or images: {some_of(changed)}. "
            "Go on with the same ones, or choose another --out."
        )


def _differences(before: dict[str, Any], now: dict[str, Any]) -> Iterator[str]:
    for key in before | now:
        old, new = before.get(key), now.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from (f"{key}.{inner}" for inner in _differences(old, new))
        elif old != new:
            yield key
