"""The content of `metrics.json`. The judged model's figures are `metrics`, at every level."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from medda.metrics.estimate import Estimate
from medda.reporting.clinical.cohort import NOT_APPLICABLE, Cohort, Role
from medda.reporting.clinical.evaluation import Evaluation
from medda.reporting.clinical.verdict import Goal, Measure, notes, verdict_on, warnings
from medda.reporting.document import RESEARCH_USE, SYNTHETIC
from medda.runs.versioned import FORMAT_VERSION

METRICS_FILE = "metrics.json"


def heading_json(evaluation: Evaluation) -> dict[str, Any]:
    record = evaluation.run and evaluation.run.record
    return {
        "format_version": FORMAT_VERSION,
        "synthetic": evaluation.synthetic,
        "notice": f"{SYNTHETIC} {RESEARCH_USE}" if evaluation.synthetic else RESEARCH_USE,
        "method": record and record.method,
        "transductive": record and record.transductive,
        "simulated_shift": record and record.simulated_shift,
    }


def metrics_json(evaluation: Evaluation) -> dict[str, Any]:
    cohort, classes = evaluation.cohort, evaluation.label_space.classes
    return heading_json(evaluation) | {
        "verdict": _verdict(evaluation),
        "acceptance": {name: asdict(one) for name, one in evaluation.acceptance.items()},
        "warnings": list(warnings(evaluation)),
        "notes": list(notes(evaluation)),
        "classes": list(classes),
        "positive_class": evaluation.label_space.positive_class,
        "threshold": cohort.outputs["model"].threshold,
        "unit": cohort.unit,
        **_counts(evaluation.labelled),
        "left_out": evaluation.left_out,
        "left_out_by_class": evaluation.left_out_by_class,
        "not_applicable": evaluation.left_out.get(NOT_APPLICABLE, 0),
        "weighted": cohort.sampling is not None,
        "resamples": evaluation.settings.resamples,
        **by_model({role: evaluation.metrics(role) for role in reversed(cohort.outputs)}),
        "differences": by_model(evaluation.differences),
        "class_differences": {
            classes[label]: {"sensitivity": asdict(difference)}
            for label, difference in evaluation.class_differences.items()
        },
        "per_class": {
            classes[label]: by_model(metrics) for label, metrics in evaluation.per_class.items()
        },
        "confusion": {
            _key(role): evaluation.confusion(role).tolist() for role in evaluation.assessments
        },
        "subgroups": {
            title: {one.name: _counts(one.cohort) | by_model(one.metrics) for one in groups}
            for title, groups in evaluation.subgroups.items()
        },
        "suppressed_subgroups": evaluation.suppressed,
        "source": by_model(evaluation.source_metrics),
    }


def _verdict(evaluation: Evaluation) -> dict[str, Any]:
    verdict, classes = verdict_on(evaluation), evaluation.label_space.classes
    goal = Goal.of(evaluation)

    def names(measures: Sequence[Measure]) -> list[str]:
        return [one if isinstance(one, str) else f"sensitivity:{classes[one]}" for one in measures]

    return {
        "outcome": verdict.outcome,
        "sentence": verdict.sentence,
        "primary_endpoint": evaluation.settings.primary_endpoint,
        "fell": names(verdict.falls),
        "rose": names(verdict.rises),
        "wanted": goal and {"metric": goal.metric, "value": goal.wanted, "met": goal.met},
    }


def _counts(cohort: Cohort) -> dict[str, Any]:
    return {"cases": len(cohort), "units": cohort.patient_count}


def _key(role: Role) -> str:
    return "metrics" if role == "model" else role


def by_model(estimates: Mapping[Role, Mapping[str, Estimate]]) -> dict[str, Any]:
    return {
        _key(role): {name: asdict(estimate) for name, estimate in metrics.items()}
        for role, metrics in estimates.items()
    }
