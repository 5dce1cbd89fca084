"""`medda stress`."""

from pathlib import Path
from typing import Annotated

import typer

from medda.cli.corrupt import MoreSteps
from medda.cli.options import Column, Device, OtherPatients
from medda.cli.summary import Formats, print_summary


def command(
    model: Annotated[Path, typer.Argument(help="A run folder, or its model/ folder.")],
    data: Annotated[Path, typer.Argument(help="Labelled images: class folders or a manifest.")],
    out: Annotated[Path, typer.Option(help="A new folder for the report and its tables.")],
    more: MoreSteps = None,
    formats: Formats = None,
    corruptions: Annotated[
        list[str] | None,
        typer.Option(
            "--with",
            metavar="NAME...",
            help="Generators, each at all severities or as NAME:SEVERITY. By default, all that "
            "suit the model's modality.",
        ),
    ] = None,
    against: Annotated[
        Path | None, typer.Option(help="A second model to set beside it, such as RUN/baseline.")
    ] = None,
    floor: Annotated[
        list[str] | None,
        typer.Option(
            metavar="VALUE",
            help="The least acceptable value: one number for AUC, sensitivity and specificity, "
            "or METRIC=VALUE. Repeatable. 0.8 by default.",
        ),
    ] = None,
    site: Annotated[
        str | None,
        typer.Option(help="Whose normalisation statistics MODEL uses: source or target."),
    ] = None,
    seed: Annotated[int, typer.Option(help="For the corruptions and the intervals.")] = 0,
    column: Column = None,
    device: Device = "auto",
    other_patients: OtherPatients = False,
) -> None:
    """Find how much simulated scanner shift a model takes before it breaks."""
    from medda.reporting.formats import DEFAULT_FORMATS
    from medda.workflows.stress import stress

    if more and not corruptions:
        raise typer.BadParameter(f"Unexpected argument '{more[0]}'. Generators follow --with.")
    result = stress(
        model,
        data,
        out=out,
        formats=formats or DEFAULT_FORMATS,
        corruptions=[*(corruptions or []), *(more or [])],
        against=against,
        floor=floor or (),
        site=site,
        seed=seed,
        columns=column,
        device=device,
        other_patients=other_patients,
    )
    print_summary(result.report)
    typer.echo(f"\nWrote the report to {out}")
