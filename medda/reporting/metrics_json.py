"""The content of `metrics.json`. The judged model's figures are `metrics`, at every level."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from medda.metrics.verdict import Measure
from medda.reporting.document import RESEARCH_USE, SYNTHETIC
from medda.reporting.evaluation import Cohort, Role
from medda.reporting.findings import Verdict, find
from medda.reporting.results import Results
from medda.runs.versioned import FORMAT_VERSION


def metrics_document(results: Results) -> dict[str, Any]:
    evaluation, findings = results.evaluation, find(results)
    record = evaluation.run and evaluation.run.record
    return {
        "format_version": FORMAT_VERSION,
        "synthetic": evaluation.synthetic,
        "notice": f"{SYNTHETIC} {RESEARCH_USE}" if evaluation.synthetic else RESEARCH_USE,
        "method": record and record.method,
        "transductive": record and record.transductive,
        "simulated_shift": record and record.simulated_shift,
        "verdict": _verdict(findings.verdict, results),
        "warnings": findings.warnings,
        "notes": findings.notes,
    } | _numbers(results)


def _verdict(verdict: Verdict, results: Results) -> dict[str, Any]:
    run, classes = results.evaluation.run, results.labelled.classes
    wanted = None
    if run and (goal := run.goal):
        metrics = results.metrics("model")
        met = None if metrics[goal.metric].value is None else not goal.is_missed(metrics)
        wanted = {"metric": goal.metric, "value": goal.wanted, "met": met}

    def names(measures: Sequence[Measure]) -> list[str]:
        return [one if isinstance(one, str) else f"sensitivity:{classes[one]}" for one in measures]

    return {
        "outcome": verdict.outcome,
        "sentence": verdict.sentence,
        "primary_endpoint": results.evaluation.settings.primary_endpoint,
        "fell": names(verdict.falls),
        "rose": names(verdict.rises),
        "wanted": wanted,
    }


def _numbers(results: Results) -> dict[str, Any]:
    cohort, labelled = results.evaluation.cohort, results.labelled
    assessments = results.assessments
    return {
        "classes": list(cohort.classes),
        "positive_class": None if cohort.positive is None else cohort.classes[cohort.positive],
        "threshold": cohort.outputs["model"].threshold,
        "unit": cohort.unit,
        **_counts(labelled),
        "left_out": results.left_out,
        "resamples": results.bootstrap.resamples,
        **_by_model({role: results.metrics(role) for role in reversed(cohort.outputs)}),
        "differences": _by_model(results.differences),
        "class_differences": {
            cohort.classes[index]: {"sensitivity": asdict(difference)}
            for index, difference in results.class_differences.items()
        },
        "per_class": {
            cohort.classes[index]: _by_model(
                {role: a.per_class[index] for role, a in assessments.items()}
            )
            for index in (assessments["model"].per_class if assessments else ())
        },
        "confusion": {_key(role): results.confusion(role).tolist() for role in assessments},
        "subgroups": {
            title: {
                group.name: _counts(group.cohort) | _by_model(group.metrics) for group in groups
            }
            for title, groups in results.subgroups.items()
        },
        "source": _by_model(results.source),
    }


def _counts(cohort: Cohort) -> dict[str, Any]:
    return {"cases": len(cohort), "units": cohort.patient_count}


def _key(role: Role) -> str:
    return "metrics" if role == "model" else role


def _by_model(estimates: dict[Role, Any]) -> dict[str, Any]:
    return {
        _key(role): {name: asdict(estimate) for name, estimate in metrics.items()}
        for role, metrics in estimates.items()
    }
