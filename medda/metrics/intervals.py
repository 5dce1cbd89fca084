"""Which interval each metric gets.

Resamples vary only as much as the patients at hand do, so with few patients or few errors their
percentiles are too narrow. Such a metric is *sparse*, and its interval comes from the counts.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from medda.metrics.estimate import Estimate, Z, exact_margin, newcombe, wilson
from medda.metrics.ranking import delong_variance
from medda.metrics.resampling import Bootstrap, Replicates, percentile_limits

FromRates = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""A function of sensitivity and specificity."""

EXACT = "exact bound"
WIDENED = "widened for few patients or errors"
NO_VARIATION = 1e-12
FEW_PATIENTS = 10
FEW_ERRORS = 5

_ERROR_RATES = (
    "auc", "average_precision", "sensitivity", "specificity", "accuracy", "balanced_accuracy",
    "ppv", "npv", "f1", "mcc", "brier", "sensitivity_at_specificity", "specificity_at_sensitivity",
)  # fmt: skip
_WHY_UNDEFINED = {
    "ppv": "no case was called positive",
    "npv": "no case was called negative",
    "ppv_at_prevalence": "no case was called positive",
    "npv_at_prevalence": "no case was called negative",
    "mcc": "every prediction is the same",
    "positive_likelihood_ratio": "no false positives",
    "negative_likelihood_ratio": "no true negatives",
    "calibration_slope": "the classes' scores do not overlap",
    "calibration_intercept": "the fit does not converge",
}


class OneClass(NamedTuple):
    """One class against the rest. Each field is by metric."""

    estimates: dict[str, Estimate]
    replicates: Replicates
    patients: dict[str, int]
    sparse: set[str]

    def unseen(self, name: str) -> np.ndarray:
        """How far down and up the metric is uncertain beyond what its resamples show."""
        estimate, values = self.estimates[name], self.replicates[name]
        if name not in self.sparse or estimate.value is None:
            return np.zeros(2)
        widest = (0, 1) if name in _ERROR_RATES else (np.nan, np.nan)
        limits = widest if estimate.low is None else (estimate.low, estimate.high)
        own, seen = (np.array(pair, float) for pair in (limits, percentile_limits(values[1:])))
        with np.errstate(invalid="ignore"):  # A likelihood ratio's limit can be infinite.
            return np.sqrt(np.maximum((own - values[0]) ** 2 - (seen - values[0]) ** 2, 0))


def proportions(truth: np.ndarray, called: np.ndarray) -> dict[str, np.ndarray]:
    """The metrics that are a share of right decisions, and which cases each counts."""
    return {
        "sensitivity": truth,
        "specificity": ~truth,
        "accuracy": np.ones_like(truth),
        "ppv": called,
        "npv": ~called,
    }


def resampled(name: str, values: np.ndarray, patients: int, method: str) -> Estimate:
    """The percentile interval, or the exact bound where a perfect score leaves it no width."""
    value = values[0]
    if not np.isfinite(value):
        reason = _WHY_UNDEFINED.get(name) if patients or name in ("ppv", "npv") else None
        return Estimate.missing(reason or "a class has no cases")
    low, high = percentile_limits(values[1:])
    varies = high - low > NO_VARIATION
    if name in _ERROR_RATES and not varies:
        if value > 1 - NO_VARIATION:
            return Estimate.of(value, 1 - exact_margin(max(patients, 1)), 1, EXACT)
        if abs(value) < NO_VARIATION and name != "mcc":
            return Estimate.of(value, 0, exact_margin(max(patients, 1)), EXACT)
    if patients < FEW_PATIENTS:
        return Estimate.without_interval(value, f"it rests on under {FEW_PATIENTS} patients")
    if not varies:
        return Estimate.without_interval(value, "the resamples do not vary")
    return Estimate.of(value, low, high, method)


def weighted(name: str, values: np.ndarray, patients: int, method: str) -> Estimate:
    """These resamples allow for what few labels leave unseen, and so may all lie to one side."""
    if not np.isfinite(value := values[0]):
        return resampled(name, values, patients, method)
    low, high = percentile_limits(values[1:])
    return Estimate.of(value, min(low, value), max(high, value), method)


def one_versus_rest(
    bootstrap: Bootstrap,
    truth: np.ndarray,
    called: np.ndarray,
    scores: np.ndarray,
    replicates: Replicates,
    formulas: Mapping[str, FromRates],
) -> OneClass:
    patients = _patients_behind(bootstrap, truth, called, replicates)
    if bootstrap.is_weighted:
        estimates = {
            name: weighted(name, values, patients[name], bootstrap.method)
            for name, values in replicates.items()
        }
        return OneClass(estimates, replicates, patients, set())
    estimates = {
        name: resampled(name, values, patients[name], bootstrap.method)
        for name, values in replicates.items()
    }
    sparse = {name for name in estimates if patients[name] < FEW_PATIENTS}
    found, right = OneClass(estimates, replicates, patients, sparse), truth == called
    for name, counted in proportions(truth, called).items():
        if name in estimates and counted.any():
            estimates[name] = proportion(bootstrap, right, counted, estimates[name])
            if _is_sparse(bootstrap, right, counted):
                sparse.add(name)
    estimates["auc"] = _auc(bootstrap, truth, scores, estimates["auc"])
    if estimates["auc"].method not in ("DeLong", bootstrap.method):
        sparse.add("auc")
    if sparse & {"sensitivity", "specificity"}:
        for name in formulas.keys() & estimates.keys():
            estimates[name] = _from_rate_limits(estimates[name], formulas[name], estimates)
            sparse.add(name)
    unseen = unseen_in_mean([found.unseen("sensitivity"), found.unseen("specificity")])
    estimates["balanced_accuracy"] = class_mean(
        "balanced_accuracy", replicates, patients["balanced_accuracy"], unseen, bootstrap
    )
    return found


