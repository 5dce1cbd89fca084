"""What medda remembers between commands: the worklists it drew, and the cases that are spent.

A table of scores does not say what its model has learnt from, so medda keeps its own record.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, Self

from platformdirs import user_state_path
from pydantic import field_validator

from medda.errors import MeddaError
from medda.runs.seen import short_digest
from medda.runs.versioned import Versioned
from medda.settings import Settings

Use = Literal["training", "calibration"]


def ledger_folder() -> Path:
    return Path(os.environ.get("MEDDA_STATE") or user_state_path("medda")) / "ledger"


class ScoreSource(Settings):
    """A table of scores or a run, and how it is read."""

    path: Path
    columns: dict[str, str] = {}
    positive: str | None = None
    threshold: float | None = None
    decision: Path | None = None
    """A folder that `medda calibrate` wrote."""
    labels: Path | None = None
    """A table whose labels take the place of any that come with the scores."""
    finding: str | None = None
    """Of a table of several findings, the one that it is read for."""

    def whole(self) -> Self:
        """With paths that hold in any working folder."""
        places = {name: value.resolve() for name, value in self if isinstance(value, Path)}
        return self.model_copy(update=places)


class DrawnWorklist(Versioned):
    """Leads from a filled worklist, which is blind to the scores, back to them."""

    source: ScoreSource
    sizes: tuple[int, ...] = ()
    """Of a worklist for testing: the site's patients in each stratum."""
    patients: int = 0
    """How many of them it lists."""
    strata: dict[str, int] = {}
    """By each mark of a listed case. They outlast the columns that a reader may delete."""

    def record(self, name: str) -> None:
        _record(self, f"worklist-{name}")

    @classmethod
    def for_testing(cls) -> dict[str, Self]:
        paths = sorted(ledger_folder().glob("worklist-testing-*.json"))
        return {path.stem.removeprefix("worklist-"): cls.read(path) for path in paths}

    @classmethod
    def named(cls, name: str) -> Self | None:
        path = ledger_folder() / f"worklist-{name}.json"
        return cls.read(path) if path.exists() else None


class SpentCases(Versioned):
    """Cases that can no longer be tested on, as digests."""

    use: Use
    threshold: float | None = None
    """The one that they calibrated. They remain a fair test of any other."""
    marks: frozenset[str]

    @staticmethod
    def marks_of(keys: Iterable[str]) -> list[str]:
        return [key and short_digest(key) for key in keys]

    @field_validator("marks")
    @classmethod
    def _drop_blanks(cls, marks: frozenset[str]) -> frozenset[str]:
        return marks - {""}

    def record(self) -> None:
        content = " ".join([str(self.threshold), *sorted(self.marks)])
        _record(self, f"{self.use}-{short_digest(content)}")

    @classmethod
    def recorded(cls, use: Use) -> list[Self]:
        return [cls.read(path) for path in sorted(ledger_folder().glob(f"{use}-*.json"))]


def _record(entry: Versioned, name: str) -> None:
    """Each entry is a file of its own, so commands that run at once need no lock."""
    folder = ledger_folder()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        entry.write(folder / f"{name}.json")
    except OSError as error:
        raise MeddaError(
            f"Cannot record in {folder} which cases were used: {error.strerror}. Set MEDDA_STATE "
            "to a folder that you can write and will keep."
        ) from error
