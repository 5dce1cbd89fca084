"""Did adaptation help? The rule, apart from its wording."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from medda.metrics.comparison import Difference
from medda.metrics.estimate import ALPHA, Estimate

Outcome = Literal["helped", "harmed", "inconclusive"]

MUST_NOT_FALL = ("auc", "balanced_accuracy")


class Judgement(NamedTuple):
    outcome: Outcome
    metric: str
    """The metric that decided it."""


def judge(differences: Mapping[str, Difference], primary_endpoint: str) -> Judgement:
    """Harm in AUC, balanced accuracy or the primary endpoint outweighs any gain."""
    for metric in (primary_endpoint, *MUST_NOT_FALL):
        if _significant_change(differences[metric]) < 0:
            return Judgement("harmed", metric)
    helped = _significant_change(differences[primary_endpoint]) > 0
    return Judgement("helped" if helped else "inconclusive", primary_endpoint)


def _significant_change(difference: Difference) -> float:
    if difference.value is None or difference.adjusted_p is None:
        return 0
    return difference.value if difference.adjusted_p < ALPHA else 0


def no_better_than(chance: float, estimate: Estimate) -> bool:
    """Whether the interval, or the value where there is none, reaches down to chance."""
    lowest = estimate.value if estimate.low is None else estimate.low
    return lowest is not None and lowest <= chance
