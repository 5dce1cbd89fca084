"""Calibration and the decision threshold, both from source validation cases alone."""

import numpy as np

from medda.label_space import Decision, LabelSpace
from medda.runs.card import SourceSummary


def summarise_source(
    probabilities: np.ndarray,
    labels: np.ndarray,
    classes: tuple[str, ...],
    decision: Decision,
    units: int,
) -> SourceSummary:
    one_hot = np.eye(len(classes), dtype=int)
    prevalence = one_hot[labels].mean(axis=0)
    decided = LabelSpace(classes, decision.positive_class).decide(
        probabilities, decision, prevalence
    )
    return SourceSummary(
        prevalence=prevalence.tolist(),
        mean_probabilities=probabilities.mean(axis=0).tolist(),
        confusion=(one_hot[labels].T @ one_hot[decided]).tolist(),
        validation_units=units,
        confidence_quantiles=np.percentile(probabilities.max(axis=1), np.arange(101)).tolist(),
    )
