"""Every metric of one model on labelled cases, for two classes or many."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from medda.metrics import decisions, intervals
from medda.metrics.calibration import calibration
from medda.metrics.estimate import Estimate, wilson
from medda.metrics.ranking import FixedPoints, ranking
from medda.metrics.resampling import Bootstrap, Replicates, Statistic

HEADLINE = ("auc", "sensitivity", "specificity", "accuracy", "balanced_accuracy")
RANKING = ("auc", "average_precision", "sensitivity_at_specificity", "specificity_at_sensitivity")
CALIBRATION = ("brier", "calibration_slope", "calibration_intercept")


@dataclass(frozen=True)
class Scored:
    """One model's output on labelled cases. Classes are indices."""

    labels: np.ndarray
    scores: np.ndarray
    """Cases × classes; higher is likelier. Outside 0 to 1 they are only ranked."""
    predictions: np.ndarray
    positive: int | None
    """The positive class of two. With None, metrics are means over the classes present."""

    @property
    def are_probabilities(self) -> bool:
        return bool(((self.scores >= 0) & (self.scores <= 1)).all())

    @property
    def judged_classes(self) -> list[int]:
        return np.unique(self.labels).tolist() if self.positive is None else [self.positive]

    def against_rest(self, index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Which cases are of this class, which were called so, and its scores."""
        return self.labels == index, self.predictions == index, self.scores[:, index]

    def select(self, cases: np.ndarray) -> "Scored":
        return Scored(
            self.labels[cases], self.scores[cases], self.predictions[cases], self.positive
        )


@dataclass(frozen=True)
class Extras:
    """Ask for the metrics beyond the headline five."""

    prevalence: float | None = None
    fixed: FixedPoints = field(default_factory=FixedPoints)


@dataclass(frozen=True)
class Assessment:
    """A model's estimates, and the resampled values that pair it with another model."""

    scored: Scored
    metrics: dict[str, Estimate]
    per_class: dict[int, dict[str, Estimate]]
    replicates: Replicates
    patients: dict[str, int]
    """How many patients each metric rests on."""


def summarise(
    labels: ArrayLike,
    probabilities: ArrayLike,
    predictions: ArrayLike,
    patients: ArrayLike,
    positive: int | None,
    *,
    resamples: int = 2000,
    seed: int = 0,
    extras: Extras | None = None,
) -> dict[str, Estimate]:
    """The `HEADLINE` metrics with 95% intervals, and with `extras` all the others."""
    scores = np.asarray(probabilities, dtype=float)
    scored = Scored(np.asarray(labels, int), scores, np.asarray(predictions, int), positive)
    if not len(scored.labels):
        return dict.fromkeys(HEADLINE, Estimate.missing("no case has a label"))
    return assess(scored, Bootstrap(patients, resamples, seed), extras).metrics


def assess(scored: Scored, bootstrap: Bootstrap, extras: Extras | None = None) -> Assessment:
    """Score at least one labelled case."""
    classes = scored.judged_classes
    overall = decisions.all_classes(
        bootstrap, scored.labels, scored.predictions, scored.scores.shape[1]
    )
    pooled, *each = bootstrap.replicate(
        overall, *(_class_statistic(scored, index, bootstrap, extras) for index in classes)
    )
    formulas = decisions.rate_formulas(extras.prevalence if extras else None)
    per_class, patients = {}, []
    for index, replicates in zip(classes, each, strict=True):
        truth, called, scores = scored.against_rest(index)
        patients.append(intervals.patients_behind(bootstrap, truth, called, replicates))
        per_class[index] = intervals.one_versus_rest_estimates(
            bootstrap, truth, called, scores, replicates, formulas
        )
    if scored.positive is None:
        assessment = _over_classes(scored, bootstrap, pooled, each, patients, per_class)
    else:
        assessment = Assessment(scored, per_class[scored.positive], {}, each[0], patients[0])
    if extras and not scored.are_probabilities:
        unknown = dict.fromkeys(CALIBRATION, Estimate.missing("the scores are not probabilities"))
        for estimates in (assessment.metrics, *assessment.per_class.values()):
            estimates.update(unknown)
    return assessment


def _class_statistic(
    scored: Scored, index: int, bootstrap: Bootstrap, extras: Extras | None
) -> Statistic:
    truth, called, scores = scored.against_rest(index)
    fixed, prevalence = (extras.fixed, extras.prevalence) if extras else (None, None)
    parts = [
        ranking(bootstrap, truth, scores, fixed) if truth.any() else _unranked,
        decisions.one_versus_rest(bootstrap, truth, called, prevalence),
    ]
    if extras and scored.are_probabilities:
        parts.append(calibration(bootstrap, truth, scores))

    def statistic(weights: np.ndarray) -> Replicates:
        values = {name: value for part in parts for name, value in part(weights).items()}
        return {name: values[name] for name in HEADLINE} | (values if extras else {})

    return statistic


def _unranked(weights: np.ndarray) -> Replicates:
    return dict.fromkeys(RANKING, np.full(weights.shape[1], np.nan))


def _over_classes(
    scored: Scored,
    bootstrap: Bootstrap,
    pooled: Replicates,
    each: list[Replicates],
    patients_by_class: list[dict[str, int]],
    per_class: dict[int, dict[str, Estimate]],
) -> Assessment:
    replicates = {name: _macro_mean([values[name] for values in each]) for name in each[0]}
    replicates |= {name: _recentred(replicates[name]) for name in RANKING[1:] if name in replicates}
    replicates["balanced_accuracy"] = replicates["sensitivity"]
    replicates |= {name: pooled[name] for name in pooled if name in replicates}
    # A mean over classes is known at least as well as if each were as small as the rarest.
    patients = {
        name: min(min(part[name] for part in patients_by_class) * len(each), bootstrap.patients)
        for name in replicates
    }
    patients |= {"accuracy": bootstrap.patients, "balanced_accuracy": patients["sensitivity"]}
    metrics = {
        name: intervals.resampled(name, values, patients[name], bootstrap.method)
        if name in pooled or np.isfinite(values[0])
        else Estimate.missing("it is undefined for a class")
        for name, values in replicates.items()
    }
    if not bootstrap.clustered:
        metrics["accuracy"] = wilson(
            (scored.labels == scored.predictions).sum(), bootstrap.patients
        )
    return Assessment(scored, metrics, per_class, replicates, patients)


def _macro_mean(by_class: Collection[np.ndarray]) -> np.ndarray:
    """A class that a resample lacks keeps its observed value, so the mean keeps its meaning."""
    return np.mean([np.where(np.isnan(values), values[0], values) for values in by_class], axis=0)


def _recentred(values: np.ndarray) -> np.ndarray:
    """Repeated cases flatter these metrics in a small class, and a mean of many keeps that bias."""
    return np.r_[values[0], np.clip(values[1:] + values[0] - np.median(values[1:]), 0, 1)]
