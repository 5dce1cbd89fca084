"""`medda compare`: methods × seeds × tasks, in one table."""

import os
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from medda.devices import device_kind
from medda.errors import InputError
from medda.files import OutputTakenError, require_unused, working_in
from medda.methods import BASELINE, METHODS, create_method
from medda.methods.options import check_needs
from medda.names import NamedColumns
from medda.recipe.loading import Overrides, with_overrides
from medda.recipe.schema import Recipe
from medda.reporting.formats import check_formats
from medda.runs.run import Run
from medda.runs.versioned import RESTORE
from medda.workflows.objects import takes_objects
from medda.workflows.train import Place, recipe_with_data

if TYPE_CHECKING:
    import pandas as pd

    from medda.reporting.document import Document
    from medda.workflows.compare.jobs import Job, Trial
    from medda.workflows.resuming import Identity

LOGS = "logs"
COMPARISON_FORMATS = ("html", "markdown", "latex", *(["pdf"] if find_spec("typst") else []))


@dataclass(frozen=True)
class Comparison:
    folder: Path
    runs: "pd.DataFrame"
    """A row per run: its metrics, their differences from its baseline, or why it failed."""
    report: "Document"


@takes_objects(images=["data", "source", "target", "test"])
def compare(
    recipe: str | Path,
    *,
    methods: str | Sequence[str],
    out: str | Path,
    seeds: int = 1,
    data: Place = None,
    source: Place = None,
    target: Place = None,
    test: Place = None,
    columns: NamedColumns = None,
    overrides: Overrides = (),
    all_pairs: bool = False,
    oracle: bool = False,
    formats: str | Sequence[str] = COMPARISON_FORMATS,
    jobs: int = 1,
    slurm: Mapping[str, Any] | None = None,
) -> Comparison:
    """Run source-only and each method. Repeat the call to go on, or to add methods or seeds.

    `jobs` above 1 starts processes, so a script must call this under `if __name__ == "__main__"`.
    """
    if min(seeds, jobs) < 1:
        raise InputError("--seeds and --jobs count from 1.")
    if "TORCHELASTIC_RUN_ID" in os.environ:
        raise InputError(
            "torchrun shares out one training. For a comparison use --jobs or --slurm."
        )
    formats = check_formats(formats)
    base = recipe_with_data(recipe, overrides, data, source, target, test, columns)
    if slurm is None:
        device_kind(base.train.device)
    listed = methods.split(",") if isinstance(methods, str) else methods
    names = [*dict.fromkeys([BASELINE, *(METHODS.check(n.strip()) for n in listed if n.strip())])]
    for name in names:
        check_needs(name, base)
    tasks, folder = _tasks(base, Path(recipe).stem, all_pairs), Path(out).expanduser()
    with working_in(folder):
        if is_new := not (record := folder / "comparison.json").exists():
            require_unused(folder)

        from medda.workflows.compare.jobs import Job  # Loads torch.
        from medda.workflows.compare.page import write_comparison
        from medda.workflows.resuming import Identity

        identity = Identity(_typed(base), oracle=oracle)
        if not is_new:
            started = Identity.read(record, RESTORE)
            started.require_same(identity, folder)
            identity = started
        _check_methods(base, names)
        work = [
            Job(_recipes(task, settings, names, seed, folder, identity), oracle, seed == base.seed)
            for task, settings in tasks.items()
            for seed in range(base.seed, base.seed + seeds)
        ]
        if is_new:
            identity.write(record)
        try:
            failures = _run(work, folder, jobs, slurm)
        except InputError:
            if is_new and not (folder / "runs").exists():  # The corrected command may use it.
                record.unlink()
                shutil.rmtree(folder / LOGS, ignore_errors=True)
            raise
        trials = [trial for job in work for trial in job.recipes]
        return Comparison(folder, *write_comparison(trials, failures, folder, formats))


def _tasks(base: Recipe, name: str, all_pairs: bool) -> dict[str, Recipe]:
    tasks = {name: base.data}
    if all_pairs:
        tasks = {" to ".join(pair): data for pair, data in base.data.pairs().items()}
    for data in tasks.values():
        if data.has_paths or all_pairs:
            data.require_present()
            if not data.has_target:
                raise InputError("No target images are given. Give --target, or data.target.")
    return {task: base.model_copy(update={"data": data}) for task, data in tasks.items()}


def _typed(recipe: Recipe) -> Recipe:
    """Its method's options as numbers and flags, however they were written."""
    checked = create_method(recipe.method).settings.options
    return recipe.changed("method", **{key: checked.get(key) for key in recipe.method.options})


def _recipes(
    task: str, base: Recipe, methods: Iterable[str], seed: int, folder: Path, comparison: "Identity"
) -> dict["Trial", Recipe]:
    from medda.workflows.compare.jobs import Trial

    home = folder / "runs" / re.sub(r"\W+", "_", task)
    return {
        Trial(
            task, method, seed, Run(home / method / f"seed-{seed}")
        ): comparison.with_its_defaults(
            with_overrides(base, {"method.name": method, "seed": seed, "train.baseline": True})
        )
        for method in methods
    }


def _check_methods(base: Recipe, names: Iterable[str]) -> None:
    from medda.models.model import starting_encoder

    model = base.model
    encoder = starting_encoder(model.backbone, model.image_size, model.freeze, model.weights)
    for name in names:
        recipe = with_overrides(base, {"method.name": name})
        create_method(recipe.method).check(recipe, encoder)


def _run(
    work: Sequence["Job"], folder: Path, processes: int, slurm: Mapping[str, Any] | None
) -> dict["Trial", str]:
    from medda.workflows.compare.executors import here, in_processes, on_slurm
    from medda.workflows.compare.jobs import describe

    if slurm is not None:
        pending = on_slurm(work, slurm, folder / LOGS)
    else:
        pending = in_processes(work, processes) if processes > 1 else here(work)
    failures: dict[Trial, str] = {}
    errors = []
    with closing(pending):  # No job may outlast the lock on the folder.
        for job, wait in zip(work, pending, strict=True):
            try:
                if isinstance(outcome := wait(), InputError):
                    raise outcome
                failures |= outcome
            except OutputTakenError:
                raise
            except Exception as error:  # The job never started, or its process died.
                errors.append(error)
                # After bad input, nothing vouches for its finished runs either.
                is_refused = isinstance(error, InputError)
                lost = [one for one in job.recipes if is_refused or not one.run.is_finished]
                failures |= dict.fromkeys(lost, describe(error))
    if len(errors) == len(work) and isinstance(errors[0], InputError):
        raise errors[0]
    return failures
