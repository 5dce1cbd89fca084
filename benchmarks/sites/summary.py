"""The benchmark's Markdown tables."""

import json
from pathlib import Path

import pandas as pd

from benchmarks.sites.tasks import Task

METRICS = ["auc", "balanced_accuracy"]
BY_LABELS = "best by labels"


def print_summary(tasks: dict[str, Task], out: Path) -> None:
    runs = pd.concat(pd.read_csv(out / name / "runs.csv") for name in tasks)
    methods = list(runs["method"].unique())
    best = runs.sort_values("balanced_accuracy").groupby(["task", "seed"]).tail(1)
    runs = pd.concat([runs, best.assign(method=BY_LABELS)])
    means = runs.groupby(["task", "method"])[METRICS].mean() * 100
    columns = [*methods, BY_LABELS]

    def row(title: str, names: list[str], remark: str = "") -> None:
        mean = means.loc[names].groupby("method").mean().reindex(columns)
        cells = [f"{auc:.1f} / {balanced:.1f}" for auc, balanced in mean.to_numpy()]
        print("|", " | ".join([title, *cells, remark]), "|")

    print("\nAUC / balanced accuracy, in per cent: the mean over seeds.\n")
    print("| Task |", " | ".join(columns), "| `auto`: seeds adapted, harmed |")
    print("|---" * (len(columns) + 2) + "|")
    for group, held_out in (("Development", False), ("Held out", True)):
        for kind, simulated in (("natural", False), ("simulated", True)):
            names = [
                n for n, t in tasks.items() if (t.held_out, t.simulated) == (held_out, simulated)
            ]
            for name in names:
                row(name, [name], _conduct(out / name))
            if len(names) > 1:
                row(f"**{group}, {kind}**", names)
    if natural := [name for name, task in tasks.items() if not task.simulated]:
        row("**All natural**", natural)
    print("\nRuns by verdict.\n")
    print(pd.crosstab(runs["method"], runs["verdict"]).drop(BY_LABELS, errors="ignore"))


def _conduct(comparison: Path) -> str:
    """Harmed: the paired 95% interval of AUC or of balanced accuracy lies below zero."""
    adapted = harmed = 0
    for path in comparison.glob("runs/*/auto/*/metrics.json"):
        choice = json.loads(path.with_name("run.json").read_bytes())["choice"]
        differences = json.loads(path.read_bytes())["differences"]["metrics"]
        adapted += choice["chosen"] != "source_only"
        harmed += any((differences[metric]["high"] or 0) < 0 for metric in METRICS)
    return f"{adapted}, {harmed}"
