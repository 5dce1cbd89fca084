"""What a board asks first, in plain words: which model, where, on whom, and was it good enough."""

from collections import Counter
from collections.abc import Iterator

import pandas as pd

from medda.errors import some_of
from medda.metrics.goals import Acceptance
from medda.metrics.sample_size import trials_without_error
from medda.reporting import wording
from medda.reporting.clinical.evaluation import Evaluation
from medda.reporting.clinical.sections.participants import Site, evaluated_sites, sites_of
from medda.reporting.document import Block, Bullets, Cell, Paragraph, Table, Tone

DIGEST_LENGTH = 12
MOST_SITES_NAMED = 12


def goals(evaluation: Evaluation) -> Iterator[Block]:
    if not (judged := evaluation.acceptance):
        return
    counts = Counter(one.verdict for one in judged.values())
    if len(counts) > 1:
        tally = (f"{counts[v]} {v}" for v in ("missed", "undecided", "met") if v in counts)
        lead = f"Of {len(judged)} goals: {', '.join(tally)}."
    else:
        subject = {1: "The goal is", 2: "Both goals are"}.get(len(judged))
        lead = f"{subject or f'All {len(judged)} goals are'} {next(iter(counts))}."
    tone: Tone = "bad" if counts["missed"] else "neutral" if counts["undecided"] else "good"
    yield Bullets([_goal_in_words(*one, evaluation) for one in judged.items()], tone, lead)


def _goal_in_words(name: str, one: Acceptance, evaluation: Evaluation) -> str:
    opening = f"{wording.capitalised(wording.goal(name, one.goal))}: {one.verdict}."
    if one.value is None or one.low is None or one.high is None:
        least = wording.counted(trials_without_error(one.goal), evaluation.cohort.unit)
        return (
            f"{opening} The labels include no case to measure it on, and it takes {least} or more."
        )
    value, low, high = (wording.level(name, x) for x in (one.value, one.low, one.high))
    if one.verdict != "undecided":
        bound = f"at least {low}" if one.verdict == "met" else f"at most {high}"
        return f"{opening} It is {value}, and with 95% confidence {bound}."
    outlook = "It is too close to the goal for more labels to settle it."
    if one.more_labels:
        more = wording.counted(one.more_labels, f"more {evaluation.cohort.unit}")
        outlook = f"If that holds, labels for about {more} would settle it."
    return f"{opening} It is {value}, but could be from {low} to {high}. {outlook}"


def goal_table(evaluation: Evaluation) -> Iterator[Table]:
    rows: list[list[Cell]] = [
        [
            ": ".join([wording.metric_title(name.partition(":")[0]), *name.split(":", 1)[1:]]),
            *(one.goal, one.value, one.low, one.high, one.verdict, one.more_labels),
        ]
        for name, one in evaluation.acceptance.items()
    ]
    if rows:
        yield Table(
            "goals",
            f"{evaluation.title('model')} against its goals.",
            ["Metric", "Goal", "Value", "Lower bound", "Upper bound", "Verdict", "More labels"],
            rows,
            "Each bound is one-sided, at 95%. More labels, drawn as these were, would settle an "
            "undecided goal four times in five if the value is the true one.",
        )


def in_plain_words(evaluation: Evaluation) -> Iterator[Block]:
    metrics = evaluation.metrics("model")
    found, cleared = (metrics[name].value for name in ("sensitivity", "specificity"))
    if found is None or cleared is None:
        return
    if name := evaluation.label_space.positive_class:
        yield Paragraph(
            f"Of every 100 positive cases ('{name}'), the model flags {_in_100(found)}. Of every "
            f"100 others, it wrongly flags {_in_100(1 - cleared)}."
        )
    else:
        yield Paragraph(f"Of every 100 cases of a class, the model names {_in_100(found)} rightly.")


def _in_100(share: float) -> str:
    return wording.percent(share)[:-1] if min(share, 1 - share) < 0.01 else f"{100 * share:.0f}"


def particulars(evaluation: Evaluation) -> Table:
    settings, run, labelled = evaluation.settings, evaluation.run, evaluation.labelled
    facts = {"Model": _model(evaluation), "Intended use": settings.intended_use or "Not stated."}
    source = sites_of(run.cases_of("source"), settings.source_name) if run else []
    if source or settings.source_name:
        facts["Developed at"] = _names(source, evaluation) if source else settings.source_name or ""
    if run and run.is_adapted and len(target := run.cases_of("target")):
        facts["Adapted to"] = _names(sites_of(target, settings.site_name), evaluation)
    facts["Tested at" if labelled else "Applied at"] = _names(
        evaluated_sites(evaluation), evaluation
    )
    if labelled:
        counts = pd.Series(labelled.label_space.decode(labelled.labels)).value_counts()
        facts["Tested on"] = f"{labelled}{wording.by_class(counts.to_dict())}"
    rows = [[item, text] for item, text in facts.items()]
    return Table("particulars", "What was evaluated.", ["Item", "Details"], rows)


def _model(evaluation: Evaluation) -> str:
    name, run = evaluation.settings.model_name, evaluation.run
    threshold = evaluation.cohort.outputs["model"].threshold
    parts = [name or (run.backbone if run else "Not named; its scores were given as a table")]
    if run and run.card.weights_sha256:
        parts.append(f"weights {run.card.weights_sha256[:DIGEST_LENGTH]}")
    if threshold is not None:
        parts.append(f"threshold {threshold:.4g}")
    return "; ".join(parts)


def _names(sites: list[Site], evaluation: Evaluation) -> str:
    least = evaluation.settings.smallest_group if sites[1:] else 0
    names = [site.name for site in sites if site.name and site.patients >= least]
    if not names:
        return "Not named."
    if others := len(sites) - len(names):
        names.append(f"{others:,} small or not recorded")
    return some_of(names, MOST_SITES_NAMED, "; ")
