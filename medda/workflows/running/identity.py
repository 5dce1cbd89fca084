"""What must not change for the work in a folder to go on. Files and hardware may move."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from medda.errors import some_of
from medda.files import OutputTakenError, write_json
from medda.methods import BASELINE
from medda.recipe.loading import load_recipe
from medda.recipe.schema import Recipe
from medda.runs.folder import RunFolder
from medda.runs.record import RunRecord
from medda.runs.versioned import FORMAT_VERSION, damaged, read_document


@dataclass(frozen=True)
class Identity:
    """Of a run or a comparison."""

    recipe: Recipe
    images: dict[str, str] = field(default_factory=dict)
    """A run's fingerprints."""
    oracle: bool = False
    format_version: int = FORMAT_VERSION

    @classmethod
    def read(cls, path: Path, remedy: str) -> Self:
        """Through the schema, so that keys added since then have their defaults."""
        content = read_document(path, remedy, unstated_version=1)
        own = ("images", "oracle", "format_version")
        beside = {key: content.pop(key) for key in own if key in content}
        try:
            return cls(Recipe.model_validate(content), **beside)
        except ValidationError as error:
            raise damaged(path, remedy, error) from error

    @classmethod
    def of_run(cls, folder: RunFolder) -> Self | None:
        """That of the run which was started in the folder, if one was."""
        if folder.identity.exists():
            return cls.read(folder.identity, "Delete it, and --resume trains from the start.")
        if not folder.record.exists():
            return None
        record = RunRecord.read(folder.record)
        version = record.started_in_format or read_document(folder.record)["format_version"]
        return cls(load_recipe(folder.recipe), record.fingerprints, format_version=version)

    def write(self, path: Path) -> None:
        beside = {key: value for key, value in vars(self).items() if key != "recipe" and value}
        write_json(path, beside | self.recipe.model_dump(mode="json"))

    def with_its_defaults(self, recipe: Recipe) -> Recipe:
        """The recipe as it was meant when this work began, so that all of the work is alike."""
        is_named = recipe.method.name not in (BASELINE, "auto")
        if self.format_version == 1 and is_named and recipe.train.match_classes is None:
            return recipe.changed("train", match_classes=False)
        return recipe

    def require_same(self, now: "Identity", place: Path) -> None:
        # A fingerprint that was not taken then cannot be compared.
        images = {name: now.images.get(name) for name in self.images}
        recipe = self.recipe
        if recipe.data.positive_class is None:  # It may be stated later: the models show it.
            recipe = recipe.changed("data", positive_class=now.recipe.data.positive_class)
        before = _settings(recipe) | {"oracle": self.oracle, "images": self.images}
        after = _settings(now.recipe) | {"oracle": now.oracle, "images": images}
        if changed := list(_differences(before, after)):
            raise OutputTakenError(
                f"{place} was started with other settings, images or labels: {some_of(changed)}. "
                "Go on with the same ones, or choose another --out."
            )


def _settings(recipe: Recipe) -> dict[str, Any]:
    """Without places on disk: fingerprints vouch for what lies there."""
    local = recipe.changed("model", weights=Path(recipe.model.weights).name)
    settings = local.model_dump(mode="json", exclude={"train": {"device"}, "data": {"root"}})
    return settings | {"data": _without_paths(settings["data"])}


def _without_paths(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_paths(inner) for key, inner in value.items() if key != "path"}
    return [_without_paths(item) for item in value] if isinstance(value, list) else value


def _differences(before: dict[str, Any], now: dict[str, Any]) -> Iterator[str]:
    for key in before | now:
        old, new = before.get(key), now.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from (f"{key}.{inner}" for inner in _differences(old, new))
        elif old != new:
            yield key
