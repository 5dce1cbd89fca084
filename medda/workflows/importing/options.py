"""The options of `medda import`, as they are typed or passed."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import ValidationError

from medda.errors import InputError
from medda.imaging.settings import IMAGENET_MEAN, IMAGENET_STD, USUAL_SIZE, OwnPreprocessing
from medda.settings import explain

Numbers = float | str | Sequence[float] | None

GREY_MEAN, GREY_STD = (0.449,), (0.226,)
"""ImageNet's, over its three channels."""


def own_preprocessing(in_files: Mapping[str, Any], stated: Mapping[str, Any]) -> OwnPreprocessing:
    """What the user states, then what the model's files do, then the usual."""
    stated = {key: value for key, value in stated.items() if value is not None}
    stated |= {key: _numbers(stated[key]) for key in ("mean", "std") if key in stated}
    chosen = {"image_size": USUAL_SIZE, **in_files, **stated}
    is_reframed = any(chosen.get(key) != in_files.get(key) for key in ("resize", "image_size"))
    if is_reframed and "resize_to" not in stated:  # The files' margin was for their own framing.
        chosen.pop("resize_to", None)
    is_grey, white = chosen.get("channels") == 1, 255 if chosen.get("scaling") == "byte" else 1
    mean, std = (GREY_MEAN, GREY_STD) if is_grey else (IMAGENET_MEAN, IMAGENET_STD)
    usual = {"mean": np.multiply(white, mean).tolist(), "std": np.multiply(white, std).tolist()}
    try:
        return OwnPreprocessing(**usual | chosen)
    except ValidationError as error:
        raise InputError(f"The preprocessing cannot be used. {explain(error)}") from None


def as_options(own: OwnPreprocessing, unlike: OwnPreprocessing | None = None) -> str:
    """As they are typed: those that differ from `unlike`, or else all."""
    words = []
    for key, value in own:
        option = f"--{key.replace('_', '-')}"
        if value == getattr(unlike, key) if unlike else not value:
            continue
        if not value:
            words.append(f"no {option}")
        elif key == "image_size":
            words.append(f"{option} {'x'.join(map(str, dict.fromkeys(value)))}")
        elif isinstance(value, tuple):
            words.append(f"{option} {','.join(f'{number:.4g}' for number in value)}")
        else:
            words.append(option if value is True else f"{option} {value}")
    return " ".join(words)


def rows_and_columns(size: int | str | Sequence[int] | None) -> tuple[int, int] | None:
    if size is None:
        return None
    if not (found := re.fullmatch(r"[(\[]?(\d+)(?:\s*[x×,]\s*(\d+))?[)\]]?", str(size).lower())):
        raise InputError(f"--image-size is a side, or ROWSxCOLUMNS as in 256x320, not '{size}'.")
    return int(found[1]), int(found[2] or found[1])


def listed(names: str | Sequence[str] | None) -> tuple[str, ...]:
    parts = names.split(",") if isinstance(names, str) else () if names is None else names
    return tuple(str(name).strip() for name in parts)


def constructor_arguments(given: Mapping[str, Any] | Iterable[str]) -> dict[str, Any]:
    """From `NAME=VALUE`. A value is JSON where it can be, and otherwise text."""
    if isinstance(given, Mapping):
        try:
            return dict(json.loads(json.dumps(given)))
        except TypeError as error:
            raise InputError(f"The arguments are saved with the model, but {error}.") from None
    arguments = {}
    for pair in given:
        name, equals, text = map(str.strip, pair.partition("="))
        if not equals:
            raise InputError(f"--argument takes NAME=VALUE, not '{pair}'.")
        try:
            arguments[name] = json.loads({"True": "true", "False": "false"}.get(text, text))
        except ValueError:
            arguments[name] = text
    return arguments


def _numbers(given: Any) -> list[Any]:
    if isinstance(given, str):
        return re.findall(r"[^\s,;()\[\]]+", given)
    return np.ravel(given).tolist()
