"""Named implementations that are imported on first use, so names are checked without torch."""

from collections.abc import Iterator, Mapping
from pkgutil import resolve_name
from typing import Generic, NamedTuple, TypeVar

from medda.errors import InputError, unknown_name

T = TypeVar("T")


class Entry(NamedTuple):
    """Where an implementation lives, as `module:attribute`, and one line on what it is for."""

    location: str
    summary: str


class Registry(Generic[T]):
    """One table that feeds construction, listings and contract tests."""

    def __init__(self, kind: str, entries: Mapping[str, Entry], package: str = "") -> None:
        """With a `package`, the entries' locations are relative to it."""
        self.kind = kind
        self._prefix = package and f"{package}."
        self._entries = dict(entries)
        self._added: dict[str, T] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def check(self, name: str) -> str:
        """Return the registered spelling of `name`, or refuse it with the nearest one."""
        if name.lower() not in self._entries:
            raise InputError(unknown_name(self.kind, name, self._entries))
        return name.lower()

    def load(self, name: str) -> T:
        """Import the implementation."""
        name = self.check(name)
        location = self._prefix + self._entries[name].location
        implementation: T = self._added.get(name) or resolve_name(location)
        return implementation

    def add(self, name: str, implementation: T, summary: str = "") -> None:
        """Register a user's own implementation for the life of this process."""
        name = name.lower()
        if name in self._entries and name not in self._added:
            raise InputError(f"'{name}' is a built-in {self.kind}. Choose another name.")
        self._entries[name] = Entry("", summary)
        self._added[name] = implementation

    def summaries(self) -> dict[str, str]:
        return {name: entry.summary for name, entry in self._entries.items()}
