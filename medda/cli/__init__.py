"""The `medda` command: each of its commands parses arguments, calls one workflow and prints.

Workflows are imported on first use, so that `medda --help` answers at once.
"""

import atexit
import gc
import sys
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

import medda
from medda.allocator import reuse_freed_memory
from medda.cli import acceptance, datasets, scoring, service, training
from medda.cli.importing import import_model
from medda.cli.terminal import show_log
from medda.cores import wait_without_spinning
from medda.errors import InputError, MeddaError

OBJECTS_BETWEEN_COLLECTIONS = 20_000  # At Python's own rate, they take a sixth of the start.
COMMANDS: dict[str, Callable[..., None]] = {
    "train": training.train,
    "import": import_model,
    "predict": scoring.predict,
    "evaluate": scoring.evaluate,
    "report": scoring.report,
    "sample": acceptance.sample,
    "calibrate": acceptance.calibrate,
    "audit": datasets.audit,
    "shift": datasets.shift,
    "corrupt": datasets.corrupt,
    "stress": scoring.stress,
    "adapt": training.adapt,
    "compare": training.compare,
    "serve": service.serve,
    "monitor": service.monitor,
    "export": scoring.export,
    "download": datasets.download,
    "cache": datasets.cache,
    "list": datasets.listing,
}

app = typer.Typer(
    help="Move a medical image classifier to another site's scanner, without that site's labels.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Typer's boxed help gives every flag a value, <bool>.
)
for name, command in COMMANDS.items():
    app.command(name, short_help=(command.__doc__ or "").partition("\n")[0])(command)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"medda {medda.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
    trust: Annotated[
        list[str] | None,
        typer.Option(metavar="MODULE:FUNCTION", help="Let this code build an imported model."),
    ] = None,
) -> None:
    """The options that come before a command."""
    if trust:
        context.with_resource(medda.trusting(*trust))


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command; a failure that medda can explain is one message, not a traceback."""
    reuse_freed_memory()
    wait_without_spinning()
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # Collecting the libraries' objects would only delay the exit.
    try:
        with show_log():
            app(arguments, prog_name="medda")
    except MeddaError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(error.exit_status)
    except OSError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(InputError.exit_status)
