"""What a clinical report is about, and every number in it. No figure is drawn here."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from medda.errors import InputError, unknown_name
from medda.findings import Findings
from medda.label_space import LabelSpace
from medda.metrics.comparison import Difference, compare_sensitivities, compare_with_baseline
from medda.metrics.decisions import confusion_counts
from medda.metrics.estimate import Estimate
from medda.metrics.goals import Acceptance, judge_goal
from medda.metrics.ranking import FixedPoints
from medda.metrics.resampling import Bootstrap
from medda.metrics.summary import HEADLINE, Assessment, Extras, assess
from medda.names import finding_key
from medda.recipe.report import ReportSettings
from medda.reporting.clinical.cohort import Cohort, Role
from medda.reporting.clinical.prediction_table import UNLABELLED
from medda.reporting.clinical.subgroups import divide
from medda.runs.card import ModelCard
from medda.runs.record import RunRecord

Estimates = dict[str, Estimate]


class Group(NamedTuple):
    """Some of the labelled cases, and each model's metrics for them."""

    name: str
    cohort: Cohort
    metrics: dict[Role, Estimates]


def require_judgeable(goals: Iterable[str], label_space: LabelSpace) -> None:
    """Refuse a goal for a class that there is not."""
    for name in goals:
        _, colon, finding = name.partition(":")
        if colon and isinstance(label_space, Findings):
            label_space.named(finding, f"The goal '{name}'")
        elif colon and not label_space.averaged:
            raise InputError(f"The goal '{name}': with two classes, leave out the class.")
        elif colon and label_space.encode([finding])[0] == UNLABELLED:
            problem = unknown_name("class", finding, label_space.classes)
            raise InputError(f"The goal '{name}': {problem}")


def goals_of_finding(settings: ReportSettings, finding: str) -> ReportSettings:
    """The goals that name no finding, and over them those that name this one."""
    goals = {}
    for name in sorted(settings.goals, key=lambda name: ":" in name):
        metric, colon, whose = name.partition(":")
        if not colon or finding_key(whose) == finding_key(finding):
            goals[metric] = settings.goals[name]
    return settings.model_copy(update={"goals": goals})


