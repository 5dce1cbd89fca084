"""Writing to disk without losing what is there."""

import errno
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from medda.errors import InputError, MeddaError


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


def write_text(path: Path, text: str) -> None:
    with atomically(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def require_unused(path: Path) -> Path:
    """Refuse an output path that already holds something. Call it before the work starts."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} already exists and is never overwritten. Choose another --out.")
    return path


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
