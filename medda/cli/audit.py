"""`medda audit`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from medda.cli.options import Column
from medda.cli.terminal import print_notes, print_table


def command(
    data: Annotated[
        list[Path], typer.Argument(metavar="DATA [DATA...]", help="Folders or manifests.")
    ],
    out: Annotated[Path, typer.Option(help="A new folder for audit.html and its tables.")],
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
        bool, typer.Option("--show-names", help="Name files, folders and patients in audit.html.")
    ] = False,
) -> None:
    """Find leaks, duplicates, unreadable files and labels that need no anatomy to predict."""
    from medda.workflows.audit import audit

    results = audit(
        *data,
        out=out,
        identifiers=identifiers,
        finding=finding,
        columns=column,
        recipe=recipe,
        contact_sheet=contact_sheet,
        show_names=show_names,
    ).results
    rows = [
        (part.name, f"{part.images:,}", f"{part.patients:,}" if part.patients else "unknown")
        for part in results.parts
    ]
    print_table(("Set", "Images", "Lesions" if results.unit == "lesion" else "Patients"), rows)
    typer.echo("Found:" if results.findings else "No problem was found.")
    for sentence in results.findings:
        typer.echo(f"- {sentence}")
    print_notes(results.limits)
    typer.echo(f"Wrote {out / 'audit.html'}. duplicates.csv and problems.csv name the files.")
