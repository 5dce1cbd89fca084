"""Reading text, and writing to disk without losing what is there."""

import errno
import hashlib
import json
import math
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from charset_normalizer import from_bytes
from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from medda.errors import InputError, MeddaError

UNFINISHED = ".unfinished"
PARTIAL = ".*.partial*"
"""What `atomically` leaves if its process is killed."""
# What editors and Excel save. Among all, the library takes a short Western table for Chinese.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


class OutputTakenError(InputError):
    """The output belongs to other work: going on would overwrite it, or mix the two."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report a full disk plainly and by name. torch and pydicom bury it in their own errors."""
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause:
            if isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT):
                raise OSError(cause.errno, cause.strerror, str(path)) from error
            cause = cause.__context__
        raise


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only if the block completes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.stem}.{os.getpid()}.partial{path.suffix}")
    try:
        with writing(path):
            yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def read_text(path: Path) -> str:
    """A file as an editor or a spreadsheet saved it."""
    # No reading is judged by how it looks: rare letters in sound UTF-8 look like a mistake too.
    readings = from_bytes(path.read_bytes(), cp_isolation=ENCODINGS, threshold=math.inf)
    if not readings:
        raise InputError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252. "
            "Save it as 'CSV UTF-8' from a spreadsheet, or as UTF-8 from an editor."
        )
    # Not the likeliest: on a few lines, that can be Windows-1252 for what is valid UTF-8.
    return str(min(readings, key=lambda text: text.encoding == "cp1252"))


def write_text(path: Path, text: str) -> None:
    with atomically(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.write(text)
        flush_to_disk(file)


def flush_to_disk(file: IO[Any]) -> None:
    """Without this, a power cut after the renaming can leave an empty file."""
    file.flush()
    os.fsync(file.fileno())


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def require_unused(path: Path) -> Path:
    """Refuse an output path that already holds something. Call it before the work starts."""
    if path.exists() and not (path.is_dir() and all(map(_is_scratch, path.iterdir()))):
        raise OutputTakenError(
            f"{path} already exists and is never overwritten. Choose another --out."
        )
    return path


def _is_scratch(entry: Path) -> bool:
    return entry.name == UNFINISHED or entry.match(PARTIAL)


@contextmanager
def sole_writer(path: Path, lock: Path) -> Iterator[None]:
    """Refuse a second command that writes `path`. The system frees the lock if this one dies."""
    try:
        held = FileLock(lock).acquire(timeout=0)
    except Timeout:
        raise OutputTakenError(
            f"Another command is writing {path} right now. Wait for it, or choose another --out."
        ) from None
    with held:
        yield


@contextmanager
def working_in(folder: Path) -> Iterator[None]:
    """Be the only writer of a folder that is filled in place, so that the work can be resumed."""
    is_new = not folder.exists()
    with sole_writer(folder, folder / UNFINISHED / "lock"):
        try:
            yield
        finally:
            shutil.rmtree(folder / UNFINISHED, ignore_errors=True)
            if is_new:
                with suppress(OSError):  # Only an empty one goes.
                    folder.rmdir()


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a draft that becomes the folder `path` whole, or not at all. Do the work inside."""
    # An empty folder that exists may be a mount point, or the only place that can be written.
    exists = require_unused(path).is_dir()
    with _draft(path, path / UNFINISHED if exists else _beside(path)) as draft:
        draft.mkdir()
        yield draft
        require_unused(path)
        if exists:
            for entry in list(draft.iterdir()):
                entry.rename(path / entry.name)
        else:
            draft.rename(path)


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """The same for one file."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give --out the name of a file.")
    with _draft(require_unused(path), _beside(path)) as draft:
        yield draft
        draft.rename(require_unused(path))


def _beside(path: Path) -> Path:
    return path.with_name(f".{path.name}{UNFINISHED}")


@contextmanager
def _draft(path: Path, scratch: Path) -> Iterator[Path]:
    """A free name under `scratch`, which is cleared of whatever a killed command left."""
    lock, drafts = scratch / "lock", scratch / "draft"
    with sole_writer(path, lock), writing(path):
        try:
            require_unused(path)
            shutil.rmtree(drafts, ignore_errors=True)
            drafts.mkdir()
            yield drafts / path.resolve().name
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def cache_folder(name: str) -> Path:
    """A folder of medda's cache, closed to other users because it holds patient data."""
    folder = Path(os.environ.get("MEDDA_CACHE") or user_cache_path("medda")) / name
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def cache_is_unusable(folder: Path, error: Exception) -> MeddaError:
    return MeddaError(
        f"Cannot write the cache in {folder}: {getattr(error, 'strerror', None) or error}. Make "
        "room with `medda cache --clear`, or set MEDDA_CACHE to a folder on another disk."
    )
