"""The recipe reference, made from the schema and the methods' options."""

import ast
import inspect
import json
from itertools import pairwise
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from medda.methods import METHODS
from medda.recipe.data import DomainSettings
from medda.recipe.schema import Recipe
from medda.settings import Settings

INTRODUCTION = """\
# Recipe reference

<!-- Made by `make references`. Edit the schema instead. -->

A recipe is a YAML file with the sections below; every key is optional. `--set KEY=VALUE` changes
one for a run, such as `--set train.steps=20` or `--set 'train.corruptions=[blur, gamma]'`. Setting
`method.name` to another method drops the options written for the recipe's own. Paths in a recipe
are relative to its file. A run's `recipe.yaml` has every default written out, and repeats the run.
"""


DEFAULTS = Recipe().model.model_dump()  # Some follow the backbone.


def recipe_reference() -> str:
    parts = [INTRODUCTION, _table("Top level", "", Recipe, only="seed")]
    for name, field in Recipe.model_fields.items():
        if isinstance(section := field.default, Settings):
            parts.append(_table(f"`{name}`", section.__doc__ or "", type(section), f"{name}."))
            if name == "method":
                parts.append(_method_options())
    about = "One entry of `data.source`, `data.target`, `data.test` or `data.domains`."
    return "\n".join([*parts, _table("A domain", about, DomainSettings)])


def _method_options() -> str:
    meanings: dict[str, str] = {}
    users: dict[str, dict[str, list[str]]] = {}
    for name in METHODS:
        method = METHODS.load(name)
        for option, annotation in method.option_types().items():
            meanings[option] = _description(annotation)
            default = getattr(method, option)
            stated = "adaptive" if default is None else json.dumps(default)
            users.setdefault(option, {}).setdefault(stated, []).append(name)
    rows = ["| Option | Meaning | Methods, and their default |", "|---|---|---|"]
    for option, by_default in users.items():
        listed = "; ".join(f"{', '.join(names)}: {value}" for value, names in by_default.items())
        rows.append(f"| `method.{option}` | {meanings[option]} | {listed} |")
    return "\n".join([*rows, ""])


def _description(annotation: Any) -> str:
    if isinstance(annotation, FieldInfo):
        return annotation.description or ""
    return "".join(map(_description, get_args(annotation)))


def _table(
    title: str, about: str, section: type[Settings], prefix: str = "", only: str = ""
) -> str:
    docstrings = _docstrings(section)
    rows = [
        f"| `{prefix}{name}` | {_default(field)} | {_meaning(field, docstrings.get(name, ''))} |"
        for name, field in section.model_fields.items()
        if only in ("", name)
    ]
    heading = [f"## {title}", "", *([about, ""] if about else [])]
    return "\n".join([*heading, "| Key | Default | Meaning |", "|---|---|---|", *rows, ""])


def _default(field: FieldInfo) -> str:
    value = to_jsonable_python(
        field.get_default(call_default_factory=True, validated_data=DEFAULTS)
    )
    if value in (None, [], {}):
        return ""
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _docstrings(section: type[Settings]) -> dict[str, str]:
    """pydantic can read them too, but would at every start of medda, for a fifth of a second."""
    classes = (one for one in reversed(section.__mro__) if issubclass(one, Settings))
    bodies = (ast.parse(inspect.getsource(one)).body[0].body for one in classes)
    return {
        field.target.id: below.value.value
        for body in bodies
        for field, below in pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr)
    }


def _meaning(field: FieldInfo, docstring: str) -> str:
    choices = ", ".join(f"`{choice}`" for choice in _choices(field.annotation))
    return " ".join((field.description or docstring).split()) + (
        f" One of {choices}." if choices else ""
    )


def _choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for part in get_args(annotation) for choice in _choices(part)]
