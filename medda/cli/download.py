"""`medda download`."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    dataset: Annotated[
        str,
        typer.Argument(
            help="kermany, ham10000, pneumoniamnist or dermamnist. For the others of "
            "`medda list datasets`, it says where to ask."
        ),
    ],
    out: Annotated[
        Path | None, typer.Option(help="A new folder. By default, one in the working folder.")
    ] = None,
) -> None:
    """Fetch a public dataset, check it and unpack it."""
    from medda.workflows.download import download

    result = download(dataset, out)
    typer.echo(f"The data is in {result.folder}. Train on it with:\n\n  {result.train_command}")
