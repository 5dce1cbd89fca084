from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from medda.cli import options


def command(
    model: options.Model,
    data: Annotated[Path, Argument(help="Class folders, or a manifest with labels.")],
    out: Annotated[Path, Option(help="A new folder for the results.")],
    site: options.Site = None,
    column: options.Column = None,
    device: options.Device = "auto",
    exclude_seen: Annotated[
        bool,
        Option(
            "--exclude-seen", help="Leave out the images and patients that the model learnt from."
        ),
    ] = False,
    other_patients: options.OtherPatients = False,
) -> None:
    """Score a model on labelled images, at its stored threshold."""
    from medda.cli.summary import print_report
    from medda.workflows.evaluate import evaluate

    report = evaluate(
        model,
        data,
        out=out,
        site=site,
        columns=column,
        device=device,
        exclude_seen=exclude_seen,
        other_patients=other_patients,
    )
    print_report(report)
    echo(f"The report is {out / 'report.html'}")
