"""How often the 95% intervals cover the truth when each patient has four correlated images.

python benchmarks/coverage.py
"""

import time
from collections import Counter
from statistics import NormalDist

import numpy as np

from medda.metrics.summary import summarise

SIMULATIONS, PATIENTS, IMAGES_EACH = 1000, 100, 4
PREVALENCE = 0.5
CORRELATION = 0.8  # Between the scores of one patient's images.
TRUE_AUC = 0.8

NORMAL = NormalDist()
SEPARATION = 2**0.5 * NORMAL.inv_cdf(TRUE_AUC)
TRUTH = {"auc": TRUE_AUC} | dict.fromkeys(
    ("sensitivity", "specificity", "accuracy", "balanced_accuracy"), NORMAL.cdf(SEPARATION / 2)
)


def simulate(seed: int) -> Counter[tuple[str, str]]:
    """Which intervals cover the truth, by the unit that they take as independent."""
    rng = np.random.default_rng(seed)
    patients = np.repeat(np.arange(PATIENTS), IMAGES_EACH)
    labels = (rng.random(PATIENTS) < PREVALENCE)[patients]
    shared, own = rng.normal(size=PATIENTS)[patients], rng.normal(size=len(patients))
    score = SEPARATION * labels + CORRELATION**0.5 * shared + (1 - CORRELATION) ** 0.5 * own
    scores, called = np.column_stack([-score, score]), score >= SEPARATION / 2
    return Counter(
        (unit, metric)
        for unit, names in {"patient": patients, "image": np.arange(len(patients))}.items()
        for metric, found in summarise(labels, scores, called, names, 1, seed=seed).items()
        if found.low <= TRUTH[metric] <= found.high
    )


def main() -> None:
    started = time.perf_counter()
    covered = sum(map(simulate, range(SIMULATIONS)), Counter())
    print(f"{'Coverage':20}{'by patient':>12}{'by image':>12}")
    for metric in TRUTH:
        shares = (f"{covered[unit, metric] / SIMULATIONS:12.1%}" for unit in ("patient", "image"))
        print(f"{metric:20}{''.join(shares)}")
    print(f"{time.process_time():.0f} s of CPU, {time.perf_counter() - started:.0f} s on the clock")


if __name__ == "__main__":
    main()
