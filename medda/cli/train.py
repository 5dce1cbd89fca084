import shlex
from typing import TYPE_CHECKING

import typer

from medda.cli import options

if TYPE_CHECKING:
    from medda.workflows.train import Run


def command(
    recipe: options.Recipe,
    data: options.Data = None,
    source: options.Source = None,
    target: options.Target = None,
    test: options.Test = None,
    column: options.Column = None,
    overrides: options.Overrides = None,
    out: options.RunOut = None,
    resume: options.Resume = False,
) -> None:
    """Train on the source, adapt to the target without its labels, and report both."""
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
        start = f"medda train --recipe {shlex.quote(recipe)}"
        typer.echo(
            f"SYNTHETIC results. For real data: `{start} --data DATASET` (see `medda download`), "
            f"or `{start} --source SITE_A --target SITE_B`."
        )


def print_run(run: "Run") -> None:
    from medda.cli.summary import print_report

    if run.report:
        print_report(run.report)
        typer.echo(f"The report is {run.folder / 'report.html'}")
