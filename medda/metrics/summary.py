"""Every metric of one model on labelled cases, for two classes or many."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from medda.metrics import decisions, intervals
from medda.metrics.calibration import calibration
from medda.metrics.estimate import Estimate
from medda.metrics.intervals import OneClass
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

    @property
    def rates(self) -> tuple[str, ...]:
        """What adds most to the balanced accuracy, which among many is the mean sensitivity."""
        return ("accuracy",) if self.positive is None else ("sensitivity", "specificity")

    def against_rest(self, index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Which cases are of this class, which were called so, and its scores."""
        return self.labels == index, self.predictions == index, self.scores[:, index]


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
    replicates: Replicates
    patients: dict[str, int]
    """How many patients each metric rests on."""
    classes: dict[int, OneClass]
    """The judged classes, each against the rest."""

    @property
    def per_class(self) -> dict[int, dict[str, Estimate]]:
        """Empty for two classes, where `metrics` says it all."""
        if self.scored.positive is not None:
            return {}
        return {index: one.estimates for index, one in self.classes.items()}

    def of_class(self, index: int) -> "Assessment":
        """With this class as the positive one."""
        one, scored = self.classes[index], replace(self.scored, positive=index)
        return Assessment(scored, one.estimates, one.replicates, one.patients, {index: one})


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
    padded, drawn = _with_unseen(scored, bootstrap)
    overall = decisions.all_classes(
        drawn, padded.labels, padded.predictions, padded.scores.shape[1]
    )
    pooled, *each = drawn.replicate(
        overall, *(class_statistic(padded, index, drawn, extras) for index in classes)
    )
    formulas = decisions.rate_formulas(extras.prevalence if extras else None)
    by_class = {
        index: intervals.one_versus_rest(
            bootstrap, *scored.against_rest(index), replicates, formulas
        )
        for index, replicates in zip(classes, each, strict=True)
    }
    if scored.positive is None:
        assessment = _over_classes(scored, bootstrap, pooled, by_class)
    else:
        one = by_class[scored.positive]
        assessment = Assessment(scored, one.estimates, one.replicates, one.patients, by_class)
    if extras and not scored.are_probabilities:
        unknown = dict.fromkeys(CALIBRATION, Estimate.missing("the scores are not probabilities"))
        for estimates in (assessment.metrics, *assessment.per_class.values()):
            estimates.update(unknown)
    return assessment


def _with_unseen(scored: Scored, bootstrap: Bootstrap) -> tuple[Scored, Bootstrap]:
    """At worst an unseen patient is of the runner-up class. At best the model is right and sure."""
    called, scores = scored.predictions, scored.scores
    is_called = called[:, None] == np.arange(scores.shape[1])
    runners_up = np.where(is_called, -np.inf, scores).argmax(axis=1)
    cases, labels, is_best, drawn = bootstrap.with_unseen(scored.labels, runners_up, called)
    scored_like = np.where(is_best, scores.argmax(axis=0)[labels], cases)
    return Scored(labels, scores[scored_like], called[cases], scored.positive), drawn


def class_statistic(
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
    scored: Scored, bootstrap: Bootstrap, pooled: Replicates, by_class: dict[int, OneClass]
) -> Assessment:
    each = list(by_class.values())
    replicates, patients, metrics = {}, {}, {}
    for name in each[0].replicates:
        if name in pooled:
            replicates[name], patients[name] = pooled[name], bootstrap.patients
            interval = intervals.weighted if bootstrap.is_weighted else intervals.resampled
            metrics[name] = interval(name, pooled[name], bootstrap.patients, bootstrap.method)
            continue
        part = averaged_metric(name)
        mean = macro_mean([one.replicates[part] for one in each])
        replicates[name] = _recentred(mean) if name in RANKING[1:] else mean
        # A mean over classes is known at least as well as if each were as small as the rarest.
        rarest = min(one.patients[part] for one in each)
        patients[name] = min(rarest * len(each), bootstrap.patients)
        unseen = intervals.unseen_in_mean([one.unseen(part) for one in each])
        metrics[name] = (
            intervals.class_mean(name, replicates, patients[name], unseen, bootstrap)
            if np.isfinite(mean[0])
            else Estimate.missing("it is undefined for a class")
        )
    right = scored.labels == scored.predictions
    metrics["accuracy"] = intervals.proportion(
        bootstrap, right, np.ones_like(right), metrics["accuracy"]
    )
    return Assessment(scored, metrics, replicates, patients, by_class)


def averaged_metric(name: str) -> str:
    """Among several classes, the metric of each class that `name` is the mean of."""
    return "sensitivity" if name == "balanced_accuracy" else name


def macro_mean(by_class: Collection[np.ndarray]) -> np.ndarray:
    """A class that a resample lacks keeps its observed value, so the mean keeps its meaning."""
    return np.mean([np.where(np.isnan(values), values[0], values) for values in by_class], axis=0)


def _recentred(values: np.ndarray) -> np.ndarray:
    """Repeated cases flatter these metrics in a small class, and a mean of many keeps that bias."""
    return np.r_[values[0], np.clip(values[1:] + values[0] - np.median(values[1:]), 0, 1)]
