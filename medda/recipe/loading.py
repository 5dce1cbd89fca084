"""From a YAML file and `--set` overrides to a checked recipe, and back."""

import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from medda.errors import InputError, unknown_name
from medda.recipe.catalogue import FOLDER, find_recipe
from medda.recipe.data import ROLES
from medda.recipe.schema import Recipe

MOST_BYTES = 1_000_000

Overrides = Mapping[str, Any] | Iterable[str]
"""Values by dotted key, or `KEY=VALUE` strings."""


class _TextLoader(yaml.SafeLoader):
    """Leaves typing to the schema: YAML's own guesses would make `no` False and `007` seven."""

    yaml_implicit_resolvers: ClassVar = {  # type: ignore[misc]
        first: [rule for rule in rules if rule[0].endswith((":null", ":merge"))]
        for first, rules in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(None, None, f"'{key.value}' is repeated", key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def load_recipe(name: str | Path, overrides: Overrides = ()) -> Recipe:
    """Paths in the file are relative to it; paths in overrides, to the working folder."""
    path = find_recipe(name)
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is over 1 MB, so it is no recipe. Give a YAML file.")
    content = _parse(path.read_bytes(), str(path))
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
    _name_domains_again(content["data"], values)
    for key, value in values.items():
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
        values[key.strip()] = _parse(text, f"--set {key}")
    return values


def recipe_text(recipe: Recipe) -> str:
    content = recipe.model_dump(mode="json", exclude_none=True)
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True)


def _parse(text: str | bytes, origin: str) -> Any:
    try:
        return yaml.load(text, _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        remedy = "Indent with spaces, and put single quotes around text with : # or \\ in it."
        raise InputError(f"{origin}{line}: {error.problem}. {remedy}") from error
    except yaml.YAMLError as error:
        raise InputError(f"{origin} is not UTF-8 text. Save it as UTF-8.") from error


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
    try:
        return _anchored(Recipe.model_validate(content, context={"folder": base}), base)
    except ValidationError as error:
        problems = "\n  ".join(dict.fromkeys(map(_explain, error.errors())))
        raise InputError(f"{origin}: {problems}") from None


def _explain(problem: ErrorDetails) -> str:
    key = ".".join(part for part in problem["loc"] if isinstance(part, str) and part.isidentifier())
    if problem["type"] == "literal_error":
        choices = re.findall(r"'([^']*)'", problem["ctx"]["expected"])
        message = unknown_name("value", problem["input"], choices)
    elif problem["type"] == "value_error":
        message = str(problem["ctx"]["error"])
    elif problem["type"] == "tuple_type":
        message = f"Write a list, such as [{problem['input']}]."
    else:
        message = f"{problem['msg']}, not {problem['input']!r}."
    return f"{key}: {message}" if key else message
