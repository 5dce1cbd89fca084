"""Letting a command's function take Python objects where its command takes paths."""

import inspect
import os
from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from medda.errors import InputError
from medda.names import NamedColumns

if TYPE_CHECKING:
    from medda.runs.card import ModelCard

Result = TypeVar("Result")

MODELS = ("model", "against")


def takes_objects(
    images: Sequence[str] = (), tables: Sequence[str] = (), several: Sequence[str] = ()
) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """The named parameters may be DataFrames and, for `images`, Datasets, arrays or lists.

    Those in `several` take a list of paths as it is.
    """

    def decorate(function: Callable[..., Result]) -> Callable[..., Result]:
        signature = inspect.signature(function)

        @wraps(function)
        def with_paths(*positional: Any, **named: Any) -> Result:
            call = signature.bind(*positional, **named)
            given = call.arguments
            for name in given.keys() & MODELS:
                given[name] = _model_path(given[name])

            def converted(name: str, value: Any) -> Any:
                if name in several and _are_paths(value):
                    return value
                if name in tables:
                    return table_path(value, given.get("columns"))
                return images_path(value, given.get("columns"), lambda: _card(given))

            for name in given.keys() & {*images, *tables}:
                if signature.parameters[name].kind is inspect.Parameter.VAR_POSITIONAL:
                    given[name] = tuple(converted(name, one) for one in given[name])
                else:
                    given[name] = converted(name, given[name])
            return function(*call.args, **call.kwargs)

        return with_paths

    return decorate


def table_path(table: Any, columns: NamedColumns) -> Any:
    if _is_path(table):
        return _plain(table)
    import pandas as pd

    from medda.data.in_memory import table_file

    if not isinstance(table, pd.DataFrame):
        raise InputError(f"Give a table as a path or a DataFrame, and not as a {_kind(table)}.")
    return table_file(table, columns)


def images_path(images: Any, columns: NamedColumns, card: Callable[[], "ModelCard | None"]) -> Any:
    """Numbers as labels are an imported model's outputs, unless a dataset names its classes."""
    if _is_path(images):
        return _plain(images)
    import pandas as pd

    from medda.data.in_memory import manifest_file

    if isinstance(images, pd.DataFrame) and not any(map(_is_image, images.head(1).to_numpy().flat)):
        return table_path(images, columns)
    if (known := card()) is None or known.architecture.imported is None:
        return manifest_file(images)
    return manifest_file(images, known.preprocessing.own, known.classes)


def _model_path(model: Any) -> Any:
    if hasattr(model, "state_dict"):
        raise InputError(
            "A network alone does not tell its classes or its preprocessing. Give what "
            "`medda.import_model(network, classes=…, out=…)` returns."
        )
    if not _is_path(model):
        raise InputError(
            f"Give a model as a folder, a run or an import, and not as a {_kind(model)}."
        )
    return _plain(model)


def _card(given: dict[str, Any]) -> "ModelCard | None":
    from medda.runs.card import CARD_FILE, ModelCard, holds_model

    folder = given.get("model") and holds_model(given["model"])
    return ModelCard.read(folder / CARD_FILE) if folder else None


def _is_path(value: Any) -> bool:
    """Also a result that stands for its folder, or nothing."""
    has_folder = isinstance(getattr(value, "folder", None), Path) and not hasattr(value, "__len__")
    return value is None or isinstance(value, str | os.PathLike) or has_folder


def _are_paths(values: Any) -> bool:
    return isinstance(values, list | tuple) and all(map(_is_path, values))


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str | Path):
        return value
    return Path(value) if isinstance(value, os.PathLike) else value.folder


def _is_image(cell: object) -> bool:
    return getattr(cell, "ndim", 0) > 1 or hasattr(cell, "getpixel")


def _kind(value: object) -> str:
    return type(value).__name__
