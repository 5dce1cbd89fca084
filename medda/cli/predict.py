from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from medda.cli import options


def command(
    model: options.Model,
    images: Annotated[list[Path], Argument(help="Image files, folders or manifests.")],
    out: Annotated[Path, Option(help="The CSV file to write.")],
    site: options.Site = None,
    dicom_sr: Annotated[
        Path | None,
        Option(help="Also write a DICOM structured report per image here. They name the patient."),
    ] = None,
    column: options.Column = None,
    device: options.Device = "auto",
) -> None:
    """Write a model's probabilities and decisions for any images.

    Images that cannot be read are listed, the rest are scored, and the exit status is 2.
    """
    from medda.workflows.predict import predict

    table = predict(
        model, images, out=out, site=site, dicom_sr=dicom_sr, columns=column, device=device
    )
    counts = ", ".join(f"{n:,} {name}" for name, n in table["prediction"].value_counts().items())
    echo(f"Wrote {out}: {counts}.")
