"""The failures that medda explains to its user instead of showing a traceback."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

AGAINST_DIVERGENCE = "Lower train.learning_rate or method.weight."


class MeddaError(Exception):
    """A failure whose message names its cause and the remedy."""

    exit_status = 1


class InputError(MeddaError, ValueError):
    """A file, row, key or option cannot be used."""

    exit_status = 2


class TrainingError(MeddaError, RuntimeError):
    """Training started and cannot go on."""


def unknown_name(kind: str, name: object, choices: Iterable[str]) -> str:
    """Say that `name` is no valid `kind`, with the nearest valid name and the choices."""
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = get_close_matches(str(name).casefold(), by_folded, n=1, cutoff=0.5)
    hint = f" Did you mean '{by_folded[nearest[0]]}'?" if nearest else ""
    return f"Unknown {kind} '{name}'.{hint} Choices: {some_of(list(by_folded.values()), 30)}."


def one_of(kind: str, name: str, choices: Sequence[str]) -> str:
    """The choice that `name` is, in whatever letter case it was typed."""
    if (choice := name.strip().lower()) not in choices:
        raise InputError(unknown_name(kind, name, choices))
    return choice


def some_of(items: Sequence[object], most: int = 10, separator: str = ", ") -> str:
    """List the first few items and count the rest."""
    shown = separator.join(str(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown}{separator}and {len(items) - most:,} more"
