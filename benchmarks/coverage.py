"""How often the 95% intervals cover the truth, with correlated images and with few patients.

python benchmarks/coverage.py
"""

import time
from collections import Counter
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from medda.metrics.summary import HEADLINE, summarise

SIMULATIONS = 1000
CORRELATION = 0.8  # Between the scores of one patient's images.
NORMAL = NormalDist()


class Study(NamedTuple):
    ill: int
    well: int
    images_each: int
    auc: float
    patients_known: bool = True


STUDIES = (
    Study(50, 50, 4, 0.8),
    Study(50, 50, 4, 0.8, patients_known=False),
    Study(50, 50, 4, 0.99),
    Study(3, 100, 1, 0.9),
    Study(8, 100, 4, 0.9),
    Study(15, 100, 1, 0.9),
)


def simulate(study: Study, seed: int) -> list[str]:
    """The metrics whose interval covers the truth."""
    rng, separation = np.random.default_rng(seed), 2**0.5 * NORMAL.inv_cdf(study.auc)
    truth = dict.fromkeys(HEADLINE, NORMAL.cdf(separation / 2)) | {"auc": study.auc}
    patients = np.arange(study.ill + study.well).repeat(study.images_each)
    labels = patients < study.ill
    shared, own = rng.normal(size=patients[-1] + 1)[patients], rng.normal(size=len(patients))
    score = separation * labels + CORRELATION**0.5 * shared + (1 - CORRELATION) ** 0.5 * own
    scores, called = np.column_stack([-score, score]), score >= separation / 2
    units = patients if study.patients_known else np.arange(len(patients))
    estimates = summarise(labels, scores, called, units, 1, seed=seed)
    return [name for name, found in estimates.items() if found.low <= truth[name] <= found.high]


def main() -> None:
    started = time.perf_counter()
    for study in STUDIES:
        covered = Counter(name for seed in range(SIMULATIONS) for name in simulate(study, seed))
        print(study, *(f"{name} {covered[name] / SIMULATIONS:.1%}" for name in HEADLINE), sep=", ")
    print(f"{time.process_time():.0f} s of CPU, {time.perf_counter() - started:.0f} s on the clock")


if __name__ == "__main__":
    main()
