"""The content of `metrics.json`. The judged model's figures are `metrics`, at every level."""

from dataclasses import asdict
from typing import Any

from medda.reporting.evaluation import Cohort, Role
from medda.reporting.findings import find
from medda.reporting.page import RESEARCH_USE, SYNTHETIC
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
        "verdict": findings.verdict._asdict()
        | {"primary_endpoint": evaluation.settings.primary_endpoint},
        "warnings": findings.warnings,
        "notes": findings.notes,
    } | _numbers(results)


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
