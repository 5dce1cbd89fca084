"""Did adaptation help? The rule, apart from its wording."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from medda.metrics.comparison import Difference
from medda.metrics.estimate import ALPHA, Estimate

Outcome = Literal["helped", "mixed", "harmed", "missed", "inconclusive"]
Measure = str | int
"""A metric's name or, for the sensitivity of one of several classes, that class's index."""

MUST_NOT_FALL = ("auc", "balanced_accuracy")
RATES = ("sensitivity", "specificity")


class Goal(NamedTuple):
    """The sensitivity or specificity that the threshold was set to reach."""

    metric: str
    wanted: float

    def is_missed(self, metrics: Mapping[str, Estimate]) -> bool:
        value = metrics[self.metric].value
        return value is not None and value < self.wanted


class Judgement(NamedTuple):
    outcome: Outcome
    falls: list[Measure]
    rises: list[Measure]
    """Both are the significant changes, the primary endpoint first."""


def judge(
    differences: Mapping[str, Difference],
    by_class: Mapping[int, Difference],
    primary_endpoint: str,
    missed: Goal | None = None,
) -> Judgement:
    """No gain hides a fall or a missed goal. `by_class` holds the classes' sensitivities."""
    decisive = (primary_endpoint, *MUST_NOT_FALL)
    # Among several classes, the mean sensitivity is the balanced accuracy under another name.
    watched = (*decisive, *(RATES[1:] if by_class else RATES))
    changes: dict[Measure, Difference] = {name: differences[name] for name in watched}
    changes.update(by_class.items())
    falls = [measure for measure, one in changes.items() if _significant(measure, one) < 0]
    rises = [measure for measure, one in changes.items() if _significant(measure, one) > 0]

    outcome: Outcome
    if set(falls) & set(decisive) or (missed and missed.metric in falls):
        outcome = "harmed"
    elif falls:
        is_offset = rises and (differences["balanced_accuracy"].value or 0) >= 0
        outcome = "mixed" if is_offset else "harmed"
    elif missed:
        outcome = "mixed" if rises else "missed"
    else:
        outcome = "helped" if primary_endpoint in rises else "inconclusive"
    return Judgement(outcome, falls, rises)


def deciding_p(measure: Measure, difference: Difference) -> float | None:
    """A metric's fall is not corrected: that other models were tried makes it no less a harm."""
    is_fall = isinstance(measure, str) and (difference.value or 0) < 0
    return difference.p if is_fall else difference.adjusted_p


def _significant(measure: Measure, difference: Difference) -> float:
    p = deciding_p(measure, difference)
    return (difference.value or 0) if p is not None and p < ALPHA else 0


def no_better_than(chance: float, estimate: Estimate) -> bool:
    """Whether the interval, or the value where there is none, reaches down to chance."""
    lowest = estimate.value if estimate.low is None else estimate.low
    return lowest is not None and lowest <= chance
