"""JSON files that carry a format version."""

import json
from pathlib import Path
from typing import Any, Self

from medda.errors import InputError
from medda.files import write_json
from medda.settings import Settings

FORMAT_VERSION = 2
"""Format 2 added keys to format 1, each with a default that says it is unknown."""
RESTORE = "Restore it from a copy."


class Versioned(Settings):
    """A document that every later release must be able to open."""

    format_version: int = FORMAT_VERSION

    @classmethod
    def read(cls, path: Path) -> Self:
        content = read_document(path) | {"format_version": FORMAT_VERSION}
        try:
            return cls.model_validate(content)
        except ValueError as error:
            raise damaged(path, RESTORE, error) from error

    def write(self, path: Path) -> None:
        write_json(path, self.model_dump(mode="json"))


def read_document(
    path: Path, remedy: str = RESTORE, unstated_version: int | None = None
) -> dict[str, Any]:
    """The content as it was written, if this release knows its format."""
    try:
        content: dict[str, Any] = {"format_version": unstated_version} | json.loads(
            path.read_bytes()
        )
        if content["format_version"] <= FORMAT_VERSION:
            return content
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise damaged(path, remedy, error) from error
    raise InputError(
        f"{path} has format version {content['format_version']}, and this medda reads up to "
        f"{FORMAT_VERSION}. Upgrade medda."
    )


def damaged(path: Path, remedy: str, error: Exception) -> InputError:
    return InputError(f"{path} is damaged or was not written by medda. {remedy} ({error})")
