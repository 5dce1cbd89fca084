"""`medda report`."""

from pathlib import Path
from typing import Annotated

import typer

from medda.cli.options import Column, Device
from medda.cli.summary import Formats, print_summary


def _table_option(text: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(help=f"{text} For a table only.")
    return option


def command(
    predictions: Annotated[Path, typer.Argument(help="A run folder, or a table of predictions.")],
    out: Annotated[Path, typer.Option(help="A new folder for the report.")],
    formats: Formats = None,
    baseline: Annotated[
        Path | None, typer.Option(help="Another model's table of the same cases, to compare with.")
    ] = None,
    subgroup: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="A column to break results down by. Repeatable."),
    ] = None,
    prevalence: Annotated[
        float | None, typer.Option(help="Also give PPV and NPV at this prevalence.")
    ] = None,
    resamples: Annotated[
        int | None, typer.Option(help="Bootstrap resamples.", show_default="2000")
    ] = None,
    gradcam: Annotated[
        bool,
        typer.Option("--gradcam", help="Show a run's most confident errors. Adds patient images."),
    ] = False,
    device: Device = "auto",
    positive: Annotated[str | None, _table_option("The positive class of two.")] = None,
    threshold: Annotated[float | None, _table_option("The lowest positive score.")] = None,
    primary_endpoint: Annotated[
        str | None, _table_option("The metric that decides the verdict; auc unless given.")
    ] = None,
    column: Column = None,
    label_column: Annotated[str | None, _table_option("Short for --column label=NAME.")] = None,
    score_column: Annotated[str | None, _table_option("Short for --column score=NAME.")] = None,
    prediction_column: Annotated[
        str | None, _table_option("Short for --column prediction=NAME.")
    ] = None,
    patient_column: Annotated[str | None, _table_option("Short for --column patient=NAME.")] = None,
) -> None:
    """Write the clinical report of a run, or of any model's predictions."""
    from medda.reporting.formats import DEFAULT_FORMATS
    from medda.workflows.report import report

    document = report(
        predictions,
        out=out,
        formats=formats or DEFAULT_FORMATS,
        baseline=baseline,
        positive=positive,
        threshold=threshold,
        primary_endpoint=primary_endpoint,
        columns=column,
        label_column=label_column,
        score_column=score_column,
        prediction_column=prediction_column,
        patient_column=patient_column,
        subgroups=subgroup or (),
        prevalence=prevalence,
        resamples=resamples,
        gradcam=gradcam,
        device=device,
    )
    print_summary(document)
    typer.echo(f"\nWrote the report to {out}")
