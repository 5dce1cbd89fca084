"""One job of a comparison: every method on one task and seed, sharing data and baseline."""

import logging
from dataclasses import dataclass

import numpy as np
import pandas as pd

from medda.drift.embedding import embed
from medda.errors import InputError, MeddaError
from medda.files import OutputTakenError
from medda.methods import BASELINE
from medda.models.encoder import Encoder
from medda.models.inference import case_logits
from medda.models.model import Model, load_model
from medda.models.network import Network
from medda.recipe.loading import recipe_text
from medda.recipe.schema import Recipe
from medda.runs.comparison import Trial
from medda.tables import write_csv
from medda.training.fitting import Fitted
from medda.workflows.report import write_run_metrics
from medda.workflows.running.execution import execute
from medda.workflows.running.predictions import marked
from medda.workflows.running.staleness import require_same_cases
from medda.workflows.running.task import Task, prepare_task

EMBEDDED_CASES = 500

Outcome = dict[Trial, str] | InputError
"""Why any run failed, or the whole job's refusal, which Slurm would mangle if it were raised."""

log = logging.getLogger(__name__)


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
        task = prepare_task(recipe)
        if not first.folder.is_finished and (other := first.finished_seed()):
            require_same_cases(other, task)
        failures = {}
        for trial, recipe in self.recipes.items():
            log.info("Run folder: %s.", trial.root)
            try:
                self._run(task, trial, recipe)
            except OutputTakenError:
                raise
            except Exception as error:  # One run's failure must not cost the others.
                failures[trial] = describe(error)
                log.warning("That run failed: %s", failures[trial])
        return failures

    def _run(self, task: Task, trial: Trial, recipe: Recipe) -> None:
        def conclude(result: Fitted) -> None:
            write_run_metrics(trial.root)
            if self.draws_embedding:
                write_csv(
                    marked(_embedding(task, result.model), task.bench.synthetic), trial.embedding
                )

        def save_predictions(step: int, network: Network) -> None:
            logits = case_logits(network, task.evaluated.inputs)
            if not np.isfinite(logits).all():  # Diverged weights decide nothing.
                return
            predicted = logits.argmax(axis=1)
            table = pd.DataFrame({"prediction": np.array(task.bench.data.classes)[predicted]})
            write_csv(table, trial.checkup_predictions / f"step-{step:06}.csv")

        was_finished = trial.folder.is_finished
        observer = save_predictions if self.oracle else None
        execute(task, recipe, trial.folder, conclude=conclude, observer=observer)
        if was_finished and trial.method == BASELINE:
            _adopt_baseline(task, trial, recipe)


def describe(error: BaseException) -> str:
    return str(error) if isinstance(error, MeddaError) else f"{type(error).__name__}: {error}"


def _adopt_baseline(task: Task, trial: Trial, recipe: Recipe) -> None:
    model = load_model(trial.root, device=task.bench.hardware.device)
    encoder = model.network.encoder
    assert isinstance(encoder, Encoder)
    if encoder.side != task.bench.encoder.side:
        raise OutputTakenError(
            f"The baseline in {trial.root} sees images at {encoder.side} pixels, and new runs of "
            f"this backbone see them at {task.bench.encoder.side}, so they cannot be compared. "
            "Choose another --out."
        )
    logged = pd.read_csv(trial.folder.history)
    history = logged.select_dtypes("number").to_dict("records")
    task.baselines[recipe_text(task.plan(recipe).recipe)] = Fitted(model, BASELINE, history)


def _embedding(task: Task, model: Model) -> pd.DataFrame:
    assert task.source_test is not None
    with model.at_site("source" if "source" in model.card.sites else "target"):
        source = model.features(task.source_test.inputs)
    features = np.concatenate([source, model.features(task.evaluated.inputs)])
    parts = {"source": task.source_test, "target": task.evaluated}
    table = pd.concat(part.cases.cases.table.assign(site=site) for site, part in parts.items())
    rows, points = embed(features, table["site"].to_numpy(), most=EMBEDDED_CASES)
    return table.iloc[rows][["site", "label"]].assign(x=points[:, 0], y=points[:, 1])
