"""What a reader is told first: the verdict, by its rule and in words, with its caveats."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, Self

import numpy as np

from medda.errors import some_of
from medda.metrics.comparison import IDENTICAL, Difference
from medda.metrics.estimate import ALPHA, Estimate
from medda.metrics.intervals import FEW_PATIENTS
from medda.reporting import wording
from medda.reporting.clinical.cohort import NOT_APPLICABLE, Role
from medda.reporting.clinical.evaluation import Evaluation
from medda.reporting.clinical.subgroups import find_column

Outcome = Literal["helped", "mixed", "harmed", "missed", "inconclusive"]
Measure = str | int
"""A metric's name or, for the sensitivity of one of several classes, that class's index."""

MUST_NOT_FALL = ("auc", "balanced_accuracy")
RATES = ("sensitivity", "specificity")
MOST_CLASSES_NAMED = 3
NEAR_CHANCE = 0.15

OPENINGS: dict[Outcome | None, str] = {
    "helped": "Adaptation helped",
    "mixed": "The result is mixed",
    "harmed": "Adaptation harmed",
    "missed": "The model misses its goal",
    "inconclusive": "The result is inconclusive",
}


class Verdict(NamedTuple):
    outcome: Outcome | None
    """None when there is neither a baseline to judge against nor a missed goal."""
    sentence: str = ""
    falls: Sequence[Measure] = ()
    rises: Sequence[Measure] = ()
    """Both are the significant changes, the primary endpoint first."""


class Goal(NamedTuple):
    """The sensitivity or specificity that the threshold was set to reach."""

    metric: str
    wanted: float
    met: bool | None

    @classmethod
    def of(cls, evaluation: Evaluation) -> Self | None:
        if evaluation.run is None or (decision := evaluation.run.card.decision).wanted is None:
            return None
        reached = evaluation.metrics("model")[decision.rule].value
        met = None if reached is None else reached >= decision.wanted
        return cls(decision.rule, decision.wanted, met)


def verdict_on(evaluation: Evaluation) -> Verdict:
    if not evaluation.labelled:
        if evaluation.has_baseline:
            reason = "no evaluated case has a label, so help or harm cannot be measured"
            return Verdict("inconclusive", f"The result is inconclusive: {reason}.")
        return Verdict(None, "No evaluated case has a label, so performance cannot be measured.")
    if evaluation.has_baseline:
        return _against_baseline(evaluation, missed_goal(evaluation))
    return _alone(evaluation, missed_goal(evaluation))


def missed_goal(evaluation: Evaluation) -> Goal | None:
    goal = Goal.of(evaluation)
    # An acceptance goal for the same metric is judged by its bounds, and outranks this one.
    is_missed = goal and goal.met is False and goal.metric not in evaluation.acceptance
    return goal if is_missed else None


def judge(
    differences: Mapping[str, Difference],
    by_class: Mapping[int, Difference],
    primary_endpoint: str,
    missed: Goal | None = None,
) -> Verdict:
    """The rule: no gain hides a fall or a missed goal. `by_class` holds sensitivities."""
    decisive = (primary_endpoint, *MUST_NOT_FALL)
    # Among several classes, the mean sensitivity is the balanced accuracy under another name.
    watched = (*decisive, *(RATES[1:] if by_class else RATES))
    changes: dict[Measure, Difference] = {name: differences[name] for name in watched}
    changes.update(by_class.items())
    falls = [measure for measure, one in changes.items() if _significant(measure, one) < 0]
    rises = [measure for measure, one in changes.items() if _significant(measure, one) > 0]

    outcome: Outcome
    if set(falls) & set(decisive) or (missed and missed.metric in falls):
        outcome = "harmed"
    elif falls:
        is_offset = rises and (differences["balanced_accuracy"].value or 0) >= 0
        outcome = "mixed" if is_offset else "harmed"
    elif missed:
        outcome = "mixed" if rises else "missed"
    else:
        outcome = "helped" if primary_endpoint in rises else "inconclusive"
    return Verdict(outcome, falls=falls, rises=rises)


def _deciding_p(measure: Measure, difference: Difference) -> float | None:
    """A metric's fall is not corrected: that other models were tried makes it no less a harm."""
    is_fall = isinstance(measure, str) and (difference.value or 0) < 0
    return difference.p if is_fall else difference.adjusted_p


def _significant(measure: Measure, difference: Difference) -> float:
    p = _deciding_p(measure, difference)
    return (difference.value or 0) if p is not None and p < ALPHA else 0


