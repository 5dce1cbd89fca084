"""The cache's files. A shard holds many cases, and is never changed once it has its name.

    case, case, … | one index record for each case | the number of records

Cases are appended to a scratch file, which is renamed when complete. So a reader needs no lock,
and neither `kill -9` nor a full disk can leave half an entry.
"""

import mmap
import os
import secrets
from collections.abc import Collection, Iterator
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from medda.data.pixels import StoredCase
from medda.errors import MeddaError

if TYPE_CHECKING:
    from medda.data.pixels_preparation import Prepared

SHARD_BYTES = 2**28
"""When a shard is closed, and so the most work that an interruption loses."""
CLEARED_IN_USE = "The image cache was cleared while in use. Run the command again."
_MOST_OPEN_SHARDS = 128  # Each mapping holds a file descriptor, and macOS allows 256.
_RECORD = np.dtype(
    [("identity", "S32"), ("digest", "S32"), ("offset", "<i8"), ("slices", "<i8"),
     ("rows", "<i8"), ("columns", "<i8")]
)  # fmt: skip
_ENDING = b"medda pixels"
_FOOTER_BYTES = 8 + len(_ENDING)


class Shard(NamedTuple):
    path: str

    def view(self) -> np.ndarray:
        return _mapped(self.path)


@lru_cache(maxsize=_MOST_OPEN_SHARDS)
def _mapped(path: str) -> np.ndarray:
    try:
        with Path(path).open("rb") as file:
            return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
    except FileNotFoundError as error:
        raise MeddaError(CLEARED_IN_USE) from error


def look_up(folder: Path, identities: Collection[str], treatment: str) -> dict[str, StoredCase]:
    """Those of the wanted cases that the folder's shards hold."""
    found = {}
    for path in sorted(folder.glob("*.shard")):
        shard = Shard(str(path))
        held = {
            identity: StoredCase(shard, offset, slices, (rows, columns), digest.decode(), treatment)
            for key, digest, offset, slices, rows, columns in _read_index(path).tolist()
            if (identity := key.decode()) in identities
        }
        if held:
            shard.view()  # Mapped now, it outlives a `medda cache --clear` in another terminal.
        found.update(held)
    return found


def _read_index(path: Path) -> np.ndarray:
    """A shard that was cut short, say by an interrupted copy of the cache, holds nothing."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _FOOTER_BYTES))
        footer = file.read()
        if footer[8:] != _ENDING:
            return np.empty(0, _RECORD)
        length = int.from_bytes(footer[:8], "little") * _RECORD.itemsize
        file.seek(-_FOOTER_BYTES - length, os.SEEK_END)
        return np.frombuffer(file.read(length), _RECORD)


def write_shards(folder: Path, cases: Iterator[tuple[str, "Prepared"]]) -> None:
    """Store cases by identity as they arrive. The caller holds the folder's lock."""
    for left_by_killed_writer in folder.glob("*.unfinished"):
        left_by_killed_writer.unlink()
    scratch = folder / f"{secrets.token_hex(16)}.unfinished"
    try:
        while _fill(scratch, cases):
            scratch.rename(folder / f"{secrets.token_hex(16)}.shard")
    finally:
        scratch.unlink(missing_ok=True)


def _fill(path: Path, cases: Iterator[tuple[str, "Prepared"]]) -> bool:
    """Write one shard, and say whether there was anything to put in it."""
    records = []
    path.touch(mode=0o600)
    with path.open("wb") as file:
        for identity, case in cases:
            records.append((identity, case.digest, file.tell(), case.slices, *case.original_shape))
            file.write(case.content.data)
            if file.tell() >= SHARD_BYTES:
                break
        file.write(np.array(records, _RECORD).tobytes())
        file.write(len(records).to_bytes(8, "little") + _ENDING)
        file.flush()
        os.fsync(file.fileno())
    return bool(records)
