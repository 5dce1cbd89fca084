"""`medda audit`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from medda.cli.options import Column
from medda.cli.summary import Formats, print_summary


def command(
    data: Annotated[
        list[Path], typer.Argument(metavar="DATA [DATA...]", help="Folders or manifests.")
    ],
    out: Annotated[Path, typer.Option(help="A new folder for the report and its tables.")],
    formats: Formats = None,
    identifiers: Annotated[
        Literal["per_dataset", "per_site", "shared"],
        typer.Option(help="Where equal patient identifiers mean one person."),
    ] = "per_dataset",
    finding: Annotated[
        str | None, typer.Option(help="The finding to label by, in a table of several.")
    ] = None,
    column: Column = None,
    contact_sheet: Annotated[
        bool, typer.Option("--contact-sheet", help="Also show a sample as the model will see it.")
    ] = False,
    recipe: Annotated[
        str | None, typer.Option(help="The recipe whose preprocessing the contact sheet shows.")
    ] = None,
    show_names: Annotated[
        bool, typer.Option("--show-names", help="Name files, folders and patients in the report.")
    ] = False,
) -> None:
    """Find leaks, duplicates, unreadable files and labels that need no anatomy to predict."""
    from medda.reporting.formats import DEFAULT_FORMATS
    from medda.workflows.audit import audit

    result = audit(
        *data,
        out=out,
        formats=formats or DEFAULT_FORMATS,
        identifiers=identifiers,
        finding=finding,
        columns=column,
        recipe=recipe,
        contact_sheet=contact_sheet,
        show_names=show_names,
    )
    print_summary(result.report)
    typer.echo(f"\nWrote the report to {out}")
