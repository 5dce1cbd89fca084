"""Means over findings. Each has its own labelled cases; all share one resampling of patients."""

from collections.abc import Sequence

import numpy as np

from medda.metrics.resampling import Bootstrap, Replicates, Statistic
from medda.metrics.summary import HEADLINE, Scored, class_statistic, macro_mean


def mean_over_findings(
    findings: Sequence[tuple[Scored, np.ndarray]], resamples: int
) -> tuple[Replicates, Bootstrap]:
    """The headline metrics, from each finding's cases and their patients' numbers.

    The resamples depend on the patients alone, so those of two models are paired.
    """
    everyone = np.unique(np.concatenate([patients for _, patients in findings]))
    bootstrap = Bootstrap(np.concatenate([patients for _, patients in findings]), resamples)

    def among_everyone(scored: Scored, patients: np.ndarray) -> Statistic:
        assert scored.positive is not None
        own = class_statistic(scored, scored.positive, Bootstrap(patients), None)
        places = np.searchsorted(everyone, np.unique(patients))
        return lambda weights: own(weights[places])

    each = bootstrap.replicate(*(among_everyone(*one) for one in findings))
    return {name: macro_mean([one[name] for one in each]) for name in HEADLINE}, bootstrap
