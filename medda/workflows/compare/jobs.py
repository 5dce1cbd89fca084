"""One job of a comparison: every method on one task and seed, sharing data and baseline."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from medda.drift.embedding import embed
from medda.errors import InputError, MeddaError
from medda.files import OutputTakenError
from medda.methods import BASELINE
from medda.models.inference import case_logits
from medda.models.model import Model, load_model
from medda.models.network import Network
from medda.recipe.schema import Recipe
from medda.runs.run import Run, marked
from medda.runs.versioned import FORMAT_VERSION, read_document
from medda.tables import write_csv
from medda.training.trainer import TrainingLog
from medda.workflows.experiment import Experiment, Fitted
from medda.workflows.report import write_run_metrics
from medda.workflows.resuming import require_same_cases
from medda.workflows.train import run_recipe

EMBEDDED_CASES = 500

log = logging.getLogger(__name__)


class Trial(NamedTuple):
    """One run of a comparison."""

    task: str
    method: str
    seed: int
    run: Run

    @property
    def is_from_earlier_release(self) -> bool:
        return bool(read_document(self.run.record)["format_version"] < FORMAT_VERSION)

    def finished_seed(self) -> Run | None:
        """A finished run of this task and method, with any seed."""
        runs = map(Run, sorted(self.run.folder.parent.glob("seed-*")))
        return next((run for run in runs if run.is_finished), None)

    @property
    def embedding(self) -> Path:
        """t-SNE places of source and target cases: `x, y, site, label`. For the first seed."""
        return self.run.folder / "embedding.csv"

    @property
    def checkup_predictions(self) -> Path:
        """With `--oracle`: for each validation, the class predicted for each evaluated case."""
        return self.run.folder / "checkup_predictions"


Outcome = dict[Trial, str] | InputError
"""Why any run failed, or the whole job's refusal, which Slurm would mangle if it were raised."""


@dataclass(frozen=True)
class Job:
    recipes: dict[Trial, Recipe]
    """The source-only run comes first."""
    oracle: bool
    draws_embedding: bool

    def __str__(self) -> str:
        trial = next(iter(self.recipes))
        return f"{trial.task}, seed {trial.seed}"

    def __call__(self) -> Outcome:
        """Run what is unfinished."""
        try:
            return self._run_all()
        except InputError as refusal:
            return refusal

    def _run_all(self) -> dict[Trial, str]:
        first, recipe = next(iter(self.recipes.items()))
        experiment = Experiment.prepare(recipe)
        remedy = "Run `medda train` with each method, or give every domain one `finding`."
        experiment.study.labels.require_exclusive("`medda compare`", remedy)
        if not first.run.is_finished and (other := first.finished_seed()):
            require_same_cases(other, experiment.study)
        failures = {}
        for trial, recipe in self.recipes.items():
            try:
                self._run(experiment, trial, recipe)
            except OutputTakenError:
                raise
            except Exception as error:  # One run's failure must not cost the others.
                failures[trial] = describe(error)
                log.warning("That run failed: %s", failures[trial])
        return failures

    def _run(self, experiment: Experiment, trial: Trial, recipe: Recipe) -> None:
        def conclude(model: Model) -> None:
            write_run_metrics(trial.run.folder)
            if self.draws_embedding:
                write_csv(
                    marked(_embedding(experiment, model), experiment.study.synthetic),
                    trial.embedding,
                )

        def save_predictions(step: int, network: Network) -> None:
            logits = case_logits(network, experiment.evaluated)
            if not np.isfinite(logits).all():  # Diverged weights decide nothing.
                return
            table = pd.DataFrame(
                {"prediction": experiment.study.labels.decode(logits.argmax(axis=1))}
            )
            write_csv(table, trial.checkup_predictions / f"step-{step:06}.csv")

        was_finished = trial.run.is_finished
        observer = save_predictions if self.oracle else None
        run_recipe(recipe, trial.run, experiment, conclude=conclude, observer=observer)
        if was_finished and trial.method == BASELINE:
            _adopt_baseline(experiment, trial, recipe)


def describe(error: BaseException) -> str:
    return str(error) if isinstance(error, MeddaError) else f"{type(error).__name__}: {error}"


def _adopt_baseline(experiment: Experiment, trial: Trial, recipe: Recipe) -> None:
    model = load_model(trial.run.folder, device=experiment.hardware.device)
    encoder = model.encoder
    if encoder.side != experiment.encoder.side:
        raise OutputTakenError(
            f"The baseline in {trial.run.folder} sees images at {encoder.side} pixels, and new "
            f"runs of this backbone see them at {experiment.encoder.side}, so they cannot be "
            "compared. Choose another --out."
        )
    logged = pd.read_csv(trial.run.history) if trial.run.history.exists() else pd.DataFrame()
    history = logged.select_dtypes("number").to_dict("records")
    experiment.adopt_baseline(experiment.complete(recipe), Fitted(model, TrainingLog(history)))


def _embedding(experiment: Experiment, model: Model) -> pd.DataFrame:
    study = experiment.study
    assert study.source is not None
    assert experiment.source_test is not None
    at_source = model.at_site("source") if "source" in model.card.sites else model
    features = np.concatenate(
        [at_source.features(experiment.source_test), model.features(experiment.evaluated)]
    )
    parts = {"source": study.source.test, "target": study.evaluated}
    table = pd.concat(part.cases.table.assign(site=site) for site, part in parts.items())
    rows, points = embed(features, table["site"].to_numpy(), most=EMBEDDED_CASES)
    return table.iloc[rows][["site", "label"]].assign(x=points[:, 0], y=points[:, 1])
