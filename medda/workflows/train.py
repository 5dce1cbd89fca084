"""`medda train`: a source model, its adaptation to the target, and the comparison of the two."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from medda.data.paths import locate
from medda.errors import InputError
from medda.recipe.loading import Overrides, load_recipe
from medda.recipe.schema import Recipe
from medda.runs.folder import RunFolder
from medda.workflows.running.claim import choose_folder
from medda.workflows.running.phantom import SYNTHETIC_NOTICE

if TYPE_CHECKING:
    from medda.reporting.document import Report
    from medda.training.fitting import Fitted
    from medda.workflows.running.task import Task

Place = str | Path | None
NamedColumns = Mapping[str, str] | Iterable[str] | None
"""A manifest's own columns by role, or `ROLE=NAME` strings."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    """A finished run. In a notebook it shows its report's summary."""

    folder: Path
    report: "Report | None"
    """`report.results` is the content of metrics.json. Under torchrun, only rank 0 has it."""

    def _repr_html_(self) -> str:
        """The report's summary and where the run is, for a notebook."""
        summary = self.report._repr_html_() if self.report else ""
        return f"{summary}<p>Run folder: <code>{escape(str(self.folder))}</code></p>"


def train(
    recipe: str | Path,
    *,
    data: Place = None,
    source: Place = None,
    target: Place = None,
    test: Place = None,
    columns: NamedColumns = None,
    overrides: Overrides = (),
    out: Place = None,
    resume: bool = False,
) -> Run:
    """Train and adapt by a recipe: a YAML file, or the name of a shipped one.

    With no images named here or in the recipe, it runs on the SYNTHETIC phantom.
    """
    settings = recipe_with_data(recipe, overrides, data, source, target, test, columns)
    if settings.data.has_paths:
        settings.data.require_complete()
    folder = choose_folder(out, Path(recipe).stem, resume)

    from medda.workflows.running.task import prepare_task

    return run_and_report(prepare_task(settings), settings, folder)


def recipe_with_data(
    recipe: str | Path,
    overrides: Overrides,
    data: Place,
    source: Place,
    target: Place,
    test: Place,
    columns: NamedColumns = None,
) -> Recipe:
    """The recipe with the command line applied. Quick: nothing heavy is imported."""
    loaded = load_recipe(recipe, overrides)
    given = {"--data": data, "--source": source, "--target": target, "--test": test}
    for option, path in given.items():
        if path is not None and not (str(path).strip() and locate(path).exists()):
            raise InputError(f"{option} '{path}' does not exist. Give a folder or a manifest.")
    images = loaded.data.with_paths(data, source, target, test)
    if columns:
        from medda.tables.columns import parse_columns  # Loads pandas.

        images = images.with_columns(parse_columns(columns))
    loaded = loaded.model_copy(update={"data": images})
    if not loaded.data.has_paths:
        log.info(SYNTHETIC_NOTICE)
    return loaded


def run_and_report(
    task: "Task", recipe: Recipe, folder: RunFolder, original: "Fitted | None" = None
) -> Run:
    from medda.workflows.report import write_run_report
    from medda.workflows.running.execution import execute

    hardware, reports = task.bench.hardware, []
    folder = hardware.agree(folder)
    log.info("Run folder: %s. Hardware: %s.", folder.root, hardware.describe())

    def conclude(_: object = None) -> None:
        reports.append(write_run_report(folder.root))

    try:
        execute(task, recipe, folder, conclude=conclude, original=original)
    except KeyboardInterrupt:
        log.warning("Stopped. Repeat the command with --resume to go on in %s.", folder.root)
        raise
    if hardware.is_main and not reports:
        conclude()
    return Run(folder.root, reports[0] if reports else None)
