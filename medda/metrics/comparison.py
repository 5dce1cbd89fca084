"""Paired differences between models that were scored on the same cases."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import TypeVar

import numpy as np
import scipy

from medda.metrics.estimate import Estimate, Z, exact_margin
from medda.metrics.intervals import (
    EXACT,
    FEW_PATIENTS,
    NO_VARIATION,
    WIDENED,
    proportions,
    unseen_in_mean,
    widened,
)
from medda.metrics.ranking import delong_variance
from medda.metrics.resampling import Bootstrap, percentile_limits
from medda.metrics.summary import HEADLINE, Assessment, Scored, averaged_metric

Name = TypeVar("Name")

IDENTICAL = "identical predictions"
SAME_SCORE = 1e-6  # Scoring one model twice can change the last bits.


@dataclass(frozen=True)
class Difference(Estimate):
    """A model's value less the baseline's, with a two-sided test of no difference."""

    test: str | None = None
    p: float | None = None
    adjusted_p: float | None = None
    """After Holm's correction: across the models or, for a class's sensitivity, the classes."""


def compare_with_baseline(
    baseline: Assessment, others: Mapping[Name, Assessment], bootstrap: Bootstrap
) -> dict[Name, dict[str, Difference]]:
    """Each model's differences in the headline metrics. All were assessed with `bootstrap`."""
    differences = {
        name: {metric: _difference(metric, other, baseline, bootstrap) for metric in HEADLINE}
        for name, other in others.items()
    }
    for metric in HEADLINE:
        column = corrected({name: row[metric] for name, row in differences.items()})
        for name, difference in column.items():
            differences[name][metric] = difference
    return differences


def compare_sensitivities(
    baseline: Assessment, model: Assessment, bootstrap: Bootstrap
) -> dict[int, Difference]:
    """Among several classes, the difference in each one's sensitivity, which a mean can hide."""
    return corrected(
        {
            index: _difference(
                "sensitivity", model.of_class(index), baseline.of_class(index), bootstrap
            )
            for index in model.per_class
        }
    )


