"""Small sites and models whose truth is known."""

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import expit


def picture(rng, side=64):
    """Structure at several scales and a little noise, varying from one patient to the next."""
    layers = sum(
        rng.uniform(0.7, 1.3) * scale * gaussian_filter(rng.standard_normal((side, side)), scale)
        for scale in (1, 2, 4)
    )
    noise = rng.uniform(0.004, 0.008) * rng.standard_normal((side, side))
    return (rng.uniform(0.45, 0.55) + 0.2 * layers + noise).clip(0, 1)


def scored_site(rng, cases, prevalence, *, gap=2.5, moved=0.0):
    """Labels, and a model's probabilities that are calibrated for a prevalence of one half."""
    labels = (rng.random(cases) < prevalence).astype(int)
    positive = expit(gap * (rng.standard_normal(cases) + gap * (labels - 0.5) + moved))
    return labels, np.column_stack([1 - positive, positive])
