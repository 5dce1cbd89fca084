"""The commands that look at images or fetch them, and those on what medda holds."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option, echo

import medda
from medda.cli.options import Column, Device, Formats, MoreSteps
from medda.cli.summary import print_summary
from medda.cli.terminal import print_table
from medda.reporting.formats import DEFAULT_FORMATS


def audit(
    data: Annotated[list[Path], Argument(metavar="DATA [DATA...]", help="Folders or manifests.")],
    out: Annotated[Path, Option(help="A new folder for the report and its tables.")],
    formats: Formats = None,
    identifiers: Annotated[
        Literal["per_dataset", "per_site", "shared"],
        Option(help="Where equal patient identifiers mean one person."),
    ] = "per_dataset",
    finding: Annotated[
        str | None, Option(help="The finding to label by, in a table of several.")
    ] = None,
    column: Column = None,
    contact_sheet: Annotated[
        bool, Option("--contact-sheet", help="Also show a sample as the model will see it.")
    ] = False,
    recipe: Annotated[
        str | None, Option(help="The recipe whose preprocessing the contact sheet shows.")
    ] = None,
    show_names: Annotated[
        bool, Option("--show-names", help="Name files, folders and patients in the report.")
    ] = False,
) -> None:
    """Find leaks, duplicates, unreadable files and labels that need no anatomy to predict."""
    result = medda.audit(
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
    echo(f"\nWrote the report to {out}")


def shift(
    data: Annotated[
        list[Path],
        Argument(
            metavar="SOURCE TARGET [MORE...]",
            help="Folders or manifests. One is enough if it has a site column.",
        ),
    ],
    out: Annotated[Path, Option(help="A new folder for the report.")],
    formats: Formats = None,
    model: Annotated[
        Path | None,
        Option(help="A run or model folder: also see how its predictions change."),
    ] = None,
    site: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="A value of the site column. Repeat it: source, target, then any more.",
        ),
    ] = None,
    sample: Annotated[int, Option(help="The most images to measure of each site.")] = 2000,
    seed: Annotated[int, Option(help="For the sample, folds and permutations.")] = 0,
    column: Column = None,
    device: Device = "auto",
) -> None:
    """Is this site different, and how? Needs no labels."""
    result = medda.shift(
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
    echo(f"\nWrote the report to {out}")


def corrupt(
    data: Annotated[Path, Argument(help="A folder, one image, or a manifest.")],
    steps: Annotated[
        list[str],
        Option(
            "--with",
            metavar="STEP...",
            help="In order: NAME:SEVERITY, NAME:PARAMETER=VALUE, or a profile's name or file.",
        ),
    ],
    out: Annotated[Path, Option(help="A new folder for the copy.")],
    more: MoreSteps = None,
    seed: Annotated[int, Option(help="With a case's content, it fixes what is drawn.")] = 0,
    column: Column = None,
) -> None:
    """Write a copy of the images as a simulated scanner would have made them."""
    if more and len(steps) > 1:
        raise BadParameter("The order is unclear. Write --with once, or before every step.")
    result = medda.corrupt(data, [*steps, *(more or [])], out=out, seed=seed, columns=column)
    echo(f"Wrote {result.cases:,} corrupted case(s) to {result.folder}")
    echo(f"Their labels are in {result.manifest}, and what was drawn in {result.parameters}")
    echo(
        "Names and dates are gone from the images' headers. File and folder names, the manifest "
        "and any text in the pixels can still identify patients."
    )


def download(
    dataset: Annotated[
        str,
        Argument(
            help="kermany, ham10000, pneumoniamnist or dermamnist. For the others of "
            "`medda list datasets`, it says where to ask."
        ),
    ],
    out: Annotated[
        Path | None, Option(help="A new folder. By default, one in the working folder.")
    ] = None,
) -> None:
    """Fetch a public dataset, check it and unpack it."""
    result = medda.download(dataset, out)
    echo(f"The data is in {result.folder}. Train on it with:\n\n  {result.train_command}")


def cache(
    clear: Annotated[
        bool, Option("--clear", help="Delete it. Runs and your images are not touched.")
    ] = False,
) -> None:
    """Show or clear the cache of decoded images, features and the phantom."""
    from rich.filesize import decimal

    use = medda.cache(clear)
    total = decimal(sum(use.bytes_by_part.values()))
    if clear:
        echo(f"Freed {total} in {use.folder}")
        return
    echo(f"{total} in {use.folder} (set MEDDA_CACHE to move it; --clear empties it)")
    rows = [(part, decimal(size)) for part, size in use.bytes_by_part.items()]
    print_table(("Part", "Size"), rows)


def listing(
    kind: Annotated[str, Argument(help="methods, recipes, datasets or corruptions.")],
) -> None:
    """List what comes with medda."""
    print_table(["Name", "What it is"], medda.list(kind).items(), fit=False)
