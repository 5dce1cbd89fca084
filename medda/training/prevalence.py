"""The target's prevalence, where the user states it."""

from collections.abc import Mapping, Sequence

from medda.errors import InputError, some_of

ROUNDING = 0.02


def stated_shares(
    stated: float | Mapping[str, float], classes: Sequence[str], positive_class: str | None
) -> list[float]:
    """One share for each class, in their order."""
    if not isinstance(stated, Mapping):
        if positive_class is not None:
            return [stated if name == positive_class else 1 - stated for name in classes]
        stated = {}
    by_name = {name.casefold(): share for name, share in stated.items()}
    total = sum(by_name.values())
    if by_name.keys() != {name.casefold() for name in classes} or abs(total - 1) > ROUNDING:
        raise InputError(
            f"decision.prevalence needs a share for each of {some_of(classes, 30)}, "
            f"adding up to 1, as in {{{classes[0]}: 0.9, …}}."
        )
    return [by_name[name.casefold()] / total for name in classes]
