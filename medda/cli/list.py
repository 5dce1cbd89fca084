from typing import Annotated

from typer import Argument

from medda.cli.terminal import print_table


def command(
    kind: Annotated[str, Argument(help="methods, recipes, datasets or corruptions.")],
) -> None:
    """List what comes with medda."""
    from medda.workflows import listing

    print_table(["Name", "What it is"], listing.list(kind).items(), fit=False)
