"""Which interval each one-versus-rest metric gets."""

import math
from collections.abc import Mapping
from itertools import product

import numpy as np

from medda.metrics.decisions import FromRates
from medda.metrics.delong import auc_variance
from medda.metrics.estimate import Estimate, Z, exact_margin, wilson
from medda.metrics.resampling import Bootstrap, Replicates, percentile_limits

EXACT = "exact bound"
NO_VARIATION = 1e-12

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


def proportions(truth: np.ndarray, called: np.ndarray) -> dict[str, np.ndarray]:
    """The metrics that are a share of right decisions, and which cases each counts."""
    return {
        "sensitivity": truth,
        "specificity": ~truth,
        "accuracy": np.ones_like(truth),
        "ppv": called,
        "npv": ~called,
    }


def patients_behind(
    bootstrap: Bootstrap, truth: np.ndarray, called: np.ndarray, names: Replicates
) -> dict[str, int]:
    """How many patients each metric rests on: those it counts, or else the rarer class's."""
    counted = proportions(truth, called) | {"brier": np.ones_like(truth)}
    patients = {name: bootstrap.patients_among(cases) for name, cases in counted.items()}
    rarer = min(patients["sensitivity"], patients["specificity"])
    return {name: patients.get(name, rarer) for name in names}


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
    if patients < 2:
        return Estimate.without_interval(value, "a class has a single patient")
    if not varies:
        return Estimate.without_interval(value, "the resamples do not vary")
    return Estimate.of(value, low, high, method)


def one_versus_rest_estimates(
    bootstrap: Bootstrap,
    truth: np.ndarray,
    called: np.ndarray,
    scores: np.ndarray,
    replicates: Replicates,
    formulas: Mapping[str, FromRates],
) -> dict[str, Estimate]:
    patients = patients_behind(bootstrap, truth, called, replicates)
    estimates = {
        name: resampled(name, values, patients[name], bootstrap.method)
        for name, values in replicates.items()
    }
    if not bootstrap.clustered:
        for name, counted in proportions(truth, called).items():
            if name in estimates and counted.any():
                estimates[name] = wilson((truth == called)[counted].sum(), counted.sum())
        if estimates["auc"].method == bootstrap.method:
            auc, reach = replicates["auc"][0], Z * math.sqrt(auc_variance(truth, scores))
            estimates["auc"] = Estimate.of(auc, max(auc - reach, 0), min(auc + reach, 1), "DeLong")
    for name, formula in formulas.items():
        if name in estimates and estimates[name].method != bootstrap.method:
            estimates[name] = _from_rate_limits(estimates[name], formula, estimates)
    return estimates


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
