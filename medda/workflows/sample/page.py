"""What a worklist holds, and what its labels will be able to show."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from medda.errors import InputError
from medda.metrics.forecast import RESAMPLES, Forecast, assumed_probabilities, forecast
from medda.metrics.sample_size import cases_for_auc, cases_for_rate, trials_to_show
from medda.metrics.selection import Draw
from medda.metrics.weighting import Sampling, WeightedBootstrap
from medda.reporting import wording
from medda.reporting.clinical.cohort import Cohort
from medda.reporting.clinical.scores import Scores
from medda.reporting.document import Block, Cell, Document, Formatted, Paragraph, Section, Table

RARE = 0.05
USUAL_GOAL = 0.8
"""The sensitivity that confirmed positives are counted for, where no goal is given."""


def for_training(model: Scores, cohort: Cohort, cases: np.ndarray) -> Document:
    text = (
        f"The worklist has {cohort.select(cases)}, drawn at random from {cohort}. "
        "They are for `medda adapt --labelled`, and will never be tested on."
    )
    return _document(model, cohort, [Paragraph(text, "neutral")], {})


def for_testing(
    model: Scores,
    cohort: Cohort,
    draw: Draw,
    goals: Mapping[str, float],
    expected: Mapping[str, float],
    prevalence: float | None,
) -> Document:
    positive = cohort.label_space.positive
    if prevalence and positive is None:
        raise InputError("--prevalence needs two classes. Leave it out.")
    cases, places = cohort.cases_of(draw.chosen)
    chosen = cohort.select(cases)
    sampling = Sampling.of_strata(draw.strata[places], draw.sizes, places, places >= 0)
    probabilities = assumed_probabilities(cohort.scored("model"), prevalence)
    shares = probabilities.mean(axis=0)
    scored = chosen.scored("model")
    metrics = dict.fromkeys([*scored.rates, "balanced_accuracy", "auc", *goals])
    foreseen = forecast(
        scored,
        probabilities[cases],
        WeightedBootstrap(places, sampling, RESAMPLES),
        [metric for metric in metrics if ":" not in metric],
    )
    share = None if positive is None else float(shares[positive])
    truths = {metric: _hoped(metric, goal, expected) for metric, goal in goals.items()}
    needed: dict[str, int | None] = {}
    for name, goal in goals.items():
        metric, _, finding = name.partition(":")
        if finding:  # As for a random sample, which this one is at least as good as.
            own = shares[cohort.label_space.encode([finding])[0]]
            per_label = 1 - own if metric in ("specificity", "npv") else own
        else:
            per_label = one.trials / len(draw.chosen) if (one := foreseen[name]) else 0
        needed[name] = (
            math.ceil(trials_to_show(truths[name], goal) / per_label) if per_label else None
        )

    opening = f"The worklist has {chosen}, drawn from {cohort} in {len(draw.sizes)} strata."
    blocks: list[Block] = [Paragraph(opening, "neutral")]
    blocks += [
        Paragraph(_need(name, goals[name], truths[name], needed[name], chosen, cohort))
        for name in goals
    ]
    if share is not None:
        goal = goals.get("sensitivity", USUAL_GOAL)
        blocks += _rarity(
            share, prevalence is not None, goal, _hoped("sensitivity", goal, expected)
        )
    blocks.append(_precision(foreseen, share))
    results = {
        "prevalence": share,
        "widths": {metric: one and one.width for metric, one in foreseen.items()},
        "labels_needed": needed,
    }
    return _document(model, cohort, blocks, results)


def left_out(cohort: Cohort) -> list[str]:
    return [
        f"Left out: {wording.counted(len(labels), 'case')} ({reason})."
        for reason, labels in cohort.unscored.items()
    ]


def _document(
    model: Scores, cohort: Cohort, blocks: list[Block], results: dict[str, Any]
) -> Document:
    notes = [*left_out(cohort), *model.notes]
    if model.has_operating_point:
        notes.append(f"Decisions {model.decided[1]}.")
    section = Section("Worklist", [*blocks, *(Paragraph(note, "note") for note in notes)])
    return Document(
        "Worklist", str(cohort.label_space), model.table.is_synthetic, [section], results
    )


def _hoped(metric: str, goal: float, expected: Mapping[str, float]) -> float:
    """The true value to plan for: as stated, or else with half the errors that the goal allows."""
    if (truth := expected.get(metric, (1 + goal) / 2)) <= goal:
        raise InputError(
            f"--expect {metric}={truth:g} is no better than the goal of {goal:g}, and no number of "
            "labels can show such a model to meet it."
        )
    return truth


def _need(
    name: str, goal: float, truth: float, needed: int | None, chosen: Cohort, cohort: Cohort
) -> str:
    aim = f"To show {wording.goal(name, goal)} four times in five"
    aim += f", if it is truly {wording.level(name, truth)}"
    if needed is None:
        return f"{aim}, this worklist is far too short: it is unlikely to hold the cases needed."
    outlook = "This worklist is long enough."
    if needed > chosen.patient_count:
        outlook = "Raise --n." if needed <= cohort.patient_count else "That is more than there are."
    return f"{aim}, takes labels for about {wording.counted(needed, cohort.unit)}. {outlook}"


def _rarity(share: float, is_stated: bool, goal: float, truth: float) -> Iterator[Block]:
    remedy = (
        f"collect {trials_to_show(truth, goal):,} confirmed positives that were found without the "
        f"model, and report on them apart. That can show {wording.goal('sensitivity', goal)}, "
        f"if it is truly {wording.percent(truth)}."
    )
    if share < RARE:
        text = (
            f"At {wording.percent(share)}, disease is too rare for a sample to measure sensitivity"
        )
        yield Paragraph(
            f"{text}. Use this worklist for specificity. For sensitivity, {remedy}", "warning"
        )
    elif not is_stated:
        yield Paragraph(
            f"The scores suggest that {wording.percent(share)} of cases are positive, and at a new "
            f"site they can be far out: give --prevalence. If it is under {RARE:.0%}, {remedy}"
        )


def _precision(foreseen: Mapping[str, Forecast | None], share: float | None) -> Table:
    rows: list[list[Cell]] = [
        [
            wording.metric_title(metric),
            Formatted(one.width / 2, f"± {one.width / 2:.3f}") if one else "not estimable",
            _random_cases(metric, one, share) if one and one.width and share else None,
        ]
        for metric, one in foreseen.items()
    ]
    return Table(
        "precision",
        "The 95% intervals to expect.",
        ["Metric", "Half-width", "Random cases for the same"],
        rows,
        "A guide only: it takes the scores for the true probabilities.",
    )


def _random_cases(metric: str, one: Forecast, prevalence: float) -> int | None:
    value = min(
        one.value, 1 - one.width / 2
    )  # The formulas know no interval around a perfect score.
    if metric == "auc":
        return cases_for_auc(value, one.width, prevalence)
    counted = {"sensitivity": prevalence, "specificity": 1 - prevalence}.get(metric)
    return cases_for_rate(value, one.width / 2, counted) if counted else None
