"""`medda shift`."""

from pathlib import Path
from typing import Annotated

import typer

from medda.cli.options import Column, Device
from medda.cli.summary import Formats, print_summary


def command(
    data: Annotated[
        list[Path],
        typer.Argument(
            metavar="SOURCE TARGET [MORE...]",
            help="Folders or manifests. One is enough if it has a site column.",
        ),
    ],
    out: Annotated[Path, typer.Option(help="A new folder for the report.")],
    formats: Formats = None,
    model: Annotated[
        Path | None,
        typer.Option(help="A run or model folder: also see how its predictions change."),
    ] = None,
    site: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A value of the site column. Repeat it: source, target, then any more.",
        ),
    ] = None,
    sample: Annotated[int, typer.Option(help="The most images to measure of each site.")] = 2000,
    seed: Annotated[int, typer.Option(help="For the sample, folds and permutations.")] = 0,
    column: Column = None,
    device: Device = "auto",
) -> None:
    """Is this site different, and how? Needs no labels."""
    from medda.reporting.formats import DEFAULT_FORMATS
    from medda.workflows.shift import shift

    result = shift(
        *data,
        out=out,
        formats=formats or DEFAULT_FORMATS,
        model=model,
        sites=site or (),
        sample=sample,
        seed=seed,
        columns=column,
        device=device,
    )
    print_summary(result.report)
    typer.echo(f"\nWrote the report to {out}")
