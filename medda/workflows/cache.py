"""Show or clear what medda keeps on disk to save work."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from medda.files import cache_folder

# MEDDA_CACHE may be a folder that holds other things, so entries are known by their names.
# Earlier releases kept features in SQLite files, which hold patient data too.
_STORE = r"[0-9a-f]{32}(-[0-9]+)?"
OWN_ENTRIES = {
    "pixels": _STORE,
    "features": _STORE + r"|[0-9a-f]{16,}(-[0-9]+)?\.(sqlite(-journal|-wal|-shm)?|[0-9]+\.lock)",
    "phantom": r"SYNTHETIC-(brain-)?[0-9.]+|unfinished|lock",
    "graphs": r"[0-9a-f]{16}",
    "given": r"[0-9a-f]{16}|tmp\w{8}",
}


@dataclass(frozen=True)
class CacheUse:
    folder: Path
    bytes_by_part: dict[str, int]
    """What each part held when it was looked at, before any clearing."""


def cache(clear: bool = False) -> CacheUse:
    """Measure the cache and, if asked, empty it. Everything in it can be made again."""
    sizes = {}
    for part, pattern in OWN_ENTRIES.items():
        folder = cache_folder(part)
        entries = [
            entry
            for entry in folder.iterdir()
            if re.fullmatch(pattern, entry.name) and not entry.is_symlink()
        ]
        sizes[part] = sum(map(_size, entries))
        if clear:
            for entry in entries:
                _remove(entry)
    return CacheUse(folder.parent, sizes)


def _size(entry: Path) -> int:
    return sum(path.stat().st_size for path in (entry, *entry.rglob("*")) if path.is_file())


def _remove(entry: Path) -> None:
    if entry.is_dir():
        shutil.rmtree(entry)
    else:
        entry.unlink()
