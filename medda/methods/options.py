"""Checking a method's options and needs, also before its class and torch are imported.

For that, `make references` copies what the built-in classes declare into `catalogue.json`.
"""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError, create_model

from medda.errors import InputError
from medda.methods import METHODS
from medda.methods.needs import Needs
from medda.recipe.schema import MethodSettings, Recipe
from medda.settings import Settings, explain

CATALOGUE = Path(__file__).with_name("catalogue.json")

_TYPES = {"boolean": bool, "integer": int, "number": float, "string": str}
_BOUNDS = {"minimum": "ge", "exclusiveMinimum": "gt", "maximum": "le", "exclusiveMaximum": "lt"}


class Options(Settings):
    name: str
    published: bool


def with_options(
    settings: MethodSettings,
    fields: Mapping[str, Any],
    published: Mapping[str, Any],
    module: str = __name__,
) -> MethodSettings:
    """Every option, checked, and from text made its own type.

    `fields` has each one's annotation and default, as written in the `module`.
    """
    schema = create_model("Options", __base__=Options, __module__=module, **fields)
    stated = settings.model_dump().items()
    given = {key: value for key, value in stated if value is not None or key not in fields}
    try:
        options = schema.model_validate({**(published if settings.published else {}), **given})
    except ValidationError as error:
        raise InputError(f"{settings.name}: {explain(error, under='method')}") from None
    return MethodSettings(**options.model_dump(exclude_none=True))


def check_method(settings: MethodSettings) -> None:
    """Refuse a wrong name, or a built-in method's wrong option."""
    if entry := _catalogue().get(METHODS.check(settings.name)):
        fields = {name: (_annotation(schema), None) for name, schema in entry["options"].items()}
        with_options(settings, fields, published={})


def needs_of(method: str) -> Needs:
    entry = _catalogue().get(METHODS.check(method))
    return Needs(**entry["needs"]) if entry else METHODS.load(method).needs


def check_needs(method: str, recipe: Recipe) -> None:
    """Refuse the settings with which the method cannot work on any backbone."""
    if unmet := needs_of(method).unmet_by(recipe):
        raise InputError(f"{method} {unmet}")


def catalogue_text() -> str:
    """From the classes, with a line for each."""
    lines = []
    for name in METHODS:
        method = METHODS.load(name)
        options = {key: _schema(hint) for key, hint in method.option_types().items()}
        needs = dict(sorted(vars(method.needs).items() - vars(Needs()).items()))
        entry = {"needs": needs, "options": options}
        lines.append(f'"{name}": {json.dumps(entry)}')
    return "{\n" + ",\n".join(lines) + "\n}\n"


@cache
def _catalogue() -> dict[str, dict[str, Any]]:
    return dict(json.loads(CATALOGUE.read_bytes()))


def _schema(annotation: Any) -> dict[str, Any]:
    """Without the None that it may allow, which only asks for the default."""
    whole = TypeAdapter(annotation).json_schema()
    [schema] = (one for one in whole.get("anyOf", [whole]) if one["type"] != "null")
    return {key: value for key, value in schema.items() if key != "description"}


def _annotation(schema: Mapping[str, Any]) -> Any:
    if "enum" in schema:
        return Literal[tuple(schema["enum"])]
    bounds: Any = {_BOUNDS[key]: value for key, value in schema.items() if key != "type"}
    return Annotated[_TYPES[schema["type"]], Field(**bounds)]
