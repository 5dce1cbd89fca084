"""The `medda` command: each module parses arguments, calls one workflow and prints.

Workflows are imported inside the commands, so that `medda --help` answers at once.
"""

import sys
from collections.abc import Sequence
from importlib import import_module

import typer

from medda.allocator import reuse_freed_memory
from medda.cli.terminal import show_log
from medda.errors import InputError, MeddaError

COMMANDS = (
    "train", "predict", "evaluate", "report", "audit", "shift", "corrupt", "stress",
    "adapt", "compare", "export", "download", "cache", "list",
)  # fmt: skip

app = typer.Typer(
    help="Move a medical image classifier to another site's scanner, without that site's labels.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for name in COMMANDS:
    app.command(name)(import_module(f"medda.cli.{name}").command)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command; a failure that medda can explain is one message, not a traceback."""
    reuse_freed_memory()
    try:
        with show_log():
            app(arguments, prog_name="medda")
    except MeddaError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(error.exit_status)
    except OSError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(InputError.exit_status)
