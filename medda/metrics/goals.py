"""Whether a model reaches a goal that was set beforehand, by one-sided 95% bounds."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import scipy

from medda.metrics.estimate import ALPHA
from medda.metrics.intervals import FEW_PATIENTS, NO_VARIATION, proportions
from medda.metrics.resampling import Bootstrap
from medda.metrics.sample_size import trials_to_show
from medda.metrics.summary import Assessment, averaged_metric

Verdict = Literal["met", "missed", "undecided"]

MOST_LABELS_ADVISED = 1_000_000
TOO_CLOSE = 1e-4


class Bounds(NamedTuple):
    """Each limit is one-sided: the truth lies beyond it in at most 5% of studies."""

    low: float
    high: float
    trials: float
    """How many independent cases would give a proportion that is as precise."""
    method: str


@dataclass(frozen=True)
class Acceptance:
    goal: float
    verdict: Verdict
    value: float | None = None
    low: float | None = None
    high: float | None = None
    method: str = "not estimable"
    more_labels: int | None = None
    """Further patients that would settle an undecided goal four times in five, if `value` is the
    truth. None where it is too close to the goal for any number, or unknown."""


def judge_goal(goal: float, metric: str, model: Assessment, bootstrap: Bootstrap) -> Acceptance:
    if (value := model.metrics[metric].value) is None:
        return Acceptance(goal, "undecided")
    low, high, trials, method = one_sided_bounds(metric, model, bootstrap)
    if low >= goal or high < goal:
        return Acceptance(goal, "met" if low >= goal else "missed", value, low, high, method)
    more = None
    if abs(value - goal) > TOO_CLOSE:
        needed = (
            trials_to_show(value, goal) if value > goal else trials_to_show(1 - value, 1 - goal)
        )
        more = max(math.ceil(bootstrap.patients * (needed / trials - 1)), 1)
    is_feasible = more is not None and more <= MOST_LABELS_ADVISED
    return Acceptance(goal, "undecided", value, low, high, method, more if is_feasible else None)


def one_sided_bounds(metric: str, model: Assessment, bootstrap: Bootstrap) -> Bounds:
    """Clopper and Pearson's, at the effective number of cases (Korn and Graubard, 1998)."""
    values = model.replicates[metric]
    value, resampled = float(np.clip(values[0], 0, 1)), values[1:][~np.isnan(values[1:])]
    if bootstrap.is_weighted:
        low, high = np.nanquantile(values[1::2], ALPHA), np.nanquantile(values[2::2], 1 - ALPHA)
        trials = _trials_at_variance(resampled.mean(), resampled.var())
        return Bounds(min(float(low), value), max(float(high), value), trials, bootstrap.method)

    trials, method = float(model.patients[metric]), "exact, on effective cases"
    if (counted := _counted_cases(metric, model)) is not None and not bootstrap.clustered:
        trials, method = float(counted.sum()), "exact"
    elif not _is_sparse(metric, model) and resampled.var() > NO_VARIATION:
        most = math.inf if counted is None else float(counted.sum())
        trials = min(_trials_at_variance(value, resampled.var()), most)
    elif counted is not None:
        trials = bootstrap.effective_patients(counted)
    right, wrong = value * trials, (1 - value) * trials
    low = scipy.special.betaincinv(right, wrong + 1, ALPHA) if right else 0
    high = scipy.special.betaincinv(right + 1, wrong, 1 - ALPHA) if wrong else 1
    return Bounds(float(low), float(high), trials, method)


def _trials_at_variance(value: float, variance: float) -> float:
    return float(max(value * (1 - value) / max(variance, NO_VARIATION), 1))


def _counted_cases(metric: str, model: Assessment) -> np.ndarray | None:
    """Those that the metric is a share of, if it is one."""
    scored = model.scored
    if scored.positive is None:
        return np.ones(len(scored.labels), bool) if metric == "accuracy" else None
    return proportions(*scored.against_rest(scored.positive)[:2]).get(metric)


def _is_sparse(metric: str, model: Assessment) -> bool:
    """Whether it rests on too few patients or errors for the resamples to be trusted."""
    if model.patients[metric] < FEW_PATIENTS:
        return True
    is_mean = model.scored.positive is None and metric != "accuracy"
    name = averaged_metric(metric) if is_mean else metric
    return all(name in one.sparse for one in model.classes.values())
