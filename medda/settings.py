"""The base of everything that is written in a recipe or stored with a model."""

import re
import unicodedata
from typing import Any, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import ErrorDetails

from medda.errors import some_of, unknown_name

MOST_KEYS_EXPLAINED = 5
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(?:[.,'’\s]\d{3})+")
DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+(?:[eE][+-]?\d+)?")


class Settings(BaseModel):
    """Immutable, closed to unknown keys, and documented by its attributes' docstrings."""

    model_config = ConfigDict(
        extra="forbid",
        defer_build=True,  # A command uses few of them, and each takes milliseconds to build.
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _name_the_nearest_key(cls, given: Any) -> Any:
        if isinstance(given, dict) and cls.model_config["extra"] == "forbid":
            keys = [field.alias or name for name, field in cls.model_fields.items()]
            if unknown := [key for key in given if key not in keys]:
                problems = [_unknown_key(key, keys) for key in unknown[:MOST_KEYS_EXPLAINED]]
                raise ValueError(" ".join(problems))
        return given

    @field_validator("*", mode="before")
    @classmethod
    def _read_as_typed(cls, given: Any, info: ValidationInfo) -> Any:
        if not isinstance(given, str) or info.field_name not in cls.model_fields:
            return given
        allowed = _allowed(cls.model_fields[info.field_name].annotation)
        text = unicodedata.normalize("NFKC", given).strip()
        if int in allowed or float in allowed:
            return _plain_number(text, whole=float not in allowed)
        return text.lower() if text.lower() in allowed else given


def explain(error: ValidationError, under: str = "") -> str:
    """A line for each problem, after its key. `under` is the section that was validated."""
    problems = (_explained(problem, under) for problem in error.errors())
    return some_of([*dict.fromkeys(problems)], separator="\n  ")


def _explained(problem: ErrorDetails, under: str) -> str:
    parts = (under, *problem["loc"])
    key = ".".join(part for part in parts if isinstance(part, str) and part.isidentifier())
    if problem["input"] is None:
        message = "The value is missing. Give one, or remove the key."
    elif problem["type"] == "literal_error":
        choices = re.findall(r"'([^']*)'", problem["ctx"]["expected"])
        message = unknown_name("value", str(problem["input"])[:80], choices)
    elif problem["type"] == "value_error":
        message = str(problem["ctx"]["error"])
    elif problem["type"] == "tuple_type":
        message = f"Write a list, such as [{problem['input']!s:.80}]."
    else:
        message = f"{problem['msg']}, not {problem['input']!r:.80}."
    return f"{key}: {message}" if key else message


def _allowed(annotation: Any) -> list[Any]:
    """The types and the literal values that an annotation is made of."""
    return [leaf for part in get_args(annotation) for leaf in _allowed(part)] or [annotation]


def _plain_number(text: str, whole: bool) -> str:
    """`0,5` is a half. `2.000` steps could be two or two thousand, and so could `2,000`."""
    if THOUSANDS.fullmatch(text) and (whole or "." not in text):
        raise ValueError(
            f"the separator in '{text}' could mark thousands or decimals. Write "
            f"{''.join(filter(str.isdigit, text))} without it, or a number like "
            f"{2 if whole else 2.5}."
        )
    if text.endswith("%"):
        raise ValueError(
            f"'{text}' has a percent sign. Write a plain number, such as 0.9 for a share."
        )
    return text.replace(",", ".") if DECIMAL_COMMA.fullmatch(text) else text


def _unknown_key(key: object, keys: list[str]) -> str:
    if str(key).isdigit():
        return (
            f"A comma ends a value inside {{ }}, which leaves '{key}' over. "
            "Write numbers like 2000 and 0.5."
        )
    return unknown_name("key", str(key)[:80], keys)
