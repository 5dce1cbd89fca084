"""JSON files that carry a format version."""

import json
from pathlib import Path
from typing import Self

from medda.errors import InputError
from medda.files import write_json
from medda.settings import Settings

FORMAT_VERSION = 2
"""Format 2 added keys to format 1, each with a default that says it is unknown."""


class Versioned(Settings):
    """A document that every later release must be able to open."""

    format_version: int = FORMAT_VERSION

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            content = json.loads(path.read_bytes())
            version = content["format_version"]
            if version <= FORMAT_VERSION:
                return cls.model_validate(content | {"format_version": FORMAT_VERSION})
        except (OSError, ValueError, KeyError, TypeError) as error:
            message = f"{path} is damaged or was not written by medda. Restore it from a copy."
            raise InputError(f"{message} ({error})") from error
        raise InputError(
            f"{path} has format version {version}, and this medda reads up to {FORMAT_VERSION}. "
            "Upgrade medda."
        )

    def write(self, path: Path) -> None:
        write_json(path, self.model_dump(mode="json"))
