"""`medda shift`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from medda.cli.options import Column, Device
from medda.cli.terminal import print_notes, print_table


def command(
    data: Annotated[
        list[Path],
        typer.Argument(
            metavar="SOURCE TARGET [MORE...]",
            help="Folders or manifests. One is enough if it has a site column.",
        ),
    ],
    out: Annotated[Path, typer.Option(help="A new folder for shift.html and shift.json.")],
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
    from medda.reporting.shift_tables import (
        PREDICTION_HEADER,
        headline_rows,
        pair_rows,
        prediction_rows,
    )
    from medda.workflows.shift import shift

    result = shift(
        *data,
        out=out,
        model=model,
        sites=site or (),
        sample=sample,
        seed=seed,
        columns=column,
        device=device,
    )
    content: dict[str, Any] = result.as_dict()
    typer.echo(result.verdict)
    print_table(("Measure", "Value"), (row[:2] for row in headline_rows(content)))
    for one in result.comparison.differences:
        if one.differs:
            typer.echo(f"- {one.sentence} ({one.quantity}: {one.source:.3g} to {one.target:.3g})")
    for tag in result.comparison.tags:
        if tag.differs:
            typer.echo(f"- {tag.title}: {tag.source} at the source; {tag.target} at the target.")
    if result.pairs:
        print_table(("Site", "Against", "Site AUC", "p", "Differs in"), pair_rows(content))
    if result.outlook:
        print_table(PREDICTION_HEADER, prediction_rows(content["model"]))
        for warning in result.outlook.warnings:
            typer.echo(f"Warning: {warning}")
        typer.echo(content["model"]["caveat"])
        if result.outlook.card.synthetic:
            typer.echo("The model is SYNTHETIC: its predictions have no clinical meaning.")
    print_notes(result.notes)
    typer.echo(f"Wrote {out / 'shift.html'} and {out / 'shift.json'}")
