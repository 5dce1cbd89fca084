from pathlib import Path
from typing import Annotated

import typer


def command(
    model: Annotated[Path, typer.Argument(help="A run folder, or its model/ folder.")],
    format: Annotated[str, typer.Option(help="onnx, or bundle for a MONAI bundle.")],
    out: Annotated[Path, typer.Option(help="The new ONNX file, or the new bundle folder.")],
    site: Annotated[
        str | None,
        typer.Option(help="Whose statistics to use, source or target. Default: the adapted site."),
    ] = None,
) -> None:
    """Write a model as ONNX or as a MONAI bundle."""
    from medda.workflows.export import export

    exported = export(model, format, out, site)
    typer.echo(f"Wrote {exported.path}\n{exported.description}")
