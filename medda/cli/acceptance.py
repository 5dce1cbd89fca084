"""The commands that spend a site's labels: which cases to read, and where the threshold goes."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

import medda
from medda.cli.options import Column, Device, OtherPatients
from medda.cli.scoring import DecisionFolder, Finding, Goal, Labels
from medda.cli.summary import print_summary

Scores = Annotated[Path, Argument(help="A table of predictions, or a run folder.")]
Positive = Annotated[str | None, Option(help="The positive class of two.")]


def sample(
    scores: Scores,
    n: Annotated[int, Option("--n", help="How many patients to label.")],
    purpose: Annotated[str, Option("--for", metavar="PURPOSE", help="testing or training.")],
    out: Annotated[Path, Option(help="The worklist to write: .csv or .xlsx.")],
    goal: Goal = None,
    expect: Annotated[
        list[str] | None,
        Option(
            metavar="METRIC=VALUE",
            help="The true value to plan a goal for. By default halfway from the goal to 1.",
        ),
    ] = None,
    prevalence: Annotated[
        float | None, Option(help="The share of positive cases at the site, for the forecast.")
    ] = None,
    labels: Annotated[
        Path | None, Option(help="An earlier, shorter worklist, whose labels are copied in.")
    ] = None,
    positive: Positive = None,
    threshold: Annotated[float | None, Option(help="The threshold that will be tested.")] = None,
    decision: DecisionFolder = None,
    finding: Finding = None,
    column: Column = None,
    seed: Annotated[int, Option(help="For the draw.")] = 0,
) -> None:
    """Choose the patients to label, as a blinded worklist."""
    worklist = medda.sample(
        scores,
        n=n,
        purpose=purpose,
        out=out,
        goals=goal or (),
        expected=expect or (),
        prevalence=prevalence,
        labels=labels,
        positive=positive,
        threshold=threshold,
        decision=decision,
        finding=finding,
        columns=column,
        seed=seed,
    )
    print_summary(worklist.report)
    echo(f"\nWrote {out}. Fill in its label column, from the top down.")


def calibrate(
    scores: Scores,
    out: Annotated[Path, Option(help="A new folder for decision.json and any model.")],
    model: Annotated[
        Path | None, Option(help="The model that gave the scores. A new one is made from it.")
    ] = None,
    sensitivity: Annotated[float | None, Option(help="Guarantee this sensitivity.")] = None,
    specificity: Annotated[float | None, Option(help="Guarantee this specificity.")] = None,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Refit the probabilities to the labels.")
    ] = False,
    reference: Annotated[
        Path | None, Option(help="Without labels: scores from where the threshold was set.")
    ] = None,
    threshold: Annotated[
        float | None, Option(help="The present threshold. By default the model's.")
    ] = None,
    prevalence: Annotated[
        float | None, Option(help="With --reference: the share of positive cases at the site.")
    ] = None,
    same_prevalence: Annotated[
        bool, Option("--same-prevalence", help="With --reference: disease is as common in both.")
    ] = False,
    by: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Also set a threshold for each device. Repeatable."),
    ] = None,
    labels: Labels = None,
    finding: Finding = None,
    positive: Positive = None,
    column: Column = None,
    other_patients: OtherPatients = False,
    device: Device = "auto",
) -> None:
    """Set a site's own threshold, with labels or without."""
    result = medda.calibrate(
        scores,
        out=out,
        model=model,
        sensitivity=sensitivity,
        specificity=specificity,
        probabilities=probabilities,
        reference=reference,
        threshold=threshold,
        prevalence=prevalence,
        same_prevalence=same_prevalence,
        by=by or (),
        finding=finding,
        labels=labels,
        positive=positive,
        columns=column,
        other_patients=other_patients,
        device=device,
    )
    print_summary(result.report)
    echo(f"\nWrote {out / 'decision.json'}" + (f" and {out / 'model'}" if model else ""))
