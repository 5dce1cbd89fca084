"""Watching the mean of values between 0 and 1 for ever, with a bounded chance of a false alarm.

For every place where a change could have begun, a gambler starts to bet that the mean has passed
its limit. While it has not, their joint wealth is a supermartingale, so by Ville's inequality it
ever reaches 1/α with a chance of at most α. These are the e-detectors of Shin, Ramdas and Rinaldo.
"""

from typing import NamedTuple

import numpy as np
import scipy

STAKES = (0.03, 0.1, 0.3, 0.8)
"""Shares of the wealth. Small ones find slight changes, and large ones find gross changes soon."""
PATIENCE = 2000
"""Half the wealth is staked on a change within so many values, and the rest on all later ones."""


class Change(NamedTuple):
    found: int
    """The position of the value that raised the alarm."""
    began: int
    """The likeliest position of the first changed value."""


def first_rise(values: np.ndarray, limit: float, alpha: float) -> Change | None:
    """Where the mean is first shown to be above `limit`. For a fall, pass 1 − both."""
    if not (len(values) and 0 < limit < 1):
        return None
    place = PATIENCE + np.arange(len(values), dtype=float)
    log_share = np.log(PATIENCE / (place * (place + 1)) / len(STAKES))
    total = np.full(len(values), -np.inf)
    bets = [_log_wealth(values, limit, stake) for stake in STAKES]
    for before, after in bets:
        total = np.logaddexp(total, after + np.logaddexp.accumulate(log_share - before))
    if not (is_over := total >= -np.log(alpha)).any():
        return None
    found = int(is_over.argmax())
    gains = np.max([after[found] - before[: found + 1] for before, after in bets], axis=0)
    return Change(found, int(gains.argmax()))


def upper_limit(mean: float, size: float, alpha: float) -> float:
    """The mean behind a finite reference exceeds it with a chance of `alpha` (Clopper-Pearson)."""
    return (
        1.0
        if mean >= 1
        else float(scipy.special.betaincinv(size * mean + 1, size * (1 - mean), 1 - alpha))
    )


def effective_size(values: np.ndarray, patients: np.ndarray) -> float:
    """How many independent yes-or-no values would give the mean as precisely (Korn-Graubard)."""
    codes = np.unique(patients, return_inverse=True)[1]
    mean, count = values.mean(), codes.max() + 1
    variance = (np.bincount(codes, values - mean) ** 2).sum() / len(values) ** 2
    if count < 2 or variance < 1e-18:
        return float(count)
    # Evenly spread ranks are worth three such values each. More would rest on a lucky variance.
    return float(min(mean * (1 - mean) / variance * (count - 1) / count, 4 * count))


def _log_wealth(values: np.ndarray, limit: float, stake: float) -> tuple[np.ndarray, np.ndarray]:
    """Before and after each value."""
    gains = np.log1p(stake * (values / limit - 1))
    after = np.cumsum(gains)
    return after - gains, after
