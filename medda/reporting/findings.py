"""What a reader must be told first: the verdict, warnings, and how the results may be read."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from medda.errors import some_of
from medda.metrics.comparison import Difference
from medda.metrics.verdict import Outcome, judge, no_better_than
from medda.reporting import wording
from medda.reporting.evaluation import Role
from medda.reporting.results import Results
from medda.reporting.subgroups import find_column

FEW_PATIENTS = 10


class Verdict(NamedTuple):
    outcome: Outcome | None
    """None when there is no baseline to judge against."""
    sentence: str


@dataclass(frozen=True)
class Findings:
    verdict: Verdict
    warnings: list[str]
    notes: list[str]


def find(results: Results) -> Findings:
    return Findings(_verdict(results), list(_warnings(results)), list(_notes(results)))


def _verdict(results: Results) -> Verdict:
    has_baseline = "baseline" in results.labelled.outputs
    if not results.labelled:
        if has_baseline:
            reason = "no evaluated case has a label, so help or harm cannot be measured"
            return Verdict("inconclusive", f"The result is inconclusive: {reason}.")
        return Verdict(None, "No evaluated case has a label, so performance cannot be measured.")
    primary = results.evaluation.settings.primary_endpoint
    if not has_baseline:
        value = wording.with_limits(results.metrics("model")[primary])
        if results.metrics("model")[primary].value is None:
            value = "not estimable"
        return Verdict(
            None, f"{wording.metric_title(primary)} is {value}, with no baseline to compare."
        )

    outcome, metric = judge(results.differences["model"], primary)
    difference, name = results.differences["model"][metric], wording.metric_name(metric)
    if difference.value is None:
        return Verdict(outcome, f"The result is inconclusive: {name} is {difference.method}.")
    opening = {
        "helped": f"Adaptation helped: {name} rose",
        "harmed": f"Adaptation harmed: {name} fell",
        "inconclusive": f"The result is inconclusive: {name} went",
    }[outcome]
    if outcome == "helped" and no_better_than(0.5, results.metrics("model")["auc"]):
        outcome = "inconclusive"
        opening = f"The result is inconclusive: the model is at chance, though {name} rose"
    before, after = (wording.point(results.metrics(role)[metric]) for role in ("baseline", "model"))
    return Verdict(
        outcome, f"{opening} from {before} to {after} ({_evidence(difference, results)})."
    )


def _evidence(difference: Difference, results: Results) -> str:
    if difference.adjusted_p is None:
        return difference.method
    p = wording.p_value(difference.adjusted_p)
    kind = "Holm-adjusted p" if len(results.differences) > 1 else "p"
    return (
        f"difference {wording.point(difference)}, 95% CI {wording.limits(difference)}; "
        f"{kind} {p if p.startswith('<') else f'= {p}'}"
    )


def _warnings(results: Results) -> Iterator[str]:
    evaluation, labelled = results.evaluation, results.labelled
    cohort = evaluation.cohort
    for role, output in reversed(cohort.outputs.items()):
        is_constant = len(cohort) > 1 and np.ptp(output.predictions) == 0
        if is_constant:
            yield (
                f"{output.title}: EVERY PREDICTION IS THE SAME. All {len(cohort):,} cases were "
                f"called '{cohort.classes[output.predictions[0]]}'."
            )
        yield from _chance_warning(results, role, is_constant)
    yield from evaluation.warnings
    if len(np.unique(labelled.labels)) == 1:
        name = cohort.classes[labelled.labels[0]]
        yield f"Every labelled case is '{name}', so most metrics cannot be estimated."
    for name in evaluation.settings.subgroups:
        if find_column(name, cohort.columns) is None:
            yield f"The cases have no subgroup column '{name}', so it is not reported."


def _chance_warning(results: Results, role: Role, is_constant: bool) -> Iterator[str]:
    if (present := len(np.unique(results.labelled.labels))) < 2:
        return
    metrics, title = results.metrics(role), results.title(role)
    if no_better_than(0.5, metrics["auc"]):
        yield f"{title} is no better than chance: AUC {wording.with_limits(metrics['auc'])}."
    elif not is_constant and no_better_than(1 / present, metrics["balanced_accuracy"]):
        accuracy = wording.with_limits(metrics["balanced_accuracy"])
        yield f"{title} decides no better than chance: balanced accuracy {accuracy}."


def _notes(results: Results) -> Iterator[str]:
    evaluation, labelled = results.evaluation, results.labelled
    if evaluation.run and evaluation.run.record.transductive:
        yield (
            "Transductive result: adaptation saw these images, without their labels. "
            "Performance on new images from the site may be lower."
        )
    if evaluation.run and evaluation.run.record.simulated_shift:
        yield "Stress test: the scanner shift is simulated, and no real scanner made these images."
    if labelled and results.left_out:
        reasons = ", ".join(f"{count:,} with {why}" for why, count in results.left_out.items())
        yield f"Left out of the metrics: {reasons}."
    yield from _class_notes(results)
    yield from evaluation.notes


def _class_notes(results: Results) -> Iterator[str]:
    cohort = results.labelled
    patients = {
        name: results.bootstrap.patients_among(cohort.labels == index)
        for index, name in enumerate(cohort.classes)
    }
    absent = [f"'{name}'" for name, count in patients.items() if not count]
    if cohort and absent and cohort.positive is None:
        yield f"No case is labelled {some_of(absent)}; means are over the other classes."
    if rare := [f"'{name}'" for name, count in patients.items() if 0 < count < FEW_PATIENTS]:
        yield (
            f"Fewer than {FEW_PATIENTS} {cohort.unit}s are labelled {some_of(rare)}; "
            "intervals that rest on so few are rough."
        )
    if cohort.positive is None and results.evaluation.settings.prevalence is not None:
        yield "The stated prevalence is not used, because it needs two classes."
    if cohort and not cohort.scored("model").are_probabilities:
        yield "Scores lie outside 0 to 1, so calibration and net benefit are not estimated."
