"""The three ways to calibrate, each on a cohort, and each with its refusal."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from medda.errors import InputError
from medda.metrics.calibration import fit_temperature_and_biases
from medda.metrics.intervals import FEW_PATIENTS
from medda.metrics.sample_size import trials_without_error
from medda.metrics.thresholds import Rate, flag_rate, guaranteed_threshold, threshold_flagging
from medda.reporting import wording
from medda.reporting.clinical.cohort import Cohort
from medda.reporting.clinical.scores import Scores
from medda.runs.calibrated import LocalThreshold, Recalibration


class NoThresholdError(InputError):
    """These cases cannot give the threshold that was asked for."""


def guarantee(rate: Rate, wanted: float, cohort: Cohort) -> LocalThreshold:
    (truth, scores), bootstrap = _finding(cohort), cohort.bootstrap()
    patients = bootstrap.patients_among(truth if rate == "sensitivity" else ~truth)
    if (threshold := guaranteed_threshold(rate, wanted, truth, scores, bootstrap)) is None:
        kind, least = (
            "positive" if rate == "sensitivity" else "negative",
            trials_without_error(wanted),
        )
        remedy = f"Find {least - patients:,} more, or ask for less."
        if patients >= least:
            remedy = "They count for fewer, as their sampling weights differ. Label more."
        raise NoThresholdError(
            f"To guarantee {wording.goal(rate, wanted)} takes at least {least:,} {kind} "
            f"{cohort.unit}s, and there are {patients:,}. {remedy}"
        )
    if threshold > scores.max():
        raise NoThresholdError(
            f"Only a threshold that calls no case positive has {wording.goal(rate, wanted)}: "
            "negative cases have the highest score. Ask for less."
        )
    return _observed(threshold, cohort, patients)


def guarantee_origin(rate: Rate, wanted: float, cohort: Cohort) -> str:
    return (
        f"The threshold was set on other {cohort.unit}s of the site, to give "
        f"{wording.goal(rate, wanted)} with 95% confidence."
    )


def keep(threshold: float | None, cohort: Cohort) -> LocalThreshold:
    if threshold is None:
        return LocalThreshold(threshold=None, patients=cohort.patient_count)
    return _observed(threshold, cohort, cohort.patient_count)


def recalibrate(cohort: Cohort) -> Recalibration:
    scored, weights = cohort.scored("model"), cohort.weights
    for label, name in enumerate(cohort.label_space.classes):
        if (count := cohort.of_class(label).patient_count) < FEW_PATIENTS:
            raise InputError(
                f"To refit probabilities takes at least {FEW_PATIENTS} {cohort.unit}s of each "
                f"class, and '{name}' has {count}. Label more."
            )
    x = "log_probability" if scored.are_probabilities else "score"
    inputs = Recalibration.inputs(scored.scores, x)
    temperature, bias = fit_temperature_and_biases(inputs, scored.labels, weights)
    return Recalibration(
        x=x,
        temperature=temperature,
        bias=bias,
        prevalence=(np.bincount(scored.labels, weights) / weights.sum()).tolist(),
        origin=f"A temperature and a bias were refitted on {cohort} of the site.",
    )


@dataclass(frozen=True)
class Reference:
    """What the threshold does where it was set, and would do at the site's prevalence."""

    flagged: float
    sensitivity: float | None
    specificity: float | None
    prevalence: float | None

    @classmethod
    def read(cls, path: str | Path, site: Scores, prevalence: float | None) -> Self:
        if site.threshold is None:
            raise InputError("Give the --threshold that the reference's scores are decided at.")
        place = {"path": Path(path).expanduser(), "threshold": site.threshold}
        source = site.source.model_copy(update=place)
        reference = Scores.read(source, needs_labels=False, known=site.label_space)
        if not reference.label_space.thresholded:
            raise InputError(f"{path} has several classes, and the site has two.")
        cohort = reference.cohort()
        if prevalence is None:
            seen = _observed(site.threshold, cohort.labelled() if cohort.sampling else cohort, 0)
            return cls(seen.flagged or 0, None, None, None)
        for label, name in enumerate(cohort.label_space.classes):
            if (count := cohort.of_class(label).patient_count) < FEW_PATIENTS:
                raise InputError(
                    f"To be weighted to a prevalence, {path} needs labels for at least "
                    f"{FEW_PATIENTS} {cohort.unit}s of each class, and '{name}' has {count}. If "
                    "disease is as common at both sites, give --same-prevalence instead."
                )
        seen = _observed(site.threshold, cohort.labelled(), 0)
        flagged = flag_rate(seen.sensitivity or 0, seen.specificity or 0, prevalence)
        return cls(flagged, seen.sensitivity, seen.specificity, prevalence)

    @property
    def origin(self) -> str:
        level = "the same" if self.prevalence is None else f"a {wording.percent(self.prevalence)}"
        return (
            "The threshold was moved without labels, so that the site flags the share of cases "
            f"that a reference would at {level} prevalence."
        )

    def align(self, cohort: Cohort) -> LocalThreshold:
        if not (rarer := min(self.flagged, 1 - self.flagged)):
            raise InputError(
                "At this threshold the reference's cases all get one decision. Give --threshold "
                "on the scale of its scores."
            )
        if "sampling_weight" in cohort.columns:
            raise InputError("Aligning needs all of the site's scores, and these are a sample.")
        if cohort.patient_count < (least := math.ceil(FEW_PATIENTS / rarer)):
            raise NoThresholdError(
                f"To place a threshold that flags {wording.percent(self.flagged)} of cases takes "
                f"the scores of at least {least:,} {cohort.unit}s, and there are "
                f"{cohort.patient_count:,}. Score more."
            )
        _, scores = _finding(cohort)
        threshold = threshold_flagging(self.flagged, scores)
        return LocalThreshold(
            threshold=threshold,
            patients=cohort.patient_count,
            flagged=np.mean(scores >= threshold),
            sensitivity=self.sensitivity,
            specificity=self.specificity,
        )


def _finding(cohort: Cohort) -> tuple[np.ndarray, np.ndarray]:
    """Which cases are positive, and their scores for that."""
    (finding,) = cohort.label_space.thresholded
    return cohort.scored("model").against_rest(finding)[::2]


def _observed(threshold: float, cohort: Cohort, patients: int) -> LocalThreshold:
    (truth, scores), weights = _finding(cohort), cohort.weights
    called = scores >= threshold

    def share(chosen: np.ndarray, among: np.ndarray) -> float | None:
        return float(np.average(chosen[among], weights=weights[among])) if among.any() else None

    return LocalThreshold(
        threshold=threshold,
        patients=patients,
        flagged=np.average(called, weights=weights),
        sensitivity=share(called, truth),
        specificity=share(~called, ~truth),
    )
