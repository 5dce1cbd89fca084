"""Stored formats: their version, and the migrations that let every later release open them."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from medda.errors import InputError
from medda.files import write_json
from medda.settings import Settings

FORMAT_VERSION = 2
RESTORE = "Restore it from a copy."

Document = dict[str, Any]


def _recipe_from_1(recipe: Document) -> Document:
    """Format 2 has no `train.cuda_graphs`, and `auto` has no budget of `minutes`."""
    for section, gone in {"train": "cuda_graphs", "method": "minutes"}.items():
        if isinstance(keys := recipe.get(section), dict):
            recipe = recipe | {section: {key: keys[key] for key in keys if key != gone}}
    return recipe


def _identity_from_1(identity: Document) -> Document:
    """Format 1 listed every method's options, with null for those that were not set."""
    method = {key: value for key, value in identity["method"].items() if value is not None}
    return _recipe_from_1(identity | {"method": method})


def _defaults_from_1(recipe: Document) -> Document:
    """What a recipe left unsaid meant then: a whole ResNet-18 that scored slices alone, with no
    binning, and only `auto` matched classes."""
    train, is_named = recipe["train"], recipe["method"]["name"] not in ("source_only", "auto")
    if is_named and train["match_classes"] is None:
        train = train | {"match_classes": False}
    model = {
        "backbone": "resnet18.tv_in1k",
        "image_size": 128,
        "freeze": "none",
        "pooling": "logits",
    }
    unbinned = recipe["preprocessing"] | {"binning": False}
    return recipe | {"train": train, "model": model | recipe["model"], "preprocessing": unbinned}


def _checkpoint_from_1(state: Document) -> Document:
    renamed = {"guesses": "pseudo_labels"}
    return state | {"method": {renamed.get(k, k): value for k, value in state["method"].items()}}


MIGRATIONS: dict[int, dict[str, Callable[[Document], Document]]] = {
    1: {
        "recipe": _recipe_from_1,
        "defaults": _defaults_from_1,
        "Identity": _identity_from_1,
        "RunRecord": lambda record: record | {"started_in_format": 1},
        "checkpoint": _checkpoint_from_1,
    },
}
"""What turns each kind of document from a format into the next. A new key with a default needs
none. A recipe states no format and passes through all, so they must leave a newer one as it is."""


def migrate(kind: str, document: Document, since: int) -> Document:
    """A document of the format `since`, in today's."""
    for version in range(since, FORMAT_VERSION):
        if migration := MIGRATIONS[version].get(kind):
            document = migration(document)
    return document


class Versioned(Settings):
    """A JSON file that every later release must be able to open. Its class names its kind."""

    format_version: int = FORMAT_VERSION

    @classmethod
    def read(cls, path: Path) -> Self:
        content = read_document(path)
        try:
            current = migrate(cls.__name__, content, content["format_version"])
            return cls.model_validate(current | {"format_version": FORMAT_VERSION})
        except (ValueError, KeyError) as error:
            raise damaged(path, RESTORE, error) from error

    def write(self, path: Path) -> None:
        write_json(path, self.model_dump(mode="json"))


def read_document(
    path: Path, remedy: str = RESTORE, unstated_version: int | None = None
) -> Document:
    """The content as it was written, if this release knows its format."""
    try:
        content: Document = {"format_version": unstated_version} | json.loads(path.read_bytes())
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
