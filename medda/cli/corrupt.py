"""`medda corrupt`."""

from pathlib import Path
from typing import Annotated

import typer

from medda.cli.options import Column

MoreSteps = Annotated[list[str] | None, typer.Argument(hidden=True, metavar="STEP")]
"""An option takes one value, so the rest of `--with a b c` arrives as arguments."""


def command(
    data: Annotated[Path, typer.Argument(help="A folder, one image, or a manifest.")],
    steps: Annotated[
        list[str],
        typer.Option(
            "--with",
            metavar="STEP...",
            help="In order: NAME:SEVERITY, NAME:PARAMETER=VALUE, or a profile's name or file.",
        ),
    ],
    out: Annotated[Path, typer.Option(help="A new folder for the copy.")],
    more: MoreSteps = None,
    seed: Annotated[int, typer.Option(help="With a case's content, it fixes what is drawn.")] = 0,
    column: Column = None,
) -> None:
    """Write a copy of the images as a simulated scanner would have made them."""
    from medda.workflows.corrupt import corrupt

    if more and len(steps) > 1:
        raise typer.BadParameter("The order is unclear. Write --with once, or before every step.")
    result = corrupt(data, [*steps, *(more or [])], out=out, seed=seed, columns=column)
    typer.echo(f"Wrote {result.cases:,} corrupted case(s) to {result.folder}")
    typer.echo(f"Their labels are in {result.manifest}, and what was drawn in {result.parameters}")
    typer.echo(
        "Names and dates are gone from the images' headers. File and folder names, the manifest "
        "and any text in the pixels can still identify patients."
    )