def _alone(evaluation: Evaluation, missed: Goal | None) -> Verdict:
    primary = evaluation.settings.primary_endpoint
    level = _level(primary, evaluation)
    if missed is None and evaluation.is_internal:
        held_out = f"held-out {evaluation.cohort.unit}s of the source"
        return Verdict(None, f"Internal validation on {held_out}: {level}.")
    if missed is None:
        return Verdict(None, f"{wording.capitalised(level)}, with no baseline to compare.")
    clauses = [_shortfall(missed, evaluation), *[level] * (primary != missed.metric)]
    return Verdict("missed", f"{OPENINGS['missed']}: {'; '.join(clauses)}.")


def _against_baseline(evaluation: Evaluation, missed: Goal | None) -> Verdict:
    """One sentence, bad news first: falls, the missed goal, then gains."""
    primary, differences = evaluation.settings.primary_endpoint, evaluation.differences["model"]
    outcome, _, falls, rises = judge(differences, evaluation.class_differences, primary, missed)
    clauses = [_changes(falls, "fell", evaluation)] if falls else []
    clauses += [_shortfall(missed, evaluation)] if missed else []
    if all(one.method == IDENTICAL or one.value is None for one in differences.values()):
        clauses.append(f"the predictions are the baseline's, and {_level(primary, evaluation)}")
    elif outcome in ("inconclusive", "missed"):
        clauses.append(_change(primary, "went", evaluation))
    elif rises:
        if outcome == "helped" and _no_better_than(0.5, evaluation.metrics("model")["auc"]):
            outcome, clauses = "inconclusive", ["the model may be at chance"]
        gains = [one for one in rises if isinstance(one, str)] or rises
        clauses.append(("but " if clauses else "") + _changes(gains, "rose", evaluation))
    return Verdict(outcome, f"{OPENINGS[outcome]}: {'; '.join(clauses)}.", falls, rises)


def _level(metric: str, evaluation: Evaluation) -> str:
    estimate = evaluation.metrics("model")[metric]
    value = "not estimable" if estimate.value is None else wording.with_limits(estimate)
    return f"{wording.metric_name(metric)} is {value}"


def _shortfall(goal: Goal, evaluation: Evaluation) -> str:
    return f"{_level(goal.metric, evaluation)}, which misses the wanted {goal.wanted:g}"


def _changes(measures: Sequence[Measure], verb: str, evaluation: Evaluation) -> str:
    """The first in full, the others in brief, and of the classes those that moved most."""
    metrics = [one for one in measures if isinstance(one, str)]
    classes = [one for one in measures if isinstance(one, int)]
    classes.sort(key=lambda index: -abs(evaluation.class_differences[index].value or 0))
    named: list[Measure] = [*metrics, *classes[:MOST_CLASSES_NAMED]]
    clauses = [_change(one, verb, evaluation, brief=one != named[0]) for one in named]
    if rest := len(classes[MOST_CLASSES_NAMED:]):
        clauses.append(f"it {verb} for {rest} more of the classes")
    return wording.listed(clauses)


def _change(measure: Measure, verb: str, evaluation: Evaluation, *, brief: bool = False) -> str:
    roles: tuple[Role, ...] = ("baseline", "model")
    if isinstance(measure, str):
        name, difference = wording.metric_name(measure), evaluation.differences["model"][measure]
        before, after = (evaluation.metrics(role)[measure] for role in roles)
    else:
        name = f"sensitivity for '{evaluation.label_space.classes[measure]}'"
        difference = evaluation.class_differences[measure]
        before, after = (evaluation.per_class[measure][role]["sensitivity"] for role in roles)
    if difference.value is None:
        return f"{name} is {difference.method}"
    change = f"{name} {verb} from {wording.point(before)} to {wording.point(after)}"
    if (p := _deciding_p(measure, difference)) is None:
        return f"{change} ({difference.method})"
    kind, shown = "p" if p == difference.p else "Holm-adjusted p", wording.p_value(p)
    test = f"{kind} {shown if shown.startswith('<') else f'= {shown}'}"
    size = f"difference {wording.point(difference)}, 95% CI {wording.limits(difference)}; "
    return f"{change} ({'' if brief else size}{test})"


