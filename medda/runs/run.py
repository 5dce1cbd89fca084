"""A run: a folder that is written once, and read by everything."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from html import escape
from itertools import count, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Self

from medda.errors import InputError
from medda.files import PARTIAL, require_unused, working_in
from medda.runs.card import CARD_FILE

if TYPE_CHECKING:
    import pandas as pd

    from medda.reporting.clinical.report import Report

DEFAULT_HOME = Path("runs")
SYNTHETIC = "SYNTHETIC"


@dataclass(frozen=True)
class Run:
    """What `train` and `adapt` write; `evaluate` writes the same, less what training makes.

    In a notebook it shows its report's summary.
    """

    folder: Path
    report: "Report | None" = field(default=None, compare=False)
    """Of a run that was just made; under torchrun, only rank 0 has it. `report.results` is the
    content of metrics.json."""

    @classmethod
    def to_write(cls, out: str | Path | None, name: str, resume: bool) -> Self:
        """A new run, or one to resume. Without `out`: runs/NAME, runs/NAME-2 and so on."""
        if out is None:
            candidates = (DEFAULT_HOME / (f"{name}-{n}" if n > 1 else name) for n in count(1))
            taken = list(takewhile(Path.exists, candidates))
            fresh = DEFAULT_HOME / (f"{name}-{len(taken) + 1}" if taken else name)
            out = taken[-1] if resume and taken else fresh
        run = cls(Path(out).expanduser())
        if run._is_unfinished and not resume:
            with working_in(run.folder):  # If that run is still going, this says so instead.
                raise InputError(
                    f"{run.folder} holds an unfinished run. Add --resume, or choose another --out."
                )
        if not (resume and (run._is_unfinished or run.is_finished)):
            require_unused(run.folder)
        return run

    @classmethod
    def around(cls, model: Path) -> Self | None:
        """The run that this model folder, its own or its baseline's, still lies in."""
        model = model.resolve()
        runs = (cls(folder) for folder in model.parents[:2])
        homes = (run for run in runs if model in (run.model, run.baseline.model))
        return next((run for run in homes if run.cases.is_file() and run.recipe.is_file()), None)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Be the folder's only writer. The run is finished when the block ends."""
        with working_in(self.folder):
            if not self.checkpoints.is_dir():
                require_unused(self.folder)  # Another command may have filled it meanwhile.
            yield
            for left_by_killed_run in list(self.folder.rglob(PARTIAL)):
                left_by_killed_run.unlink()
            shutil.rmtree(self.checkpoints)

    @property
    def is_finished(self) -> bool:
        return self.record.is_file() and not self.checkpoints.exists()

    @property
    def baseline(self) -> "Run":
        """It has a model, a history and predictions of its own."""
        return Run(self.folder / "baseline")

    @property
    def model(self) -> Path:
        return self.folder / "model"

    @property
    def card(self) -> Path:
        return self.model / CARD_FILE

    @property
    def predictions(self) -> Path:
        """For the evaluated cases; `label` is empty where it is unknown."""
        return self.folder / "predictions.csv"

    @property
    def source_predictions(self) -> Path:
        """For the source's test split. Absent when the run had no source images."""
        return self.folder / "source_predictions.csv"

    @property
    def history(self) -> Path:
        """A `step` column, then losses and selection scores. Absent when nothing was trained."""
        return self.folder / "history.csv"

    @property
    def adabn_predictions(self) -> Path:
        """The baseline with the target's normalisation statistics."""
        return self.baseline.folder / "adabn_predictions.csv"

    @property
    def recipe(self) -> Path:
        return self.folder / "recipe.yaml"

    @property
    def record(self) -> Path:
        return self.folder / "run.json"

    @property
    def cases(self) -> Path:
        """`path, patient, site, label, domain, split, excluded`, then subgroup columns."""
        return self.folder / "cases.csv"

    @property
    def metrics(self) -> Path:
        return self.folder / "metrics.json"

    @property
    def checkpoints(self) -> Path:
        """Present only while the run is unfinished."""
        return self.folder / "checkpoints"

    @property
    def identity(self) -> Path:
        """The settings and images that the checkpoints belong to."""
        return self.checkpoints / "identity.json"

    @property
    def _is_unfinished(self) -> bool:
        """A run deletes its checkpoints, so another program's folder of that name must not pass."""
        if not self.checkpoints.is_dir():
            return False
        saved = (path for path in self.checkpoints.iterdir() if not path.match(PARTIAL))
        is_empty = all(path.name == "lock" for path in saved)
        return is_empty or self.identity.exists() or (self.recipe.exists() and self.cases.exists())

    def _repr_html_(self) -> str:
        summary = self.report._repr_html_() if self.report else ""
        return f"{summary}<p>Run folder: <code>{escape(str(self.folder))}</code></p>"


def marked(table: "pd.DataFrame", synthetic: bool) -> "pd.DataFrame":
    """Every row says so when it comes from the phantom."""
    return table.assign(provenance=SYNTHETIC) if synthetic else table
