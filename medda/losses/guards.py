"""What every loss promises about precision, shapes and non-finite input."""

from collections.abc import Callable
from functools import reduce, wraps
from typing import Any, ParamSpec

import torch
from torch import Tensor

from medda.errors import InputError

P = ParamSpec("P")


def guarded(loss: Callable[P, Tensor]) -> Callable[P, Tensor]:
    """Run `loss` in at least float32, and make it NaN if any input is not finite."""

    @wraps(loss)
    def run(*args: Any, **kwargs: Any) -> Tensor:
        inputs = [value for value in (*args, *kwargs.values()) if _is_real(value)]
        if not inputs:
            raise InputError(f"{loss.__qualname__} takes floating-point tensors.")
        dtype = reduce(torch.promote_types, (x.dtype for x in inputs), torch.float32)

        def widened(value: Any) -> Any:
            return value.to(dtype) if _is_real(value) else value

        with torch.autocast(inputs[0].device.type, enabled=False):
            value = loss(*map(widened, args), **{k: widened(v) for k, v in kwargs.items()})
            return value + nan_unless_finite(*inputs)

    return run


def nan_unless_finite(*inputs: Tensor) -> Tensor:
    """Zero or NaN. Added to a loss, it shows what a mask, a softmax or a ReLU would hide."""
    return reduce(torch.add, ((x.detach() * 0).sum() for x in inputs))


def require_batches(least_rows: int = 1, /, **batches: Tensor) -> None:
    """Refuse anything but matrices of one width, each with at least `least_rows` rows."""
    if any(x.ndim != 2 for x in batches.values()) or _differ(batches, axis=1):
        raise InputError(f"Expected rows × columns, of one width, but {_shapes(batches)}.")
    if any(len(x) < least_rows for x in batches.values()):
        raise InputError(
            f"This loss needs batches of {least_rows} or more, but {_shapes(batches)}."
        )


def require_paired(**batches: Tensor) -> None:
    """Refuse batches that differ in length."""
    if _differ(batches, axis=0):
        raise InputError(f"Expected equal numbers of rows, but {_shapes(batches)}.")


def require_positive(**settings: float | None) -> None:
    """Refuse a setting that is given and not above zero."""
    for name, value in settings.items():
        if value is not None and not value > 0:
            raise InputError(f"{name} must be above 0, not {value}.")


def _is_real(value: object) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()


def _differ(batches: dict[str, Tensor], axis: int) -> bool:
    first, *others = batches.values()
    return any(x.shape[axis] != first.shape[axis] for x in others)


def _shapes(batches: dict[str, Tensor]) -> str:
    return " and ".join(f"{name} has shape {tuple(x.shape)}" for name, x in batches.items())
