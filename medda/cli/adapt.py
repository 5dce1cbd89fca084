from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from medda.cli import options
from medda.cli.train import print_run


def command(
    model: options.Model,
    target: Annotated[Path, Argument(help="The new site's images; labels are not needed.")],
    method: Annotated[
        str, Option(help="auto (only where it is safe), adabn, tent or shot.")
    ] = "auto",
    test: options.Test = None,
    column: options.Column = None,
    other_patients: options.OtherPatients = False,
    overrides: options.Overrides = None,
    out: options.RunOut = None,
    resume: options.Resume = False,
) -> None:
    """Adapt a finished model to a new site, without the source's images."""
    from medda.workflows.adapt import adapt

    run = adapt(
        model,
        target,
        method=method,
        test=test,
        columns=column,
        other_patients=other_patients,
        overrides=overrides or (),
        out=out,
        resume=resume,
    )
    print_run(run)
