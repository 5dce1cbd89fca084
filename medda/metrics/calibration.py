"""Whether probabilities mean what they say, and the fit that makes them do so."""

from typing import NamedTuple

import numpy as np
import scipy

from medda.metrics.estimate import exact_margin
from medda.metrics.resampling import Bootstrap, Replicates, Statistic, percentile_limits

CLOSEST_TO_CERTAIN = 1e-12
MOST_NEWTON_STEPS = 100
SCALE_BOUNDS = (1e-3, 1e3)  # Of 1 / temperature; positive, so that the ranking is never reversed.


def calibration(bootstrap: Bootstrap, truth: np.ndarray, probabilities: np.ndarray) -> Statistic:
    """The Brier score, the slope of outcome on logit, and the intercept with the slope held at 1.

    A resample's slope and intercept are one Newton step from the observed ones.
    """
    logits = finite_logits(probabilities)
    ones, unfitted = np.ones_like(logits), (np.nan, np.zeros_like(logits))
    slope, slope_influence = intercept, intercept_influence = unfitted
    counts = bootstrap.case_weights
    positives, negatives = logits[truth & (counts > 0)], logits[~truth & (counts > 0)]
    if len(positives) and len(negatives):
        intercept, intercept_influence = _logistic(truth, ones[:, None], logits, counts)
        if _overlap(positives, negatives):
            design = np.column_stack([ones, logits - logits.mean()])
            slope, slope_influence = _logistic(truth, design, 0 * ones, counts)
    per_case = [ones, (probabilities - truth) ** 2, slope_influence, intercept_influence]
    per_patient = bootstrap.totals(np.stack(per_case))

    def statistic(weights: np.ndarray) -> Replicates:
        cases, squared_error, slope_change, intercept_change = per_patient @ weights
        return {
            "brier": squared_error / cases,
            "calibration_slope": slope + slope_change,
            "calibration_intercept": intercept + intercept_change,
        }

    return statistic


def _overlap(first: np.ndarray, second: np.ndarray) -> bool:
    """Without overlap the likelihood has no maximum."""
    return bool(first.min() < second.max() and second.min() < first.max())


def _logistic(
    truth: np.ndarray, design: np.ndarray, offset: np.ndarray, counts: np.ndarray
) -> tuple[float, np.ndarray]:
    """The last coefficient of a logistic regression, and each case's influence on it."""

    def deviance(coefficients: np.ndarray) -> float:
        linear = design @ coefficients + offset
        return float(np.logaddexp(0, np.where(truth, -linear, linear)) @ counts)

    fitted = np.zeros(design.shape[1])
    for _ in range(MOST_NEWTON_STEPS):
        expected = scipy.special.expit(design @ fitted + offset)
        covariance = np.linalg.pinv((design.T * (counts * expected * (1 - expected))) @ design)
        influence = (design * (truth - expected)[:, None]) @ covariance
        step = counts @ influence
        if np.abs(step).max() < 1e-7:
            return float(fitted[-1]), influence[:, -1]
        before = deviance(fitted) * (1 + 1e-12)
        while deviance(fitted + step) > before:  # Overconfident scores make Newton overshoot.
            step /= 2
        fitted += step
    return np.nan, np.zeros(len(truth))


class CalibrationCurve(NamedTuple):
    predicted: np.ndarray
    observed: np.ndarray
    low: np.ndarray
    high: np.ndarray


def calibration_curve(
    bootstrap: Bootstrap, truth: np.ndarray, probabilities: np.ndarray
) -> CalibrationCurve:
    """Observed against mean predicted probability, in up to ten bins of equal count."""
    wanted = int(np.clip(len(truth) // 20, 2, 10))
    edges = np.quantile(probabilities, np.linspace(0, 1, wanted + 1)[1:-1])
    used, bin_of = np.unique(np.searchsorted(edges, probabilities), return_inverse=True)
    padded, labels, _, drawn = bootstrap.with_unseen(
        truth, np.zeros_like(truth), np.ones_like(truth)
    )
    cases, events = (drawn.tally(bin_of[padded], len(used), some) for some in (None, labels))
    (replicates,) = drawn.replicate(lambda weights: {"share": events @ weights / (cases @ weights)})
    observed = replicates["share"][:, 0]
    low, high = np.transpose([percentile_limits(shares[1:]) for shares in replicates["share"]])
    margin = np.array(
        [exact_margin(bootstrap.patients_among(bin_of == i)) for i in range(len(used))]
    )
    counts = bootstrap.case_weights
    return CalibrationCurve(
        predicted=np.bincount(bin_of, probabilities * counts) / np.bincount(bin_of, counts),
        observed=observed,
        low=np.where(observed == 1, 1 - margin, np.minimum(low, observed)),
        high=np.where(observed == 0, margin, np.maximum(high, observed)),
    )


def fit_temperature_and_biases(
    logits: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None
) -> tuple[float, tuple[float, ...]]:
    """By likelihood, with Platt's softened labels.

    Without softening, a validation set that is classified perfectly would give certainties.
    """
    count = logits.shape[1]
    doubt = 1 / (np.bincount(labels, minlength=count)[labels, None] + 2)
    targets = np.where(np.eye(count, dtype=bool)[labels], 1 - doubt, doubt / (count - 1))
    relative = 1.0 if weights is None else weights[:, None] / weights.mean()

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        log_probabilities = scipy.special.log_softmax(
            parameters[0] * logits + parameters[1:], axis=1
        )
        residuals = relative * (np.exp(log_probabilities) - targets) / len(labels)
        gradient = np.append((residuals * logits).sum(), residuals.sum(axis=0))
        return -(relative * targets * log_probabilities).sum() / len(labels), gradient

    start, bounds = np.append(1.0, np.zeros(count)), [SCALE_BOUNDS] + [(None, None)] * count
    scale, *bias = scipy.optimize.minimize(
        loss_and_gradient, start, jac=True, bounds=bounds, tol=1e-10
    ).x
    return 1 / scale, tuple(bias)


def finite_logits(probabilities: np.ndarray) -> np.ndarray:
    return scipy.special.logit(np.clip(probabilities, CLOSEST_TO_CERTAIN, 1 - CLOSEST_TO_CERTAIN))
