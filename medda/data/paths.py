"""Finding a file by a path that was written on another system."""

import os
import unicodedata
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from medda.errors import InputError, some_of


class PathFinder:
    """Windows and macOS overlook letter case, and macOS stores accents apart from their letters.

    One finder lists each folder once, however many paths lead through it.
    """

    def __init__(self) -> None:
        self._listings: dict[Path, dict[str, list[Path]]] = {}

    def find(self, path: Path) -> Path:
        """The path as it is spelt on this disk, as far as it exists."""
        if os.path.exists(path):  # noqa: PTH110, since Path.exists raises on too long a name.
            return path
        path = Path(str(path).replace("\\", "/"))
        if path.parent == path:
            return path
        folder = self.find(path.parent)
        matches = self._listing(folder).get(_key(path.name), [])
        if len(matches) > 1 and folder / path.name not in matches:
            names = some_of(sorted(match.name for match in matches))
            raise InputError(f"{path} could be any of: {names}. Write the name exactly.")
        return matches[0] if len(matches) == 1 else folder / path.name

    def _listing(self, folder: Path) -> dict[str, list[Path]]:
        if folder not in self._listings:
            self._listings[folder] = defaultdict(list)
            with suppress(OSError, ValueError):
                for entry in folder.iterdir():
                    self._listings[folder][_key(entry.name)].append(entry)
        return self._listings[folder]


def locate(path: str | Path, base: Path = Path()) -> Path:
    """The absolute place of a path that a user wrote, relative to the folder `base`."""
    return PathFinder().find((base / Path(path).expanduser()).absolute()).resolve()


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def require_found(option: str, path: str | Path | None) -> None:
    if path is not None and not (str(path).strip() and locate(path).exists()):
        raise InputError(f"{option} '{path}' does not exist. Give a folder or a manifest.")
