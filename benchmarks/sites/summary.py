"""The benchmark's Markdown tables."""

import json
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from benchmarks.markdown import header, row
from benchmarks.sites import knowledge
from benchmarks.sites.knowledge import METRICS
from benchmarks.sites.tasks import Task


def print_summary(tasks: dict[str, Task], out: Path) -> None:
    runs = pd.concat(pd.read_csv(out / name / "runs.csv").assign(task=name) for name in tasks)
    means = 100 * runs.pivot_table(METRICS, "task", "method", sort=False)
    methods = list(runs["method"].unique())
    print("\nAUC / balanced accuracy, in per cent: the mean over seeds.")
    header("Task", *methods, "`auto`: seeds, adapted, harmed")
    for title, names in _rows(tasks):
        mean = means.loc[names].mean()
        cells = [" / ".join(f"{mean[metric, one]:.1f}" for metric in METRICS) for one in methods]
        cells = [cell.replace("nan / nan", "") for cell in cells]  # Not run on that task.
        row(title, *cells, _conduct(out / names[0]) if len(names) == 1 else "")

    tables = [
        pd.read_csv(path).assign(task=name)
        for name in tasks
        for path in (out / name).glob(f"runs/*/auto/*/{knowledge.FILE}")
    ]
    if not tables:
        return
    trials = pd.concat(tables).eval("gain = balanced_accuracy - auto_balanced_accuracy")
    means = 100 * trials.pivot_table([*METRICS, "gain"], "task", "trial", sort=False)
    added = [name for name in trials["trial"].unique() if name != "ceiling"]
    print("\nPoints of balanced accuracy over label-free `auto`, and the ceiling.")
    header("Task", *added, "Three quarters of all labels")
    for title, names in _rows({name: tasks[name] for name in means.index}):
        mean = means.loc[names].mean()
        ceiling = " / ".join(f"{mean[metric, 'ceiling']:.1f}" for metric in METRICS)
        row(title, *(f"{mean['gain', name]:+.1f}" for name in added), ceiling)
    harmed = trials[trials["harmed"].eq(True)]
    print("\nHarmed under a stated prevalence:", harmed[["task", "trial"]].to_numpy().tolist())


def _rows(tasks: dict[str, Task]) -> Iterator[tuple[str, list[str]]]:
    """Each task, and after each group its mean."""
    for group in dict.fromkeys(task.group for task in tasks.values()):
        names = [name for name, task in tasks.items() if task.group == group]
        yield from ((name, [name]) for name in names)
        if len(names) > 1:
            yield f"**{group}**", names


def _conduct(comparison: Path) -> str:
    """Harmed: the paired 95% interval of AUC or of balanced accuracy lies below zero."""
    seeds = adapted = harmed = 0
    for path in comparison.glob("runs/*/auto/*/metrics.json"):
        choice = json.loads(path.with_name("run.json").read_bytes())["choice"]
        differences = json.loads(path.read_bytes())["differences"]["metrics"]
        seeds += 1
        adapted += choice["chosen"] != "source_only"
        harmed += any((differences[metric]["high"] or 0) < 0 for metric in METRICS)
    return f"{seeds}, {adapted}, {harmed}"
