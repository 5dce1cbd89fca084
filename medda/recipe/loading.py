"""From a YAML file, or a shipped recipe's name, and `--set` overrides to a recipe, and back."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from medda.errors import InputError, unknown_name
from medda.recipe.data import ROLES
from medda.recipe.schema import Recipe
from medda.runs.versioned import migrate
from medda.settings import explain
from medda.yaml_reading import MOST_LEVELS, parse_yaml, read_yaml

Overrides = Mapping[str, Any] | Iterable[str]
"""Values by dotted key, or `KEY=VALUE` strings."""

_PACKAGE = Path(__file__).parent
# A wheel holds the checkout's recipes/ folder inside the package.
FOLDER = next(filter(Path.is_dir, [_PACKAGE / "shipped", _PACKAGE.parents[1] / "recipes"]))


def load_recipe(name: str | Path, overrides: Overrides = ()) -> Recipe:
    """Paths in the file are relative to it; paths in overrides, to the working folder."""
    path = find_recipe(name)
    content = read_yaml(path)
    if not isinstance(content, dict):
        raise InputError(f"{path} holds no recipe: it needs sections such as data: and method:.")
    written = {section: value for section, value in content.items() if value is not None}
    base = Path.cwd() if path.is_relative_to(FOLDER) else path.resolve().parent
    return with_overrides(_validate(written, str(path), base), overrides)


def with_overrides(recipe: Recipe, overrides: Overrides) -> Recipe:
    values = parse_overrides(overrides)
    if not values:
        return recipe
    content = recipe.model_dump(mode="json")
    if str(values.get("method.name", recipe.method.name)).lower() != recipe.method.name:
        content["method"] = {"published": recipe.method.published}  # Options are one method's.
    content["model"] = recipe.model.model_dump(exclude_unset=True)  # Defaults follow the backbone.
    _name_domains_again(content["data"], values)
    for key, value in values.items():
        if key.count(".") > MOST_LEVELS:
            raise InputError(f"--set {key[:40]}… is no key. Write one such as train.steps.")
        _assign(content, key, value)
    return _validate(content, "--set", Path.cwd())


def parse_overrides(overrides: Overrides) -> dict[str, Any]:
    if isinstance(overrides, Mapping):
        return dict(overrides)
    values = {}
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals:
            raise InputError(f"--set {override}: write KEY=VALUE, such as train.steps=20.")
        values[key.strip()] = parse_yaml(text, f"--set {key}")
    return values


def recipe_text(recipe: Recipe) -> str:
    content = recipe.model_dump(mode="json", exclude_none=True)
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True)


def shipped_recipes() -> dict[str, Path]:
    paths = sorted(FOLDER.rglob("*.yaml"), key=lambda path: (len(path.parts), path))
    return {path.relative_to(FOLDER).as_posix(): path for path in paths}


def find_recipe(name: str | Path) -> Path:
    """The file at this path, or else the shipped recipe of this name."""
    if (path := Path(name).expanduser()).is_file():
        return path
    shipped = shipped_recipes()
    if (key := path.as_posix().lower().removesuffix(".yaml") + ".yaml") in shipped:
        return shipped[key]
    raise InputError(f"There is no file {name}. {unknown_name('recipe', name, shipped)}")


def recipe_summaries() -> dict[str, str]:
    """Each shipped recipe's first line, which is a comment."""
    texts = {name: path.read_text(encoding="utf-8") for name, path in shipped_recipes().items()}
    return {name: text.partition("\n")[0].lstrip("# ") for name, text in texts.items()}


def _name_domains_again(data: dict[str, Any], keys: Collection[str]) -> None:
    """Loading wrote named domains out in full, where a change to `data.domains` would miss them."""
    for role in ROLES:
        if not any(key.startswith(f"data.{role}.") for key in keys):
            names = (name for name, pool in data["domains"].items() if pool == data[role])
            data[role] = next(names, data[role])


def _assign(content: Any, key: str, value: Any) -> None:
    """Set a dotted key. In a list, such as pooled domains, it is set in every item."""
    if isinstance(content, list):
        if not content:
            content.append({})
        for item in content:
            _assign(item, key, value)
        return
    first, _, rest = key.partition(".")
    if not rest:
        content[first] = str(value) if isinstance(value, Path) else value
        return
    if not isinstance(content.get(first), dict | list):
        content[first] = {}
    _assign(content[first], rest, value)


def _anchored(recipe: Recipe, base: Path) -> Recipe:
    if recipe.model.weights not in ("pretrained", "random"):
        weights = base / Path(recipe.model.weights).expanduser()
        recipe = recipe.changed("model", weights=str(weights))
    return recipe.model_copy(update={"data": recipe.data.resolved(base)})


def _validate(content: dict[str, Any], origin: str, base: Path) -> Recipe:
    current = migrate("recipe", content, since=1)
    try:
        return _anchored(Recipe.model_validate(current, context={"folder": base}), base)
    except ValidationError as error:
        raise InputError(f"{origin}: {explain(error)}") from None
    except (RuntimeError, ValueError) as error:  # Such as ~ before a name that is no user's.
        raise InputError(f"{origin}: a path cannot be used ({error}). Write it in full.") from None
