"""Prevalence and accuracy at the target, from a model card and the model's outputs there.

Each interval resamples the target's patients and redraws the source's aggregates as uncertainly
as their number of patients allows. It covers chance, and never a broken assumption.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from medda.drift.accuracy import atc, atc_threshold_from_quantiles
from medda.drift.label_shift import bbse, em, is_invertible, reweight
from medda.metrics.estimate import Estimate, exact_margin
from medda.metrics.resampling import percentile_limits
from medda.runs.card import SourceSummary

RESAMPLES = 400
EM_UPDATES = 500
METHOD = "patient bootstrap of the target, with the source's aggregates redrawn"


class TargetOutputs(NamedTuple):
    probabilities: np.ndarray
    """Cases × classes, calibrated at the source's prevalence."""
    decisions: np.ndarray
    patients: ArrayLike


@dataclass(frozen=True)
class Estimates:
    bbse: tuple[Estimate, ...]
    """The share of each class, as is `em`."""
    em: tuple[Estimate, ...]
    atc: Estimate


def estimate(source: SourceSummary, target: TargetOutputs, seed: int = 0) -> Estimates:
    return Estimates(
        bbse_prevalence(source, target, seed),
        em_prevalence(source, target, seed),
        atc_accuracy(source, target, seed),
    )


def bbse_prevalence(
    source: SourceSummary, target: TargetOutputs, seed: int = 0
) -> tuple[Estimate, ...]:
    confusion = np.array(source.confusion)
    if not is_invertible(confusion):
        reason = "the source validation cases do not tell all the classes apart"
        return (Estimate.missing(reason),) * len(confusion)

    def prevalence(counts: np.ndarray, decisions: np.ndarray) -> np.ndarray:
        return reweight(counts.sum(axis=1), bbse(counts, decisions))

    def redrawn(cases: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        # One imaginary patient a class, so that an error never seen is not taken as impossible.
        counts = rng.gamma(confusion * _units_per_case(source) + 1 / len(confusion))
        if is_invertible(counts):
            return prevalence(counts, target.decisions[cases])
        return np.eye(len(counts))[rng.integers(len(counts))]  # Then any answer is as good.

    return _with_intervals(prevalence(confusion, target.decisions), redrawn, target, seed)


def em_prevalence(
    source: SourceSummary, target: TargetOutputs, seed: int = 0
) -> tuple[Estimate, ...]:
    mean = np.maximum(source.mean_probabilities, 1e-12)
    probabilities = np.maximum(target.probabilities, 1e-12, dtype=np.float64)

    def prevalence(calibrated: np.ndarray) -> np.ndarray:
        return reweight(mean, em(mean, calibrated, max_updates=EM_UPDATES))

    value = prevalence(probabilities)
    bias_error = _calibration_error(reweight(probabilities, value / mean), value, source)

    def redrawn(cases: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        odds = np.exp(bias_error @ rng.standard_normal(len(mean)))
        return prevalence(reweight(probabilities[cases], odds))

    return _with_intervals(value, redrawn, target, seed)


def atc_accuracy(source: SourceSummary, target: TargetOutputs, seed: int = 0) -> Estimate:
    quantiles = np.array(source.confidence_quantiles)
    confidences = target.probabilities.max(axis=1)
    total = int(np.sum(source.confusion))
    errors = total - int(np.trace(source.confusion))

    def redrawn(cases: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        rate = rng.beta(*(np.array([errors, total - errors]) * _units_per_case(source) + 0.5))
        threshold = atc_threshold_from_quantiles(quantiles, round(rate * total), total)
        return np.array([atc(threshold, confidences[cases])])

    value = atc(atc_threshold_from_quantiles(quantiles, errors, total), confidences)
    return _with_intervals(np.array([value]), redrawn, target, seed)[0]


def _units_per_case(source: SourceSummary) -> float:
    """Counts are scaled by this, as if all of a patient's cases said the same."""
    return min(1.0, source.validation_units / int(np.sum(source.confusion)))


def _calibration_error(
    posteriors: np.ndarray, prevalence: np.ndarray, source: SourceSummary
) -> np.ndarray:
    """A square root of the covariance of the calibration's biases, from Fisher's information.

    The validation cases are not at hand, so the target's stand in, weighted to the source's
    prevalence.
    """
    ratios = np.array(source.mean_probabilities) / np.maximum(prevalence, 1e-3)
    weights = posteriors @ ratios
    at_source = reweight(posteriors, ratios)
    weighted = at_source * (weights / weights.sum())[:, None]
    per_patient = np.diag(weighted.sum(axis=0)) - weighted.T @ at_source
    information = source.validation_units * per_patient + np.eye(len(ratios))
    return np.linalg.cholesky(np.linalg.inv(information))


def _with_intervals(
    values: np.ndarray,
    redrawn: Callable[[np.ndarray, np.random.Generator], np.ndarray],
    target: TargetOutputs,
    seed: int,
) -> tuple[Estimate, ...]:
    rng = np.random.default_rng(seed)
    draws = np.array([redrawn(cases, rng) for cases in _resampled_cases(target.patients, rng)])
    limits = (percentile_limits(column) for column in draws.T)
    # Resampling sees no variation at 0 or 1, yet this many patients cannot rule out a small share.
    margin = exact_margin(len(np.unique(target.patients)))
    return tuple(
        Estimate.of(value, min(low, value, 1 - margin), max(high, value, margin), METHOD)
        for value, (low, high) in zip(values, limits, strict=True)
    )


def _resampled_cases(patients: ArrayLike, rng: np.random.Generator) -> Iterator[np.ndarray]:
    patient_of, names = pd.factorize(np.asarray(patients))
    for _ in range(RESAMPLES):
        times_drawn = np.bincount(rng.integers(len(names), size=len(names)), minlength=len(names))
        yield np.repeat(np.arange(len(patient_of)), times_drawn[patient_of])