@dataclass(frozen=True)
class Evaluation:
    """Each number is computed when it is first asked for."""

    cohort: Cohort
    settings: ReportSettings
    operating_point: str
    """A sentence on where the decisions come from."""
    synthetic: bool
    notes: tuple[str, ...]
    run: "Provenance | None" = None
    source: Cohort | None = None
    """The source's test split, where other cases are the ones evaluated."""

    @property
    def label_space(self) -> LabelSpace:
        return self.cohort.label_space

    def with_settings(self, settings: ReportSettings) -> Self:
        return replace(self, settings=settings)

    @property
    def has_baseline(self) -> bool:
        return "baseline" in self.cohort.outputs

    @property
    def is_internal(self) -> bool:
        """Whether the evaluated cases are the source's own test split."""
        if self.run is None or self.run.record.command != "train":
            return False
        return set(self.run.cases["domain"]) == {"source"}

    @property
    def can_judge_calibration(self) -> bool:
        return self.cohort.classes_present > 1 and self.labelled.scored("model").are_probabilities

    def title(self, role: Role) -> str:
        return self.cohort.outputs[role].title

    @cached_property
    def labelled(self) -> Cohort:
        """The cases behind the numbers. When it is empty, so are all but `source_metrics`."""
        return self.cohort.labelled()

    @property
    def left_out(self) -> dict[str, int]:
        """Rows that are in no metric, by reason."""
        counts = {reason: len(labels) for reason, labels in self.cohort.unscored.items()}
        counts["no label"] = int((self.cohort.labels == UNLABELLED).sum())
        return {reason: count for reason, count in counts.items() if count}

    @property
    def left_out_by_class(self) -> dict[str, dict[str, int]]:
        """Those of them that have a label. Errors hide where one class is left out more."""
        return {
            reason: {
                name: int((labels == label).sum())
                for label, name in enumerate(self.label_space.classes)
            }
            for reason, labels in self.cohort.unscored.items()
        }

    @cached_property
    def bootstrap(self) -> Bootstrap:
        return self.labelled.bootstrap(self.settings.resamples)

    @property
    def extras(self) -> Extras:
        settings = self.settings
        prevalence = settings.prevalence if self.label_space.thresholded else None
        return Extras(
            prevalence, FixedPoints(settings.fixed_specificity, settings.fixed_sensitivity)
        )

    @cached_property
    def assessments(self) -> dict[Role, Assessment]:
        cohort = self.labelled
        roles = cohort.outputs if cohort else ()
        return {role: assess(cohort.scored(role), self.bootstrap, self.extras) for role in roles}

    def metrics(self, role: Role) -> Estimates:
        if role in self.assessments:
            return self.assessments[role].metrics
        return dict.fromkeys(HEADLINE, Estimate.missing("no case has a label"))

    @cached_property
    def acceptance(self) -> dict[str, Acceptance]:
        """How the judged model stands against each goal."""
        judged = {}
        for name, goal in self.settings.goals.items():
            (metric, colon, finding), model = name.partition(":"), self.assessments.get("model")
            if model and colon:
                label = self.label_space.encode([finding])[0]
                model = model.of_class(label) if label in model.per_class else None
            unknown = Acceptance(goal, "undecided")
            judged[name] = judge_goal(goal, metric, model, self.bootstrap) if model else unknown
        return judged

    def confusion(self, role: Role) -> np.ndarray:
        scored = self.labelled.scored(role)
        return confusion_counts(scored.labels, scored.predictions, len(self.label_space))

    @cached_property
    def differences(self) -> dict[Role, dict[str, Difference]]:
        """Against the baseline; empty without one."""
        others = dict(self.assessments)
        baseline = others.pop("baseline", None)
        return compare_with_baseline(baseline, others, self.bootstrap) if baseline else {}

    @cached_property
    def class_differences(self) -> dict[int, Difference]:
        """For each averaged class, the judged model's sensitivity less the baseline's."""
        if (baseline := self.assessments.get("baseline")) is None:
            return {}
        return compare_sensitivities(baseline, self.assessments["model"], self.bootstrap)

    @property
    def per_class(self) -> dict[int, dict[Role, Estimates]]:
        """Each class that the metrics are means over, against the rest."""
        labels = self.assessments["model"].per_class if self.assessments else ()
        return {
            label: {role: each.per_class[label] for role, each in self.assessments.items()}
            for label in labels
        }

    @cached_property
    def subgroups(self) -> dict[str, list[Group]]:
        """By the title of their column, those that are large enough to publish."""
        shown = {
            title: [self._group(*one) for one in each.items() if self.may_publish(one[1])]
            for title, each in self._divided.items()
        }
        return {title: groups for title, groups in shown.items() if groups}

    @property
    def suppressed(self) -> dict[str, int]:
        """How many subgroups of each column are too small."""
        shown = {title: len(groups) for title, groups in self.subgroups.items()}
        counts = {title: len(each) - shown.get(title, 0) for title, each in self._divided.items()}
        return {title: count for title, count in counts.items() if count}

    def may_publish(self, group: Cohort) -> bool:
        return group.patient_count >= self.settings.smallest_group

    @cached_property
    def _divided(self) -> dict[str, dict[str, Cohort]]:
        if not (cohort := self.labelled):
            return {}
        return {
            title: {name: cohort.select(cases) for name, cases in each.items()}
            for title, each in divide(cohort.columns, self.settings.subgroups).items()
        }

    @cached_property
    def source_metrics(self) -> dict[Role, Estimates]:
        """From the source's test predictions or, without them, as the model's card recalls."""
        if self.source:
            return self._group("Source", self.source).metrics
        if not self.run or self.is_internal or not (stored := self.run.card.source.test_metrics):
            return {}
        recalled = {
            name: Estimate.missing("not stored with the model")
            if (value := stored.get(name)) is None
            else Estimate.without_interval(value, "stored with the model")
            for name in HEADLINE
        }
        return {"baseline" if self.run.inherits_from_source else "model": recalled}

    def _group(self, name: str, cohort: Cohort) -> Group:
        bootstrap = cohort.bootstrap(self.settings.resamples)
        roles = (role for role in cohort.outputs if role != "adabn")
        metrics: dict[Role, Estimates] = {
            role: assess(cohort.scored(role), bootstrap).metrics for role in roles
        }
        return Group(name, cohort, metrics)


@dataclass(frozen=True)
class Provenance:
    """What a run folder tells of how its predictions came to be."""

    record: RunRecord
    card: ModelCard
    recipe: dict[str, Any]
    """As it was written, with every value as text. Empty when nothing was trained."""
    cases: pd.DataFrame
    history: pd.DataFrame | None

    def section(self, name: str) -> dict[str, Any]:
        return self.recipe.get(name) or {}

    def cases_of(self, domain: str) -> pd.DataFrame:
        return self.cases[self.cases["domain"] == domain]

    @property
    def is_adapted(self) -> bool:
        """False for a source-only model, and for a method that returned to the baseline."""
        return self.card.sites[-1] == "target"

    @property
    def inherits_from_source(self) -> bool:
        """Whether the card's calibration, threshold and source results predate the adaptation."""
        return self.record.command == "adapt" or "source" not in self.card.sites

    @property
    def backbone(self) -> str:
        """With the tag of its pretrained weights only if this run started from them."""
        name, weights = self.card.architecture.backbone, self.section("model").get("weights")
        is_pretrained = self.record.command == "train" and weights == "pretrained"
        return name if is_pretrained or ":" in name or "/" in name else name.partition(".")[0]
