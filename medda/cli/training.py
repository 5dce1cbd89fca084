"""The commands that make models."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, echo

import medda
from medda.cli.options import (
    FORMATS,
    RECIPE,
    Column,
    Data,
    Model,
    OtherPatients,
    Overrides,
    Recipe,
    Resume,
    RunOut,
    Source,
    Target,
    Test,
)
from medda.cli.summary import print_summary

if TYPE_CHECKING:
    from medda.runs.run import Run


def train(
    recipe: Annotated[str | None, Option(help=f"{RECIPE} By default, none.")] = None,
    data: Data = None,
    source: Source = None,
    target: Target = None,
    test: Test = None,
    column: Column = None,
    overrides: Overrides = None,
    out: RunOut = None,
    resume: Resume = False,
) -> None:
    """Train on the source, adapt to the target without its labels, and report both.

    Without a target, it trains and reports the source model alone.
    """
    run = medda.train(
        recipe,
        data=data,
        source=source,
        target=target,
        test=test,
        columns=column,
        overrides=overrides or (),
        out=out,
        resume=resume,
    )
    _print_run(run)
    if run.report and run.report.synthetic:
        start = f"medda train --recipe {shlex.quote(recipe or 'pneumonia_dsan.yaml')}"
        echo(
            f"SYNTHETIC results. For real data: `{start} --data DATASET` (see `medda download`), "
            f"or `{start} --source SITE_A --target SITE_B`."
        )


def adapt(
    model: Model,
    target: Annotated[Path, Argument(help="The new site's images; labels are not needed.")],
    method: Annotated[str, Option(help="auto, adabn, tent or shot.")] = "auto",
    labelled: Annotated[
        Path | None,
        Option(help="A few of the site's cases with labels. Their patients are never scored."),
    ] = None,
    prevalence: Annotated[
        float | None,
        Option(help="The positive class's share at the site, such as 0.05. Places the threshold."),
    ] = None,
    test: Test = None,
    column: Column = None,
    other_patients: OtherPatients = False,
    overrides: Overrides = None,
    out: RunOut = None,
    resume: Resume = False,
) -> None:
    """Adapt a finished model to a new site, without the source's images."""
    run = medda.adapt(
        model,
        target,
        method=method,
        labelled=labelled,
        prevalence=prevalence,
        test=test,
        columns=column,
        other_patients=other_patients,
        overrides=overrides or (),
        out=out,
        resume=resume,
    )
    _print_run(run)


def compare(
    recipe: Recipe,
    methods: Annotated[str, Option(help="Names with commas between. source_only is always run.")],
    out: Annotated[Path, Option(help="A new folder, or an earlier comparison's to go on with.")],
    seeds: Annotated[int, Option(help="How many seeds, counting up from the recipe's.")] = 1,
    data: Data = None,
    source: Source = None,
    target: Target = None,
    test: Test = None,
    column: Column = None,
    overrides: Overrides = None,
    all_pairs: Annotated[
        bool, Option("--all-pairs", help="Run every ordered pair of the recipe's domains.")
    ] = False,
    oracle: Annotated[
        bool,
        Option("--oracle", help="Also show the best validation by target labels, as papers do."),
    ] = False,
    formats: Annotated[
        list[str] | None,
        Option(
            "--format", metavar="NAME,...", help=FORMATS, show_default="html,markdown,latex,pdf"
        ),
    ] = None,
    jobs: Annotated[int, Option(help="How many local processes share the work.")] = 1,
    slurm: Annotated[
        list[str] | None,
        Option(
            metavar="KEY=VALUE", help="Submit to Slurm, such as slurm_partition=gpu. Repeatable."
        ),
    ] = None,
) -> None:
    """Run several methods and seeds, and set them against source-only."""
    from medda.recipe.loading import parse_overrides
    from medda.workflows.compare import COMPARISON_FORMATS

    comparison = medda.compare(
        recipe,
        methods=methods,
        out=out,
        seeds=seeds,
        data=data,
        source=source,
        target=target,
        test=test,
        columns=column,
        overrides=overrides or (),
        all_pairs=all_pairs,
        oracle=oracle,
        formats=formats or COMPARISON_FORMATS,
        jobs=jobs,
        slurm={key: _typed(value) for key, value in parse_overrides(slurm).items()}
        if slurm
        else None,
    )
    print_summary(comparison.report)
    echo(f"Wrote the comparison to {out}")
    if comparison.runs["error"].notna().any():
        raise Exit(1)


def _typed(value: object) -> object:
    return int(value) if isinstance(value, str) and value.isdecimal() else value


def _print_run(run: "Run") -> None:

    if run.report:
        print_summary(run.report)
        echo(f"The report is {run.folder / 'report.html'}")
