"""Paired differences between models that were scored on the same cases."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from scipy.special import bdtr, ndtr

from medda.metrics.delong import difference_variance
from medda.metrics.estimate import Estimate, Z, exact_margin
from medda.metrics.intervals import EXACT, NO_VARIATION, proportions
from medda.metrics.resampling import Bootstrap, percentile_limits
from medda.metrics.summary import HEADLINE, Assessment, Scored

Name = TypeVar("Name")


@dataclass(frozen=True)
class Difference(Estimate):
    """A model's value less the baseline's, with a two-sided test of no difference."""

    test: str | None = None
    p: float | None = None
    adjusted_p: float | None = None
    """After Holm's correction across the models that were set against the baseline."""


def compare_with_baseline(
    baseline: Assessment, others: Mapping[Name, Assessment], bootstrap: Bootstrap
) -> dict[Name, dict[str, Difference]]:
    """Each model's differences in the headline metrics. All were assessed with `bootstrap`."""
    differences = {
        name: {metric: _difference(metric, other, baseline, bootstrap) for metric in HEADLINE}
        for name, other in others.items()
    }
    for metric in HEADLINE:
        tested = {name: p for name, row in differences.items() if (p := row[metric].p) is not None}
        for name, adjusted in zip(tested, holm(list(tested.values())), strict=True):
            differences[name][metric] = replace(differences[name][metric], adjusted_p=adjusted)
    return differences


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down adjustment, in the order given."""
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return [min(float(p), 1.0) for p in adjusted[np.argsort(order)]]


def mcnemar(gained: int, lost: int) -> float:
    """The exact two-sided p-value, from the cases that only one of two models got right."""
    return min(1.0, 2 * float(bdtr(min(gained, lost), gained + lost, 0.5)))


def _difference(
    metric: str, model: Assessment, baseline: Assessment, bootstrap: Bootstrap
) -> Difference:
    values = model.replicates[metric] - baseline.replicates[metric]
    value, patients = float(values[0]), model.patients[metric]
    if math.isnan(value):
        return Difference.missing("a class has no cases")
    if patients < 2:
        return Difference.without_interval(value, "a class has a single patient")
    if np.nanmax(np.abs(values - value)) < NO_VARIATION:
        # Every patient points the same way, so all that can be done is to count them.
        margin, p = exact_margin(patients), mcnemar(patients * (abs(value) > NO_VARIATION), 0)
        low, high = value - margin * (1 + value), value + margin * (1 - value)
        return Difference(value, low, high, EXACT, "sign test", p)

    resampled = values[1:][~np.isnan(values[1:])]
    against = min((resampled < NO_VARIATION).sum(), (resampled > -NO_VARIATION).sum())
    p = min(1.0, 2 * (int(against) + 1) / (len(resampled) + 1))
    method = f"paired {bootstrap.method}"
    difference = Difference(value, *percentile_limits(resampled), method, method, p)
    if metric != "auc":
        return _for_decisions(difference, metric, model.scored, baseline.scored, bootstrap)
    if bootstrap.clustered or model.scored.positive is None:
        return difference
    return _delong(value, model.scored, baseline.scored, model.scored.positive)


def _delong(value: float, model: Scored, baseline: Scored, positive: int) -> Difference:
    truth, _, scores = model.against_rest(positive)
    error = math.sqrt(difference_variance(truth, scores, baseline.scores[:, positive]))
    p = 2 * float(ndtr(-abs(value) / max(error, NO_VARIATION)))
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
    changed = (model.predictions != baseline.predictions) & shares.get(metric, True)
    if metric in shares and not bootstrap.clustered:
        gained, lost = (
            int((changed & (s.predictions == s.labels)).sum()) for s in (model, baseline)
        )
        return replace(difference, test="McNemar", p=mcnemar(gained, lost))
    # Resampling alone would find four changed patients significant.
    least = mcnemar(bootstrap.patients_among(changed), 0)
    return replace(difference, p=max(difference.p or 0, least))