def corrected(family: dict[Name, Difference]) -> dict[Name, Difference]:
    tested = {name: one.p for name, one in family.items() if one.p is not None}
    adjusted = zip(tested, holm(list(tested.values())), strict=True)
    return family | {name: replace(family[name], adjusted_p=p) for name, p in adjusted}


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down adjustment, in the order given."""
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return [min(float(p), 1.0) for p in adjusted[np.argsort(order)]]


def mcnemar(gained: int, lost: int) -> float:
    """The exact two-sided p-value, from the cases that only one of two models got right."""
    return min(1.0, 2 * float(scipy.special.bdtr(min(gained, lost), gained + lost, 0.5)))


def _difference(
    metric: str, model: Assessment, baseline: Assessment, bootstrap: Bootstrap
) -> Difference:
    values = model.replicates[metric] - baseline.replicates[metric]
    value, patients = float(values[0]), model.patients[metric]
    if math.isnan(value):
        return Difference.missing("a class has no cases")
    if abs(value) < NO_VARIATION and _are_identical(metric, model.scored, baseline.scored):
        return Difference(0.0, 0.0, 0.0, IDENTICAL, None, 1.0)
    if patients < 2:
        return Difference.without_interval(value, "a class has a single patient")
    if np.nanmax(np.abs(values - value)) < NO_VARIATION:
        # Every patient points the same way, so all that can be done is to count them.
        margin, p = exact_margin(patients), mcnemar(patients * (abs(value) > NO_VARIATION), 0)
        low, high = value - margin * (1 + value), value + margin * (1 - value)
        difference = Difference(value, low, high, EXACT, "sign test", p)
    elif metric == "auc" and bootstrap.is_simple and model.scored.positive is not None:
        difference = _delong(value, model.scored, baseline.scored, model.scored.positive)
    else:
        difference = _from_resamples(values, bootstrap)
    difference = _widen(
        difference, np.hypot(_unseen(metric, model), _unseen(metric, baseline)[::-1])
    )
    if metric == "auc":
        return difference
    return _for_decisions(difference, metric, model.scored, baseline.scored, bootstrap)


def _are_identical(metric: str, model: Scored, baseline: Scored) -> bool:
    """Whether the two are one model for this metric. Equal decisions alone may be chance."""
    if metric != "auc" and (model.predictions != baseline.predictions).any():
        return False
    if np.allclose(model.scores, baseline.scores, rtol=0, atol=SAME_SCORE):
        return True
    ours, theirs = (np.argsort(one.scores, axis=0, kind="stable") for one in (model, baseline))
    return np.array_equal(ours, theirs)


def paired_difference(values: np.ndarray, bootstrap: Bootstrap) -> Difference:
    """From the observed difference and its resamples, where it is the only one tested."""
    if np.nanmax(np.abs(values)) < NO_VARIATION:
        return Difference(0.0, 0.0, 0.0, IDENTICAL, None, 1.0, 1.0)
    difference = _from_resamples(values, bootstrap)
    return replace(difference, adjusted_p=difference.p)


def _from_resamples(values: np.ndarray, bootstrap: Bootstrap) -> Difference:
    resampled = values[1:][~np.isnan(values[1:])]
    against = min((resampled < NO_VARIATION).sum(), (resampled > -NO_VARIATION).sum())
    p = min(1.0, 2 * (int(against) + 1) / (len(resampled) + 1))
    if not against:  # Beyond what the resamples can count, where Holm's method needs to see.
        p = min(p, _normal_p(values[0], resampled.std()))
    method = f"paired {bootstrap.method}"
    return Difference(float(values[0]), *percentile_limits(resampled), method, method, p)


def _unseen(metric: str, model: Assessment) -> np.ndarray:
    """What resampling misses of the classes with few patients, downwards and upwards."""
    if metric == "accuracy":
        return np.zeros(2)
    is_mean_of_two = metric == "balanced_accuracy" and model.scored.positive is not None
    names = ("sensitivity", "specificity") if is_mean_of_two else (averaged_metric(metric),)
    parts = product(model.classes.values(), names)
    return unseen_in_mean(
        [one.unseen(name) * (one.patients[name] < FEW_PATIENTS) for one, name in parts]
    )


def _widen(difference: Difference, unseen: np.ndarray) -> Difference:
    """The p-value grows with the interval, so that one patient cannot decide a verdict."""
    value, low, high, p = difference.value, difference.low, difference.high, difference.p
    if not unseen.any() or value is None or low is None or high is None or p is None:
        return difference
    low, high = widened(value, (low, high), unseen)
    towards_zero = value - low if value > 0 else high - value
    p = max(p, _normal_p(value, towards_zero / Z))
    method = f"{difference.method}, {WIDENED}"
    return replace(difference, low=max(low, -1), high=min(high, 1), method=method, p=p)


def _normal_p(value: float, error: float) -> float:
    return 2 * float(scipy.special.ndtr(-abs(value) / max(error, NO_VARIATION)))


def _delong(value: float, model: Scored, baseline: Scored, positive: int) -> Difference:
    truth, _, scores = model.against_rest(positive)
    error = math.sqrt(delong_variance(truth, scores, less=baseline.scores[:, positive]))
    p = _normal_p(value, error)
    return Difference(
        value, max(value - Z * error, -1), min(value + Z * error, 1), "DeLong", "DeLong", p
    )


def _for_decisions(
    difference: Difference, metric: str, model: Scored, baseline: Scored, bootstrap: Bootstrap
) -> Difference:
    """McNemar's test where it applies; elsewhere no smaller a p-value than it could ever give."""
    shares = {"accuracy": np.ones(len(model.labels), dtype=bool)}
    if model.positive is not None:
        shares = proportions(*model.against_rest(model.positive)[:2])
    right = [one.predictions == one.labels for one in (model, baseline)]
    # Only the mean specificity of several classes depends on which wrong class was called.
    changed = (
        right[0] != right[1]
        if metric != "specificity"
        else model.predictions != baseline.predictions
    )
    changed &= shares.get(metric, True)
    if metric in shares and bootstrap.is_simple:
        gained, lost = (int((changed & cases).sum()) for cases in right)
        return replace(difference, test="McNemar", p=mcnemar(gained, lost))
    # Resampling alone would find four changed patients significant.
    least = mcnemar(bootstrap.patients_among(changed), 0)
    return replace(difference, p=max(difference.p or 0, least))
