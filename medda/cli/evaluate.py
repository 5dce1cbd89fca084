from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from medda.cli import options


def command(
    model: options.Model,
    data: Annotated[Path, Argument(help="Class folders, or a manifest with labels.")],
    out: Annotated[Path, Option(help="A new folder for the results.")],
    site: options.Site = None,
) -> None:
    """Score a model on labelled images, at its stored threshold."""
    from medda.cli.summary import print_report
    from medda.workflows.evaluate import evaluate

    print_report(evaluate(model, data, out=out, site=site))
    echo(f"The report is {out / 'report.html'}")
