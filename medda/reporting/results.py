"""Every number of a report. No figure is drawn here."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from medda.metrics.comparison import Difference, compare_sensitivities, compare_with_baseline
from medda.metrics.decisions import confusion_counts
from medda.metrics.estimate import Estimate
from medda.metrics.ranking import FixedPoints
from medda.metrics.resampling import Bootstrap
from medda.metrics.summary import HEADLINE, Assessment, Extras, assess
from medda.reporting.evaluation import Cohort, Evaluation, Role
from medda.reporting.subgroups import divide

Estimates = dict[str, Estimate]


class Subgroup(NamedTuple):
    name: str
    cohort: Cohort
    metrics: dict[Role, Estimates]


@dataclass(frozen=True)
class Results:
    evaluation: Evaluation
    labelled: Cohort
    """The cases behind the numbers. When it is empty, so is all else but `source`."""
    bootstrap: Bootstrap
    assessments: dict[Role, Assessment]
    differences: dict[Role, dict[str, Difference]]
    """Against the baseline; empty without one."""
    class_differences: dict[int, Difference]
    """Among several classes, the judged model's sensitivity for each less the baseline's."""
    subgroups: dict[str, list[Subgroup]]
    source: dict[Role, Estimates]

    @property
    def left_out(self) -> dict[str, int]:
        """Rows that are in no metric, by reason."""
        unlabelled = len(self.evaluation.cohort) - len(self.labelled)
        return self.evaluation.unscored | ({"no label": unlabelled} if unlabelled else {})

    def title(self, role: Role) -> str:
        return self.labelled.outputs[role].title

    def metrics(self, role: Role) -> Estimates:
        if role in self.assessments:
            return self.assessments[role].metrics
        return dict.fromkeys(HEADLINE, Estimate.missing("no case has a label"))

    def confusion(self, role: Role) -> np.ndarray:
        cohort = self.labelled
        return confusion_counts(
            cohort.labels, cohort.outputs[role].predictions, len(cohort.classes)
        )


def compute(evaluation: Evaluation) -> Results:
    settings, labelled = evaluation.settings, evaluation.cohort.labelled()
    bootstrap = Bootstrap(labelled.patients, settings.resamples)
    source = _source_metrics(evaluation)
    if not labelled:
        return Results(evaluation, labelled, bootstrap, {}, {}, {}, {}, source)
    extras = Extras(
        prevalence=None if labelled.positive is None else settings.prevalence,
        fixed=FixedPoints(settings.fixed_specificity, settings.fixed_sensitivity),
    )
    assessments = {
        role: assess(labelled.scored(role), bootstrap, extras) for role in labelled.outputs
    }
    others = dict(assessments)
    baseline = others.pop("baseline", None)
    differences = compare_with_baseline(baseline, others, bootstrap) if baseline else {}
    by_class = compare_sensitivities(baseline, assessments["model"], bootstrap) if baseline else {}
    subgroups = {
        title: [
            _subgroup(name, labelled.select(cases), settings.resamples)
            for name, cases in groups.items()
        ]
        for title, groups in divide(labelled.columns, settings.subgroups).items()
    }
    return Results(
        evaluation, labelled, bootstrap, assessments, differences, by_class, subgroups, source
    )


def _subgroup(name: str, cohort: Cohort, resamples: int) -> Subgroup:
    return Subgroup(name, cohort, _headlines(cohort, resamples))


def _headlines(cohort: Cohort, resamples: int) -> dict[Role, Estimates]:
    bootstrap = Bootstrap(cohort.patients, resamples)
    roles = (role for role in cohort.outputs if role != "adabn")
    return {role: assess(cohort.scored(role), bootstrap).metrics for role in roles}


def _source_metrics(evaluation: Evaluation) -> dict[Role, Estimates]:
    """From the source's test predictions or, without them, as the model's card recalls."""
    if (run := evaluation.run) is None:
        return {}
    if run.source is not None:
        return _headlines(run.source, evaluation.settings.resamples)
    if not (stored := run.card.source.test_metrics):
        return {}
    recalled = {
        name: Estimate.missing("not stored with the model")
        if (value := stored.get(name)) is None
        else Estimate.without_interval(value, "stored with the model")
        for name in HEADLINE
    }
    return {"baseline" if run.inherits_from_source else "model": recalled}
