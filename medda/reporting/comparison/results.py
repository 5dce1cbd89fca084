"""A comparison's figures: by run, and over seeds."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from medda.metrics.summary import HEADLINE
from medda.reporting.inputs.run_folder import read_run
from medda.reporting.metrics_json import metrics_document
from medda.reporting.results import compute
from medda.runs.comparison import Trial
from medda.runs.versioned import read_document
from medda.tables import read_table

ALL_TASKS = "Mean of tasks"
ORACLE = "oracle_accuracy"
CHANGES = tuple(f"{metric}_change" for metric in HEADLINE)


def run_table(trials: Sequence[Trial], failures: Mapping[Trial, str]) -> pd.DataFrame:
    rows = [
        {"task": trial.task, "method": trial.method, "seed": trial.seed}
        | ({"error": failures[trial]} if trial in failures else _results(trial))
        for trial in trials
    ]
    oracle = [ORACLE] if any(ORACLE in row for row in rows) else []
    numbers = [*HEADLINE, *CHANGES, *oracle]
    table = pd.DataFrame(rows, columns=["task", "method", "seed", *numbers, "verdict", "error"])
    return table.astype(dict.fromkeys(numbers, float))


def over_seeds(runs: pd.DataFrame) -> pd.DataFrame:
    """Mean and standard deviation by task and method."""
    numbers = list(runs.select_dtypes(float).columns.drop(["verdict", "error"], errors="ignore"))
    done = runs[runs["error"].isna()]
    if (tasks := runs["task"].nunique()) > 1:
        by_seed = done.groupby(["method", "seed"], sort=False)[numbers]
        # A mean that lacks a task would not be comparable with the others.
        complete = by_seed.mean().where(by_seed.count() == tasks).dropna(how="all")
        done = pd.concat([done, complete.reset_index().assign(task=ALL_TASKS)])
    groups = done.groupby(["task", "method"], sort=False)
    parts = [groups.size().rename("seeds"), groups[numbers].mean()]
    summary = pd.concat([*parts, groups[numbers].std().add_suffix("_sd")], axis="columns")
    return summary.reset_index()


def _results(trial: Trial) -> dict[str, Any]:
    if trial.is_from_earlier_release:  # Judged again, so that all verdicts follow one rule.
        document = metrics_document(compute(read_run(trial.root)))
    else:
        document = read_document(trial.folder.metrics)
    row = {metric: document["metrics"][metric]["value"] for metric in HEADLINE}
    for metric, change in zip(HEADLINE, CHANGES, strict=True):
        before = (document.get("baseline") or {}).get(metric, {}).get("value")
        if before is not None and row[metric] is not None:
            row[change] = row[metric] - before
    row["verdict"] = (document.get("verdict") or {}).get("outcome")
    if trial.checkup_predictions.is_dir() and row["accuracy"] is not None:
        row[ORACLE] = max([row["accuracy"], *_checkup_accuracies(trial)])
    return row


def _checkup_accuracies(trial: Trial) -> list[float]:
    labels = read_table(trial.folder.predictions, ["label"])["label"].to_numpy()
    saved = (read_table(path, ["prediction"]) for path in trial.checkup_predictions.glob("step-*"))
    return [(table["prediction"].to_numpy() == labels)[labels != ""].mean() for table in saved]
