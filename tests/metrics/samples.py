"""Small scored samples."""

import numpy as np
from scipy.special import expit

from medda.metrics.summary import Scored


def binary(truth, scores, threshold=0.5):
    scores = np.asarray(scores, dtype=float)
    called = (scores >= threshold).astype(int)
    return Scored(np.asarray(truth, dtype=int), np.column_stack([1 - scores, scores]), called, 1)


def drawn(cases=200, separation=1.5, seed=0):
    """Alternating labels, and probabilities rounded so that some tie."""
    truth = np.arange(cases) % 2
    noise = np.random.default_rng(seed).normal(size=cases)
    return binary(truth, expit(separation * (truth - 0.5) + noise).round(2).clip(0.01, 0.99))
