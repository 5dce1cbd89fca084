"""Small sites and models whose truth is known."""

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import expit

from medda.drift.estimates import TargetOutputs
from medda.drift.label_shift import confusion_counts
from medda.runs.card import ModelCard, SourceSummary


def picture(rng, side=64):
    """Structure at several scales and a little noise, varying from one patient to the next."""
    layers = sum(
        rng.uniform(0.7, 1.3) * scale * gaussian_filter(rng.standard_normal((side, side)), scale)
        for scale in (1, 2, 4)
    )
    noise = rng.uniform(0.004, 0.008) * rng.standard_normal((side, side))
    return (rng.uniform(0.45, 0.55) + 0.2 * layers + noise).clip(0, 1)


def scored_site(rng, cases, prevalence, *, gap=2.5, moved=0.0):
    """Labels, and a model's outputs that are calibrated for a prevalence of one half."""
    labels = (rng.random(cases) < prevalence).astype(int)
    positive = expit(gap * (rng.standard_normal(cases) + gap * (labels - 0.5) + moved))
    probabilities = np.column_stack([1 - positive, positive])
    return labels, TargetOutputs(probabilities, probabilities.argmax(axis=1), np.arange(cases))


def summary_of(labels, outputs):
    classes = outputs.probabilities.shape[1]
    return SourceSummary(
        prevalence=np.bincount(labels, minlength=classes) / len(labels),
        mean_probabilities=outputs.probabilities.mean(axis=0),
        confusion=confusion_counts(labels, outputs.decisions, classes).tolist(),
        validation_units=len(labels),
        confidence_quantiles=np.percentile(outputs.probabilities.max(axis=1), range(101)),
    )


def card_of(source, sites=("target", "source")):
    return ModelCard(
        classes=("normal", "ill"),
        method="source_only",
        synthetic=True,
        preprocessing={"image_size": 32},
        architecture={"backbone": "none", "freeze": "all", "head": "plain", "width": 8},
        sites=sites,
        calibration={"temperature": 1, "bias": (0, 0)},
        decision={"rule": "youden", "positive_class": "ill", "threshold": 0.5},
        source=source,
    )
