"""How precise a worklist will be, foreseen by taking the scores for the true probabilities."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from medda.metrics.calibration import finite_logits
from medda.metrics.goals import one_sided_bounds
from medda.metrics.resampling import Bootstrap
from medda.metrics.summary import HEADLINE, Extras, Scored, assess

READINGS = 25
RESAMPLES = 400
RANKED_SLOPE = 2.0
"""The log odds per standard deviation of scores that only rank: an AUC of about 0.87."""


class Forecast(NamedTuple):
    """Medians over simulated readings of the worklist."""

    value: float
    width: float
    """Of the 95% interval, from end to end."""
    trials: float
    """As in `Bounds`."""


def assumed_probabilities(scored: Scored, prevalence: float | None) -> np.ndarray:
    """Cases × classes. Of two classes, they are shifted to have the prevalence as their mean."""
    scores, positive = scored.scores, scored.positive
    if positive is None:
        weights = (
            scores + 1e-12 if scored.are_probabilities else scipy.special.softmax(scores, axis=1)
        )
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))
    if scored.are_probabilities:
        logits = finite_logits(scores[:, positive])
    else:
        logits = RANKED_SLOPE * scipy.special.ndtri(
            pd.Series(scores[:, positive]).rank().to_numpy() / (len(scores) + 1)
        )
        prevalence = prevalence or float(
            np.clip(np.mean(scored.predictions == positive), 0.01, 0.99)
        )
    if prevalence:
        logits += scipy.optimize.brentq(
            lambda shift: scipy.special.expit(logits + shift).mean() - prevalence, -100, 100
        )
    return np.asarray(
        scipy.special.expit(np.outer(logits, np.where(np.arange(2) == positive, 1, -1)))
    )


def forecast(
    scored: Scored, probabilities: np.ndarray, bootstrap: Bootstrap, metrics: Iterable[str]
) -> dict[str, Forecast | None]:
    """For the worklist's cases. None where most readings could not estimate the metric."""
    rng = np.random.default_rng(bootstrap.seed)
    found: dict[str, list[Forecast]] = {metric: [] for metric in metrics}
    extras = None if found.keys() <= set(HEADLINE) else Extras()
    for _ in range(READINGS):
        luck = rng.random(bootstrap.patients)[bootstrap.patient_of, None]  # One for each patient.
        labels = (luck > probabilities.cumsum(axis=1)[:, :-1]).sum(axis=1)
        model = assess(replace(scored, labels=labels), bootstrap, extras)
        for metric, readings in found.items():
            one = model.metrics[metric]
            if one.value is not None and one.low is not None and one.high is not None:
                trials = one_sided_bounds(metric, model, bootstrap).trials
                readings.append(Forecast(one.value, one.high - one.low, trials))
    return {
        metric: Forecast(*np.median(readings, axis=0)) if 2 * len(readings) > READINGS else None
        for metric, readings in found.items()
    }
