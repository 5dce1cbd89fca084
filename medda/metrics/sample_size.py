"""How many labels a question needs."""

import math
from statistics import NormalDist

import numpy as np
import scipy

from medda.metrics.estimate import ALPHA, Z

POWER = 0.8
MOST_EXACT_TRIALS = 2000


def cases_for_rate(rate: float, half_width: float, share: float) -> int:
    """Random cases for a 95% interval of this half-width around a sensitivity or a specificity.

    `share` is that of the class which the rate counts (Buderer, Acad Emerg Med 1996).
    """
    return math.ceil(Z**2 * rate * (1 - rate) / (half_width**2 * share))


def cases_for_auc(auc: float, width: float, prevalence: float) -> int:
    """Random cases for a 95% interval of this whole width (Riley et al., Stat Med 2021)."""
    # The root of n² = scale × (1 + (n/2 − 1) × shape).
    shape = (1 - auc) / (2 - auc) + auc / (1 + auc)
    scale = auc * (1 - auc) / (prevalence * (1 - prevalence)) / (width / (2 * Z)) ** 2
    middle = scale * shape / 4
    return math.ceil(middle + math.sqrt(middle**2 + scale * (1 - shape)))


def trials_to_show(rate: float, floor: float) -> int:
    """The fewest trials for an exact one-sided test to put `rate` above `floor`, with `POWER`."""
    spreads = (math.sqrt(share * (1 - share)) for share in (floor, rate))
    reach = sum(
        NormalDist().inv_cdf(p) * s for p, s in zip((1 - ALPHA, POWER), spreads, strict=True)
    )
    roughly = math.ceil((reach / (rate - floor)) ** 2)
    if roughly > MOST_EXACT_TRIALS:
        return roughly
    trials = np.arange(1, 2 * roughly + 2 * trials_without_error(floor))
    errors = allowed_errors(trials, floor)
    power = np.where(errors < 0, 0, scipy.special.bdtr(np.maximum(errors, 0), trials, 1 - rate))
    return int(trials[np.argmax(power >= POWER)])


def trials_without_error(floor: float) -> int:
    """The fewest trials that can show a rate of at least `floor`, if all of them succeed."""
    return math.ceil(math.log(ALPHA) / math.log(floor))


def allowed_errors(trials: np.ndarray, floor: float) -> np.ndarray:
    """The most failures that still show a rate above `floor`; -1 where even none would not."""
    nearest = np.rint(np.nan_to_num(scipy.special.bdtrik(ALPHA, trials, 1 - floor)))
    return (nearest - (scipy.special.bdtr(nearest, trials, 1 - floor) > ALPHA)).astype(int)
