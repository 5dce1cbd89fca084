"""What a reader must be told first: the verdict, warnings, and how the results may be read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from medda.errors import some_of
from medda.metrics.comparison import IDENTICAL
from medda.metrics.estimate import Estimate
from medda.metrics.intervals import FEW_PATIENTS
from medda.metrics.verdict import Goal, Measure, Outcome, deciding_p, judge, no_better_than
from medda.reporting import wording
from medda.reporting.evaluation import Role
from medda.reporting.results import Results
from medda.reporting.subgroups import find_column

MOST_CLASSES_NAMED = 3
NEAR_CHANCE = 0.15

_OPENINGS = {
    "helped": "Adaptation helped",
    "mixed": "The result is mixed",
    "harmed": "Adaptation harmed",
    "missed": "The model misses its goal",
    "inconclusive": "The result is inconclusive",
}


class Verdict(NamedTuple):
    outcome: Outcome | None
    """None when there is neither a baseline to judge against nor a missed goal."""
    sentence: str
    falls: Sequence[Measure] = ()
    rises: Sequence[Measure] = ()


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
    goal = results.evaluation.run.goal if results.evaluation.run else None
    missed = goal if goal and goal.is_missed(results.metrics("model")) else None
    return _against_baseline(results, missed) if has_baseline else _alone(results, missed)


def _alone(results: Results, missed: Goal | None) -> Verdict:
    primary = results.evaluation.settings.primary_endpoint
    level = _level(primary, results)
    if missed is None:
        return Verdict(None, f"{wording.capitalised(level)}, with no baseline to compare.")
    clauses = [_shortfall(missed, results), *[level] * (primary != missed.metric)]
    return Verdict("missed", f"{_OPENINGS['missed']}: {'; '.join(clauses)}.")


def _against_baseline(results: Results, missed: Goal | None) -> Verdict:
    """One sentence, bad news first: falls, the missed goal, then gains."""
    primary, differences = (
        results.evaluation.settings.primary_endpoint,
        results.differences["model"],
    )
    outcome, falls, rises = judge(differences, results.class_differences, primary, missed)
    clauses = [_changes(falls, "fell", results)] if falls else []
    clauses += [_shortfall(missed, results)] if missed else []
    if all(one.method == IDENTICAL or one.value is None for one in differences.values()):
        clauses.append(f"the predictions are the baseline's, and {_level(primary, results)}")
    elif outcome in ("inconclusive", "missed"):
        clauses.append(_change(primary, "went", results))
    elif rises:
        if outcome == "helped" and no_better_than(0.5, results.metrics("model")["auc"]):
            outcome, clauses = "inconclusive", ["the model may be at chance"]
        gains = [one for one in rises if isinstance(one, str)] or rises
        clauses.append(("but " if clauses else "") + _changes(gains, "rose", results))
    return Verdict(outcome, f"{_OPENINGS[outcome]}: {'; '.join(clauses)}.", falls, rises)


def _level(metric: str, results: Results) -> str:
    estimate = results.metrics("model")[metric]
    value = "not estimable" if estimate.value is None else wording.with_limits(estimate)
    return f"{wording.metric_name(metric)} is {value}"


def _shortfall(goal: Goal, results: Results) -> str:
    return f"{_level(goal.metric, results)}, which misses the wanted {goal.wanted:g}"


def _changes(measures: Sequence[Measure], verb: str, results: Results) -> str:
    """The first in full, the others in brief, and of the classes those that moved most."""
    metrics = [one for one in measures if isinstance(one, str)]
    classes = [one for one in measures if isinstance(one, int)]
    classes.sort(key=lambda index: -abs(results.class_differences[index].value or 0))
    named: list[Measure] = [*metrics, *classes[:MOST_CLASSES_NAMED]]
    clauses = [_change(one, verb, results, brief=one != named[0]) for one in named]
    if rest := len(classes[MOST_CLASSES_NAMED:]):
        clauses.append(f"it {verb} for {rest} more of the classes")
    return wording.listed(clauses)


def _change(measure: Measure, verb: str, results: Results, *, brief: bool = False) -> str:
    roles: tuple[Role, ...] = ("baseline", "model")
    if isinstance(measure, str):
        name, difference = wording.metric_name(measure), results.differences["model"][measure]
        before, after = (results.metrics(role)[measure] for role in roles)
    else:
        name = f"sensitivity for '{results.labelled.classes[measure]}'"
        difference = results.class_differences[measure]
        before, after = (results.assessments[r].per_class[measure]["sensitivity"] for r in roles)
    if difference.value is None:
        return f"{name} is {difference.method}"
    change = f"{name} {verb} from {wording.point(before)} to {wording.point(after)}"
    if (p := deciding_p(measure, difference)) is None:
        return f"{change} ({difference.method})"
    kind, shown = "p" if p == difference.p else "Holm-adjusted p", wording.p_value(p)
    test = f"{kind} {shown if shown.startswith('<') else f'= {shown}'}"
    size = f"difference {wording.point(difference)}, 95% CI {wording.limits(difference)}; "
    return f"{change} ({'' if brief else size}{test})"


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
    auc, accuracy = metrics["auc"], metrics["balanced_accuracy"]
    if no_better_than(0.5, auc):
        verb = "is" if _is_near(0.5, auc) else "may be"
        yield f"{title} {verb} no better than chance: AUC {wording.with_limits(auc)}."
    elif not is_constant and no_better_than(1 / present, accuracy):
        verb = "decides" if _is_near(1 / present, accuracy) else "may decide"
        figure = wording.with_limits(accuracy)
        yield f"{title} {verb} no better than chance: balanced accuracy {figure}."


def _is_near(chance: float, estimate: Estimate) -> bool:
    """Otherwise the figure is good, and only its interval reaches down to chance."""
    return (estimate.value or 0) < chance + NEAR_CHANCE


def _notes(results: Results) -> Iterator[str]:
    evaluation, labelled = results.evaluation, results.labelled
    if evaluation.run and evaluation.run.record.transductive:
        yield (
            "Transductive result: adaptation saw images of these patients, without their labels. "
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
            "intervals that rest on so few are widened, or left out."
        )
    if cohort.positive is None and results.evaluation.settings.prevalence is not None:
        yield "The stated prevalence is not used, because it needs two classes."
    if cohort and not cohort.scored("model").are_probabilities:
        yield "Scores lie outside 0 to 1, so calibration and net benefit are not estimated."
