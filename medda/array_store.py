"""The cache: arrays of bytes by key, computed once for all runs and mapped into memory.

A store is a folder of shards. A shard holds many arrays:

    array, array, … | index, as JSON | the index's length and CRC-32

It gets its name only when it is complete, and is never changed after that. So a reader needs no
lock, and neither `kill -9` nor a full disk can leave half an entry. A shard whose index fails its
checksum, as after an interrupted copy of the cache, holds nothing: its arrays are computed again.
"""

import json
import logging
import mmap
import os
import secrets
import struct
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import DTypeLike

from medda.errors import MeddaError
from medda.files import cache_folder, cache_is_unusable, flush_to_disk
from medda.progress import track

CACHE_VERSION = 3
"""Raise this whenever a change to decoding, a pipeline or the shards alters what is stored.

It is part of the stores' folder names only, so the fingerprints in run records stay as they are.
"""
SHARD_BYTES = 2**28
"""When a shard is closed, and so the most work that an interruption loses."""

_MOST_OPEN_SHARDS = 128  # Each mapping holds a file descriptor, and macOS allows 256.
_FOOTER = struct.Struct("<QI")
_CLEARED_IN_USE = "The cache was cleared while in use. Run the command again."

Facts = Sequence[Any]
"""A few values that fit in JSON. They are kept in the index, and so are read without the array."""
Entry = tuple[np.ndarray, Facts]
Compute = Callable[[list[str]], Iterable[Entry | None]]
"""Gives the entry of each key in turn, or None for a key that has none."""

log = logging.getLogger(__name__)


@dataclass(slots=True)
class StoredArray:
    """Bytes in a shard. A slice of it is a view of them, as of an array in memory."""

    shard: str
    start: int
    stop: int

    def __getitem__(self, part: slice) -> np.ndarray:
        return _mapped(self.shard)[self.start : self.stop][part]


class ArrayStore:
    """The arrays that one function computes. `name` must change whenever its results would.

    Keys are divided by their content into `lots`, each computed by one process at a time, so runs
    that start together share the work. A function that uses all cores needs only one lot.
    """

    def __init__(self, parent: Path, name: str, lots: int = 1) -> None:
        self.folder = parent / f"{name}-{CACHE_VERSION}"
        self.lots = lots

    def fetch(
        self, keys: Collection[str], compute: Compute, description: str
    ) -> dict[str, tuple[StoredArray, Facts]]:
        """The entry of every key that has one. Only what no other run has stored is computed."""
        with _explaining_errors(self.folder.parent):
            search = _Search(self.folder, keys)
            if search.missing:
                # Closing frees the lot, which an interrupted notebook's traceback would hold on to.
                with closing(self._fill(search, compute)) as settled:
                    for _ in track(settled, description, total=len(search.missing)):
                        pass
        if search.missing:
            raise MeddaError(_CLEARED_IN_USE)
        return search.found

    def _fill(self, search: "_Search", compute: Compute) -> Generator[str, None, None]:
        """Yield each missing key once it is dealt with, whether by this process or by another."""
        lots = defaultdict(list)
        for key in search.missing:
            lots[zlib.crc32(key.encode()) % self.lots].append(key)
        self.folder.mkdir(mode=0o700, exist_ok=True)
        for patience in (0, -1):  # First the free lots, then those that other runs were holding.
            if lots and patience:
                log.info("Waiting for another run that is filling the cache.")
            for lot in sorted(lots):
                # The system releases the lock if the process dies.
                with suppress(Timeout), FileLock(self.folder / f"{lot}.lock", patience, mode=0o600):
                    yield from self._fill_lot(lot, lots.pop(lot), search, compute)

    def _fill_lot(
        self, lot: int, keys: list[str], search: "_Search", compute: Compute
    ) -> Iterator[str]:
        search.read_new_shards()
        yield from (key for key in keys if key not in search.missing)
        if not (keys := [key for key in keys if key in search.missing]):
            return
        for left_by_killed_writer in self.folder.glob(f"{lot}.*.unfinished"):
            left_by_killed_writer.unlink()
        entries = zip(keys, compute(keys), strict=True)
        is_full = True
        while is_full:
            is_full = yield from self._write_shard(lot, entries, search)
            search.read_new_shards()

    def _write_shard(
        self, lot: int, entries: Iterator[tuple[str, Entry | None]], search: "_Search"
    ) -> Generator[str, None, bool]:
        """Yield the keys that it takes from `entries`, and return whether it ran out of room."""
        scratch = self.folder / f"{lot}.{secrets.token_hex(16)}.unfinished"
        index, size = {}, 0
        try:
            scratch.touch(mode=0o600)
            with scratch.open("r+b") as file:
                for key, entry in entries:
                    if entry is None:
                        del search.missing[key]
                    else:
                        array, facts = entry
                        index[key] = size, size + array.nbytes, facts
                        size += file.write(np.ascontiguousarray(array).data)
                    yield key
                    if size >= SHARD_BYTES:
                        break
                text = json.dumps(index).encode()
                file.write(text + _FOOTER.pack(len(text), zlib.crc32(text)))
                flush_to_disk(file)
            if index:
                scratch.rename(scratch.with_suffix(".shard"))
        finally:
            scratch.unlink(missing_ok=True)
        return size >= SHARD_BYTES


def spill(chunks: Iterable[bytes], dtype: DTypeLike = np.uint8) -> np.ndarray:
    """Join chunks into a flat array that stays out of the process's own memory.

    It is mapped from a file of the cache that has no name, and goes with the array.
    """
    folder = cache_folder("pixels")
    with _explaining_errors(folder), TemporaryFile(dir=folder) as file:
        file.writelines(chunks)
        file.flush()
        return np.asarray(np.memmap(file, dtype, "r")) if file.tell() else np.empty(0, dtype)


class _Search:
    """Which of some keys a folder's shards hold so far."""

    def __init__(self, folder: Path, keys: Iterable[str]) -> None:
        self.missing = dict.fromkeys(keys)
        self.found: dict[str, tuple[StoredArray, Facts]] = {}
        self._folder = folder
        self._read: set[Path] = set()
        self.read_new_shards()

    def read_new_shards(self) -> None:
        for path in sorted(set(self._folder.glob("*.shard")) - self._read):
            if not self.missing:
                return
            self._read.add(path)
            shard, index = str(path), _read_index(path)
            for key in (held := index.keys() & self.missing.keys()):
                start, stop, facts = index[key]
                self.found[key] = StoredArray(shard, start, stop), facts
                del self.missing[key]
            if held:
                _mapped(shard)  # Mapped now, it outlives a `medda cache --clear` elsewhere.


def _read_index(path: Path) -> dict[str, tuple[int, int, Facts]]:
    with path.open("rb") as file:
        end = file.seek(0, os.SEEK_END) - _FOOTER.size
        if end < 0:
            return {}
        file.seek(end)
        length, checksum = _FOOTER.unpack(file.read())
        if not 0 < length <= end:
            return {}
        file.seek(end - length)
        index = file.read(length)
    return json.loads(index) if zlib.crc32(index) == checksum else {}


@lru_cache(maxsize=_MOST_OPEN_SHARDS)
def _mapped(shard: str) -> np.ndarray:
    with _explaining_errors(Path(shard).parents[1]), Path(shard).open("rb") as file:
        return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)


@contextmanager
def _explaining_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise MeddaError(_CLEARED_IN_USE) from error
    except OSError as error:
        raise cache_is_unusable(folder, error) from error