def proportion(
    bootstrap: Bootstrap, right: np.ndarray, counted: np.ndarray, from_resamples: Estimate
) -> Estimate:
    """The share of the counted cases that are right."""
    if bootstrap.is_simple:
        return wilson(right[counted].sum(), counted.sum())
    is_settled = bootstrap.is_weighted or from_resamples.method == EXACT
    if is_settled or not _is_sparse(bootstrap, right, counted):
        return from_resamples
    trials, share = bootstrap.effective_patients(counted), right[counted].mean()
    return replace(wilson(share * trials, trials, "clustered Wilson"), value=float(share))


def unseen_in_mean(by_class: Sequence[np.ndarray]) -> np.ndarray:
    """The classes' `unseen`, squared and added as the errors of a mean are (Zou's MOVER)."""
    return np.linalg.norm(by_class, axis=0) / len(by_class)


def class_mean(
    name: str, replicates: Replicates, patients: int, unseen: np.ndarray, bootstrap: Bootstrap
) -> Estimate:
    """A mean over classes: its percentile interval, widened by what resampling cannot see."""
    values = replicates[name]
    if bootstrap.is_weighted:
        return weighted(name, values, patients, bootstrap.method)
    if not np.isfinite(values[0]) or (patients >= FEW_PATIENTS and not unseen.any()):
        return resampled(name, values, patients, bootstrap.method)
    if not np.isfinite(unseen).all():
        return Estimate.without_interval(values[0], "a class's own figure has none")
    bounds = (0, 1) if name in _ERROR_RATES else (0, np.inf)
    low, high = np.clip(widened(values[0], percentile_limits(values[1:]), unseen), *bounds)
    return Estimate.of(values[0], low, high, f"{bootstrap.method}, {WIDENED}")


def widened(value: float, limits: tuple[float, float], unseen: np.ndarray) -> tuple[float, float]:
    down, up = np.hypot(np.subtract(limits, value), unseen)
    return float(value - down), float(value + up)


def _patients_behind(
    bootstrap: Bootstrap, truth: np.ndarray, called: np.ndarray, names: Replicates
) -> dict[str, int]:
    """How many patients each metric rests on: those it counts, or else the rarer class's."""
    counted = proportions(truth, called) | {"brier": np.ones_like(truth)}
    patients = {name: bootstrap.patients_among(cases) for name, cases in counted.items()}
    rarer = min(patients["sensitivity"], patients["specificity"])
    return {name: patients.get(name, rarer) for name in names}


def _is_sparse(bootstrap: Bootstrap, right: np.ndarray, counted: np.ndarray) -> bool:
    rarer_outcome = min(bootstrap.patients_among(counted & cases) for cases in (right, ~right))
    return rarer_outcome < FEW_ERRORS or bootstrap.patients_among(counted) < FEW_PATIENTS


def _auc(
    bootstrap: Bootstrap, truth: np.ndarray, scores: np.ndarray, from_resamples: Estimate
) -> Estimate:
    positives, negatives = bootstrap.patients_among(truth), bootstrap.patients_among(~truth)
    auc, rarer = from_resamples.value, min(positives, negatives)
    if auc is None or from_resamples.method == EXACT or rarer < 2:
        return from_resamples
    misranked_patients = rarer * min(auc, 1 - auc)
    if rarer < FEW_PATIENTS or misranked_patients < 1:
        method = "clustered Newcombe" if bootstrap.clustered else "Newcombe"
        return newcombe(auc, positives, negatives, method)
    if bootstrap.clustered or from_resamples.low is None:
        return from_resamples
    reach = Z * math.sqrt(delong_variance(truth, scores))
    return Estimate.of(auc, max(auc - reach, 0), min(auc + reach, 1), "DeLong")


def _from_rate_limits(
    unbounded: Estimate, formula: FromRates, estimates: Mapping[str, Estimate]
) -> Estimate:
    """Bound a function of sensitivity and specificity by its values at their limits."""
    rates = estimates["sensitivity"], estimates["specificity"]
    corners = np.array(list(product(*((rate.low, rate.high) for rate in rates))), dtype=float)
    if unbounded.value is None or np.isnan(corners).any():
        return unbounded
    with np.errstate(divide="ignore", invalid="ignore"):
        values = formula(*corners.T)
    method = "from the limits of sensitivity and specificity"
    return Estimate.of(unbounded.value, np.nanmin(values), np.nanmax(values), method)
