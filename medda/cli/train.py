import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from medda.cli import options

if TYPE_CHECKING:
    from medda.runs.run import Run


def command(
    recipe: Annotated[str | None, typer.Option(help=f"{options.RECIPE} By default, none.")] = None,
    data: options.Data = None,
    source: options.Source = None,
    target: options.Target = None,
    test: options.Test = None,
    column: options.Column = None,
    overrides: options.Overrides = None,
    out: options.RunOut = None,
    resume: options.Resume = False,
) -> None:
    """Train on the source, adapt to the target without its labels, and report both.

    Without a target, it trains and reports the source model alone.
    """
    from medda.workflows.train import train

    run = train(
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
    print_run(run)
    if run.report and run.report.synthetic:
        start = f"medda train --recipe {shlex.quote(recipe or 'pneumonia_dsan.yaml')}"
        typer.echo(
            f"SYNTHETIC results. For real data: `{start} --data DATASET` (see `medda download`), "
            f"or `{start} --source SITE_A --target SITE_B`."
        )


def print_run(run: "Run") -> None:
    from medda.cli.summary import print_summary

    if run.report:
        print_summary(run.report)
        typer.echo(f"The report is {run.folder / 'report.html'}")