def warnings(evaluation: Evaluation) -> Iterator[str]:
    cohort, classes = evaluation.cohort, evaluation.label_space.classes
    for role, output in reversed(cohort.outputs.items()):
        is_constant = len(cohort) > 1 and np.ptp(output.predictions) == 0
        if is_constant:
            yield (
                f"{output.title}: EVERY PREDICTION IS THE SAME. All {len(cohort):,} cases were "
                f"called '{classes[output.predictions[0]]}'."
            )
        yield from _chance_warning(evaluation, role, is_constant)
    if cohort.classes_present == 1:
        name = classes[evaluation.labelled.labels[0]]
        yield f"Every labelled case is '{name}', so most metrics cannot be estimated."
    yield from case_warnings(evaluation)


def case_warnings(evaluation: Evaluation) -> Iterator[str]:
    if refused := evaluation.left_out.get(NOT_APPLICABLE):
        which = wording.by_class(evaluation.left_out_by_class[NOT_APPLICABLE])
        yield (
            f"The model gave no decision for {wording.counted(refused, 'case')}{which}, which it "
            "took for images of another kind. They are in no metric, and need a reader."
        )
    for name in evaluation.settings.subgroups:
        if find_column(name, evaluation.cohort.columns) is None:
            yield f"The cases have no subgroup column '{name}', so it is not reported."


def _chance_warning(evaluation: Evaluation, role: Role, is_constant: bool) -> Iterator[str]:
    if (present := evaluation.cohort.classes_present) < 2:
        return
    metrics, title = evaluation.metrics(role), evaluation.title(role)
    auc, accuracy = metrics["auc"], metrics["balanced_accuracy"]
    if _no_better_than(0.5, auc):
        verb = "is" if _is_near(0.5, auc) else "may be"
        yield f"{title} {verb} no better than chance: AUC {wording.with_limits(auc)}."
    elif not is_constant and _no_better_than(1 / present, accuracy):
        verb = "decides" if _is_near(1 / present, accuracy) else "may decide"
        figure = wording.with_limits(accuracy)
        yield f"{title} {verb} no better than chance: balanced accuracy {figure}."


def _no_better_than(chance: float, estimate: Estimate) -> bool:
    """Whether the interval, or the value where there is none, reaches down to chance."""
    lowest = estimate.value if estimate.low is None else estimate.low
    return lowest is not None and lowest <= chance


def _is_near(chance: float, estimate: Estimate) -> bool:
    """Otherwise the figure is good, and only its interval reaches down to chance."""
    return (estimate.value or 0) < chance + NEAR_CHANCE


def notes(evaluation: Evaluation) -> Iterator[str]:
    """How the results may be read."""
    yield from case_notes(evaluation)
    yield from _class_notes(evaluation)
    yield from evaluation.notes


def case_notes(evaluation: Evaluation) -> Iterator[str]:
    if evaluation.is_internal:
        yield (
            f"These are held-out {evaluation.cohort.unit}s of the source, so this is internal "
            "validation. Performance at another site may be lower."
        )
    if evaluation.run and evaluation.run.record.transductive:
        yield (
            "Transductive result: adaptation saw images of these patients, without their labels. "
            "Performance on new images from the site may be lower."
        )
    if evaluation.run and evaluation.run.record.simulated_shift:
        yield "Stress test: the scanner shift is simulated, and no real scanner made these images."
    if evaluation.labelled and evaluation.left_out:
        reasons = (wording.left_out(count, why) for why, count in evaluation.left_out.items())
        yield f"Left out of the metrics: {', '.join(reasons)}."
    if evaluation.labelled and evaluation.cohort.sampling:
        yield (
            f"The {evaluation.cohort.unit}s were sampled with unequal chances. Metrics and curves "
            "are weighted to describe the whole site; counts are those of the sample."
        )


def _class_notes(evaluation: Evaluation) -> Iterator[str]:
    cohort, label_space = evaluation.labelled, evaluation.label_space
    names = [f"'{name}'" for name in label_space.classes]
    patients = [cohort.of_class(label).patient_count for label in range(len(names))]
    absent = [names[label] for label in label_space.averaged if not patients[label]]
    if cohort and absent:
        yield f"No case is labelled {some_of(absent)}; means are over the other classes."
    if rare := [name for name, n in zip(names, patients, strict=True) if 0 < n < FEW_PATIENTS]:
        yield (
            f"Fewer than {FEW_PATIENTS} {cohort.unit}s are labelled {some_of(rare)}; "
            "intervals that rest on so few are widened, or left out."
        )
    if evaluation.settings.prevalence != evaluation.extras.prevalence:
        yield "The stated prevalence is not used, because it needs two classes."
    if cohort and not cohort.scored("model").are_probabilities:
        yield "Scores lie outside 0 to 1, so calibration and net benefit are not estimated."
