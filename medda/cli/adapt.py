from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from medda.cli import options
from medda.cli.train import print_run


def command(
    model: options.Model,
    target: Annotated[Path, Argument(help="The new site's images; labels are not needed.")],
    method: Annotated[str, Option(help="adabn, tent or shot.")] = "adabn",
    test: options.Test = None,
    overrides: options.Overrides = None,
    out: options.RunOut = None,
    resume: options.Resume = False,
) -> None:
    """Adapt a finished model to a new site, without the source's images."""
    from medda.workflows.adapt import adapt

    changes = overrides or ()
    print_run(
        adapt(model, target, method=method, test=test, overrides=changes, out=out, resume=resume)
    )
