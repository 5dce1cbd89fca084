"""The results for several findings: each one's binary evaluation, and what holds over them all."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from medda.errors import some_of
from medda.findings import Findings
from medda.metrics import intervals
from medda.metrics.comparison import Difference, corrected, paired_difference
from medda.metrics.estimate import Estimate
from medda.metrics.findings import mean_over_findings
from medda.metrics.goals import Verdict as GoalVerdict
from medda.metrics.intervals import FEW_PATIENTS
from medda.metrics.resampling import Bootstrap, Replicates
from medda.metrics.summary import HEADLINE
from medda.recipe.report import ReportSettings
from medda.reporting import wording
from medda.reporting.clinical.cohort import Cohort, Role
from medda.reporting.clinical.evaluation import Estimates, Evaluation, goals_of_finding
from medda.reporting.clinical.metrics_json import by_model, heading_json, metrics_json
from medda.reporting.clinical.verdict import (
    OPENINGS,
    Outcome,
    Verdict,
    case_notes,
    case_warnings,
    judge,
    missed_goal,
    verdict_on,
)

WEIGHTED = "the sample is weighted for each finding apart"
_WORST_FIRST: tuple[GoalVerdict, ...] = ("missed", "undecided", "met")
_OF_FINDINGS: dict[Outcome, str] = {
    "harmed": "it harmed {}",
    "mixed": "one measure rose and another fell for {}",
    "missed": "the wanted value is missed for {}",
    "helped": "it helped {}",
}


@dataclass(frozen=True)
class FindingsEvaluation:
    whole: Evaluation
    """Of "any finding". It has the cases, the run and the settings; its metrics are not shown."""
    given: dict[str, Evaluation]

    @property
    def label_space(self) -> Findings:
        return Findings(tuple(self.given))

    @property
    def cohort(self) -> Cohort:
        return self.whole.cohort

    @property
    def settings(self) -> ReportSettings:
        return self.whole.settings

    def with_settings(self, settings: ReportSettings) -> Self:
        return replace(self, whole=self.whole.with_settings(settings))

    @cached_property
    def each(self) -> dict[str, Evaluation]:
        """As the binary report of each finding has it."""
        return {
            name: one.with_settings(goals_of_finding(self.settings, name))
            for name, one in self.given.items()
        }

    @cached_property
    def scored(self) -> dict[str, Evaluation]:
        """Those that enough patients have, and enough lack."""
        return {
            name: one
            for name, one in self.each.items()
            if all(one.labelled.of_class(label).patient_count >= FEW_PATIENTS for label in (0, 1))
        }

    @property
    def too_rare(self) -> list[str]:
        return [name for name in self.each if name not in self.scored]

    @cached_property
    def means(self) -> dict[Role, Estimates]:
        roles = self.whole.cohort.outputs
        if not self.scored:
            reason = "every finding is too rare" if self.whole.labelled else "no case has a label"
            return {role: dict.fromkeys(HEADLINE, Estimate.missing(reason)) for role in roles}
        return {role: {name: self._mean(role, name) for name in HEADLINE} for role in roles}

    @cached_property
    def mean_differences(self) -> dict[str, Difference]:
        """The judged model's means less the baseline's; empty without one."""
        if not (self.whole.has_baseline and self.scored):
            return {}
        if self.whole.cohort.sampling:
            ours, theirs = self.means["model"], self.means["baseline"]
            gaps = {name: (ours[name].value or 0) - (theirs[name].value or 0) for name in HEADLINE}
            return {name: Difference.without_interval(gap, WEIGHTED) for name, gap in gaps.items()}
        (after, bootstrap), (before, _) = self._resampled["model"], self._resampled["baseline"]
        return {name: paired_difference(after[name] - before[name], bootstrap) for name in HEADLINE}

    @cached_property
    def differences(self) -> dict[str, dict[str, Difference]]:
        """Each scored finding's, with `adjusted_p` after Holm's correction for their number."""
        if not self.whole.has_baseline:
            return {}
        by_metric = {
            metric: corrected(
                {k: one.differences["model"][metric] for k, one in self.scored.items()}
            )
            for metric in HEADLINE
        }
        return {name: {m: by_metric[m][name] for m in HEADLINE} for name in self.scored}

    @cached_property
    def outcomes(self) -> dict[str, Outcome | None]:
        """By the binary report's rule. Here a fall, too, must outlast the correction."""
        outcomes = {}
        for name, one in self.scored.items():
            outcomes[name] = verdict_on(one).outcome
            if own := self.differences.get(name):
                tests = {metric: replace(d, p=d.adjusted_p) for metric, d in own.items()}
                primary = self.settings.primary_endpoint
                outcomes[name] = judge(tests, {}, primary, missed_goal(one)).outcome
        return outcomes

    @cached_property
    def verdict(self) -> Verdict:
        """No gain in the mean hides a finding that was harmed."""
        if not self.whole.labelled:
            return verdict_on(self.whole)
        if not self.scored:
            reason = f"no finding has {FEW_PATIENTS} {self.whole.cohort.unit}s with it and without"
            outcome: Outcome | None = "inconclusive" if self.whole.has_baseline else None
            return Verdict(outcome, f"Performance cannot be measured: {reason}.")
        outcome, clauses = None, [self._mean_in_words()]
        rule = Verdict(None)
        if self.mean_differences:
            rule = judge(self.mean_differences, {}, self.settings.primary_endpoint)
            outcome = rule.outcome
        found = {
            kind: [name for name, own in self.outcomes.items() if own == kind]
            for kind in _OF_FINDINGS
        }
        if found["harmed"] or found["mixed"]:
            has_gain = outcome in ("helped", "mixed") or found["helped"] or not found["harmed"]
            outcome = "mixed" if has_gain and outcome != "harmed" else "harmed"
        elif found["missed"] and outcome != "harmed":
            outcome = "mixed" if rule.rises else "missed"
        if falls := [wording.metric_name(str(one)) for one in rule.falls]:
            clauses.append(f"the mean {wording.listed(falls)} fell")
        clauses += [
            _OF_FINDINGS[kind].format(wording.listed(names))
            for kind, names in found.items()
            if names
        ]
        sentence = "; ".join(clauses)
        sentence = f"{OPENINGS[outcome]}: {sentence}" if outcome else wording.capitalised(sentence)
        return Verdict(outcome, f"{sentence}.", rule.falls, rule.rises)

    @cached_property
    def acceptance(self) -> dict[str, dict[str, Any]]:
        """Under `METRIC:FINDING`, and under `METRIC` for a goal that every finding must meet."""
        judged = {
            f"{metric}:{name}": asdict(one)
            for name, evaluation in self.each.items()
            for metric, one in evaluation.acceptance.items()
        }
        for metric, goal in self.settings.goals.items():
            if ":" not in metric:
                verdicts = {judged[f"{metric}:{name}"]["verdict"] for name in self.each}
                judged[metric] = {"goal": goal, "verdict": min(verdicts, key=_WORST_FIRST.index)}
        return judged

    @property
    def warnings(self) -> list[str]:
        aucs = {name: one.metrics("model")["auc"] for name, one in self.scored.items()}
        called = {name: one.cohort.outputs["model"].predictions for name, one in self.each.items()}
        texts = {
            "The model may be no better than chance for": [
                name for name, auc in aucs.items() if (auc.low or 0) <= 0.5
            ],
            "EVERY PREDICTION IS THE SAME for": [
                name for name, each in called.items() if len(each) > 1 and not np.ptp(each)
            ],
        }
        return [
            *(f"{text} {wording.listed(names)}." for text, names in texts.items() if names),
            *case_warnings(self.whole),
        ]

    @property
    def notes(self) -> list[str]:
        notes = [*case_notes(self.whole), *self.whole.notes]
        reasons = (reason for one in self.each.values() for reason in one.left_out)
        if own := sorted(set(reasons) - self.whole.left_out.keys()):
            notes.insert(0, f"Some findings leave out further cases: {some_of(own)}.")
        if self.too_rare and self.whole.labelled:
            notes.insert(
                0,
                f"Too rare to score, and in no mean: {some_of(self.too_rare, 30)}. A finding needs "
                f"{FEW_PATIENTS} labelled {self.whole.cohort.unit}s with it, and as many without.",
            )
        return notes

    def as_json(self) -> dict[str, Any]:
        """The content of `metrics.json`. Under `findings` stands each one's binary content."""
        verdict = self.verdict
        return heading_json(self.whole) | {
            "verdict": {
                "outcome": verdict.outcome,
                "sentence": verdict.sentence,
                "primary_endpoint": self.settings.primary_endpoint,
                "fell": list(verdict.falls),
                "rose": list(verdict.rises),
            },
            "acceptance": self.acceptance,
            "warnings": self.warnings,
            "notes": self.notes,
            "classes": list(self.each),
            "too_rare": self.too_rare,
            "unit": self.whole.cohort.unit,
            "cases": len(self.whole.labelled),
            "units": self.whole.labelled.patient_count,
            "left_out": self.whole.left_out,
            **by_model(dict(reversed(self.means.items()))),
            "differences": by_model(
                {"model": self.mean_differences} if self.mean_differences else {}
            ),
            "findings": {name: self._finding_json(name) for name in self.each},
        }

    def _finding_json(self, name: str) -> dict[str, Any]:
        p_values = {
            metric: one.adjusted_p for metric, one in self.differences.get(name, {}).items()
        }
        own = {"outcome": self.outcomes.get(name), "p": p_values}
        return metrics_json(self.each[name]) | {"corrected": own}

    @cached_property
    def _resampled(self) -> dict[Role, tuple[Replicates, Bootstrap]]:
        cohorts = [one.labelled for one in self.scored.values()]
        return {
            role: mean_over_findings(
                [(one.scored(role), one.patients) for one in cohorts], self.settings.resamples
            )
            for role in self.whole.cohort.outputs
        }

    def _mean(self, role: Role, metric: str) -> Estimate:
        if self.whole.cohort.sampling:
            values = [one.metrics(role)[metric].value or 0 for one in self.scored.values()]
            return Estimate.without_interval(float(np.mean(values)), WEIGHTED)
        replicates, bootstrap = self._resampled[role]
        return intervals.resampled(metric, replicates[metric], bootstrap.patients, bootstrap.method)

    def _mean_in_words(self) -> str:
        metric = self.settings.primary_endpoint
        count = wording.counted(len(self.scored), "finding")
        subject = f"the mean {wording.metric_name(metric)} over {count}"
        after = self.means["model"][metric]
        if not (difference := self.mean_differences.get(metric)):
            return f"{subject} is {wording.with_limits(after)}"
        before = wording.point(self.means["baseline"][metric])
        return (
            f"{subject} went from {before} to {wording.point(after)}, a difference of "
            f"{wording.with_limits(difference)}"
        )
