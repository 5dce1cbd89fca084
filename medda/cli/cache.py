"""`medda cache`."""

from typing import Annotated

import typer

from medda.cli.terminal import print_table


def command(
    clear: Annotated[
        bool, typer.Option("--clear", help="Delete it. Runs and your images are not touched.")
    ] = False,
) -> None:
    """Show or clear the cache of decoded images, features and the phantom."""
    from rich.filesize import decimal

    from medda.workflows.cache import cache

    use = cache(clear)
    total = decimal(sum(use.bytes_by_part.values()))
    if clear:
        typer.echo(f"Freed {total} in {use.folder}")
        return
    typer.echo(f"{total} in {use.folder} (set MEDDA_CACHE to move it; --clear empties it)")
    rows = [(part, decimal(size)) for part, size in use.bytes_by_part.items()]
    print_table(("Part", "Size"), rows)
