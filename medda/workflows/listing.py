"""`medda list`: what comes with medda."""

from collections.abc import Callable

from medda.data.datasets import ADAPTERS
from medda.errors import InputError, unknown_name
from medda.methods import METHODS
from medda.recipe.loading import recipe_summaries
from medda.scanner import CORRUPTIONS

KINDS: dict[str, Callable[[], dict[str, str]]] = {
    "methods": METHODS.summaries,
    "recipes": recipe_summaries,
    "datasets": ADAPTERS.summaries,
    "corruptions": CORRUPTIONS.summaries,
}


def list(kind: str) -> dict[str, str]:
    """A line on each of the `methods`, `recipes`, `datasets` or `corruptions`, by name."""
    if kind.lower() not in KINDS:
        raise InputError(unknown_name("kind", kind, KINDS))
    return KINDS[kind.lower()]()
