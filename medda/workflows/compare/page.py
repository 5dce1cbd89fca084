"""A comparison's results by run and over seeds, and its document, made from its run folders."""

import json
from collections.abc import Mapping, Sequence
from itertools import cycle, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from medda.errors import some_of
from medda.methods import BASELINE
from medda.metrics.comparison import Difference
from medda.metrics.estimate import Estimate
from medda.metrics.summary import HEADLINE
from medda.reporting import style, wording
from medda.reporting.clinical.citations import described
from medda.reporting.document import (
    Block,
    Bullets,
    Cell,
    Chart,
    Document,
    Gallery,
    Paragraph,
    Section,
    Table,
)
from medda.reporting.formats import write_document
from medda.runs.record import RunRecord
from medda.runs.run import marked
from medda.runs.versioned import read_document
from medda.tables import read_table, write_csv
from medda.workflows.compare.jobs import Trial
from medda.workflows.report import run_metrics

ALL_TASKS = "Mean of tasks"
ORACLE = "oracle_accuracy"
CHANGES = tuple(f"{metric}_change" for metric in HEADLINE)
SPREAD = "Mean ± standard deviation over seeds: the spread of training, not an interval over cases."
CURVES = {
    "loss_classification": "Source cross-entropy",
    "source_validation": "Source validation\nbalanced accuracy",
    "information_maximisation": "Information of\ntarget predictions",
}
MOST_LEGEND_ENTRIES = 12
MEAN_LIMITS = "the mean of the seeds' own limits"

Results = Mapping[Trial, dict[str, Any]]
"""The content of each finished run's metrics.json."""


def write_comparison(
    trials: Sequence[Trial], failures: Mapping[Trial, str], folder: Path, formats: Sequence[str]
) -> tuple[pd.DataFrame, Document]:
    finished = [trial for trial in trials if trial not in failures]
    records = [RunRecord.read(trial.run.record) for trial in finished]
    synthetic = any(record.synthetic for record in records)
    results = {trial: _metrics_of(trial) for trial in finished}
    runs = _run_table(trials, failures, results)
    summary = _over_seeds(runs)
    write_csv(marked(runs, synthetic), folder / "runs.csv")
    write_csv(marked(summary, synthetic), folder / "summary.csv")
    verdict = _verdict(runs)
    caveats = [verdict, *_caveats(records, len(failures)), *_earlier_release(finished)]
    caveats += _warnings(results)
    methods = [described(method) for method in dict.fromkeys(trial.method for trial in finished)]
    sections = [
        Section("Results", [*caveats, *_result_tables(summary, _own_baselines(runs))]),
        Section("Cases", _counts(results)),
        Section("Intervals", _intervals(results)),
        Section("Methods", [Paragraph(text) for text in methods]),
        Section("Notes from the runs", _notes(finished, records)),
        Section("Appendix: learning curves", _learning_curves(finished)),
        Section("Appendix: features", _embeddings(finished)),
    ]
    report = Document(
        title="Comparison of methods",
        subtitle=f"{len(finished)} runs.",
        synthetic=synthetic,
        sections=[section for section in sections if section.blocks],
        results={
            "verdict": {"sentence": verdict.text},
            "summary": json.loads(summary.to_json(orient="records")),
        },
    )
    write_document(report, folder, formats)
    return runs, report


def _verdict(runs: pd.DataFrame) -> Paragraph:
    """A mean over seeds can hide a harm, so the runs' own verdicts come first."""
    judged = runs.dropna(subset="verdict")
    judged = judged[judged["method"] != BASELINE]
    tallies = [
        f"{method}: " + ", ".join(f"{count} {name}" for name, count in own.value_counts().items())
        for method, own in judged.groupby("method", sort=False)["verdict"]
    ]
    is_alarming = judged["verdict"].isin(["harmed", "mixed", "missed"]).any()
    text = f"Verdicts by run. {'; '.join(tallies)}." if tallies else "No run has a verdict."
    return Paragraph(text, "warning" if is_alarming else "plain")


def _caveats(records: Sequence[RunRecord], failed: int) -> list[Block]:
    caveats: list[Block] = []
    if failed:
        text = f"Runs that failed and are left out: {failed}. runs.csv gives each cause."
        caveats.append(Paragraph(text, "warning"))
    if any(record.transductive for record in records):
        text = "Transductive: adaptation saw the scored images, without their labels."
        caveats.append(Paragraph(text, "note"))
    if any(record.simulated_shift for record in records):
        caveats.append(Paragraph("The shift is simulated, so this is a stress test.", "note"))
    return caveats


def _earlier_release(finished: Sequence[Trial]) -> list[Block]:
    earlier = [trial for trial in finished if trial.is_from_earlier_release]
    if not earlier:
        return []
    runs = [*dict.fromkeys(f"{trial.method} with seed {trial.seed}" for trial in earlier)]
    text = (
        f"An earlier release of medda made {len(earlier)} of these {len(finished)} runs: "
        f"{some_of(runs)}. So that all are trained alike, a named method matches classes here only "
        "if the recipe says so, as it did then. Only newer runs have today's guard and today's "
        "`auto`. For a comparison under today's defaults, choose another --out."
    )
    return [Paragraph(text, "warning")]


def _warnings(results: Results) -> list[Block]:
    """Those of each run's own report, less the ones about its baseline, which has a run too."""
    found = [
        f"{trial.task}, {trial.method}, seed {trial.seed}. {text}"
        for trial, result in results.items()
        for text in result["warnings"]
        if not text.startswith(("Baseline", "AdaBN"))
    ]
    return [Bullets(found, "warning", "The runs' own warnings:")] if found else []


def _notes(finished: Sequence[Trial], records: Sequence[RunRecord]) -> list[Block]:
    """Such as an exclusion, a collapse, or why a method was not applied. Each is said once."""
    methods: dict[str, list[str]] = {}
    for trial, record in zip(finished, records, strict=True):
        for note in record.notes:
            methods.setdefault(note, []).append(trial.method)
    items = [f"{note} ({', '.join(dict.fromkeys(own))})" for note, own in methods.items()]
    return [Bullets(items, "note")] if items else []


def _counts(results: Results) -> list[Block]:
    """Each seed divides the cases anew, so a task's counts are those of its first run."""
    rows: list[list[Cell]] = []
    for task in dict.fromkeys(trial.task for trial in results):
        result = next(own for trial, own in results.items() if trial.task == task)
        confusion = result["confusion"].get("metrics", [])
        by_class = dict(zip(result["classes"], map(sum, confusion), strict=False))
        left_out = sum(result["left_out"].values())
        rows.append([task, result["cases"], result["units"], left_out, wording.labelled(by_class)])
    header = ["Task", "Cases", "Units", "Left out", "Labels"]
    note = "A unit is a patient where patients are known, otherwise a lesion or an image."
    return (
        [Table("cases", "The scored cases, with the first seed.", header, rows, note)]
        if rows
        else []
    )


def _intervals(results: Results) -> list[Block]:
    by_method: dict[str, list[dict[str, Any]]] = {}
    has_tasks = len({trial.task for trial in results}) > 1
    for trial, result in results.items():
        name = f"{trial.task}: {trial.method}" if has_tasks else trial.method
        by_method.setdefault(name, []).append(result)
    levels = {name: [one["metrics"] for one in own] for name, own in by_method.items()}
    changes = {
        name: [one["differences"]["metrics"] for one in own if one["differences"]]
        for name, own in by_method.items()
    }
    tables = {
        "intervals": (
            "Means over seeds, with the uncertainty that the cases leave.",
            levels,
            Estimate,
        ),
        "difference_intervals": (
            "Difference from each run's own source-only baseline, on the same cases.",
            changes,
            Difference,
        ),
    }
    header = ["Method", *map(wording.metric_title, HEADLINE)]
    return [
        Table(name, caption, header, rows)
        for name, (caption, content, kind) in tables.items()
        if (rows := [[method, *_means(seeds, kind)] for method, seeds in content.items() if seeds])
    ]


def _means(seeds: Sequence[dict[str, Any]], kind: type[Estimate]) -> list[Cell]:
    """Averaging seeds can only lessen the error over patients, so these limits are cautious."""
    parts = [
        [[seed[metric][key] for key in ("value", "low", "high")] for metric in HEADLINE]
        for seed in seeds
    ]
    means = np.array(parts, float).mean(axis=0)
    return [kind.of(value, low, high, MEAN_LIMITS) for value, low, high in means]


def _run_table(
    trials: Sequence[Trial], failures: Mapping[Trial, str], results: Results
) -> pd.DataFrame:
    rows = [
        {"task": trial.task, "method": trial.method, "seed": trial.seed}
        | ({"error": failures[trial]} if trial in failures else _results(trial, results[trial]))
        for trial in trials
    ]
    oracle = [ORACLE] if any(ORACLE in row for row in rows) else []
    numbers = [*HEADLINE, *CHANGES, *oracle]
    table = pd.DataFrame(rows, columns=["task", "method", "seed", *numbers, "verdict", "error"])
    return table.astype(dict.fromkeys(numbers, float))


def _over_seeds(runs: pd.DataFrame) -> pd.DataFrame:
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


def _own_baselines(runs: pd.DataFrame) -> pd.DataFrame:
    """Over seeds, for each method whose baseline is not the source-only run."""
    metrics, keys = list(HEADLINE), ["task", "seed"]
    adapted = runs.dropna(subset=list(CHANGES), how="all")
    baselines = adapted.assign(**(adapted[metrics] - adapted[list(CHANGES)].to_numpy()))
    shared = adapted[keys].merge(runs[runs["method"] == BASELINE], "left", keys)[metrics]
    is_own = ~np.isclose(baselines[metrics], shared, equal_nan=True).all(axis=1)
    return _over_seeds(baselines[baselines["method"].isin(baselines["method"][is_own])])


def _metrics_of(trial: Trial) -> dict[str, Any]:
    if trial.is_from_earlier_release:  # Judged again, so that all verdicts follow one rule.
        return run_metrics(trial.run.folder)
    return read_document(trial.run.metrics)


def _results(trial: Trial, document: dict[str, Any]) -> dict[str, Any]:
    row = {metric: document["metrics"][metric]["value"] for metric in HEADLINE}
    for metric, change in zip(HEADLINE, CHANGES, strict=True):
        before = (document.get("baseline") or {}).get(metric, {}).get("value")
        if before is not None and row[metric] is not None:
            row[change] = row[metric] - before
    row["verdict"] = (document.get("verdict") or {}).get("outcome")
    if trial.checkup_predictions.is_dir() and row["accuracy"] is not None:
        row[ORACLE] = max([row["accuracy"], *_validation_accuracies(trial)])
    return row


def _validation_accuracies(trial: Trial) -> list[float]:
    labels = read_table(trial.run.predictions, ["label"])["label"].to_numpy()
    saved = (read_table(path, ["prediction"]) for path in trial.checkup_predictions.glob("step-*"))
    return [(table["prediction"].to_numpy() == labels)[labels != ""].mean() for table in saved]


def _result_tables(summary: pd.DataFrame, own_baselines: pd.DataFrame) -> list[Table]:
    titles = {metric: wording.metric_title(metric) for metric in HEADLINE}
    adapted = summary.dropna(subset=list(CHANGES), how="all")
    tables = [
        _table("results", "Results on the target", summary, titles),
        _table(
            "baselines",
            "These methods have a source-only baseline of their own, trained with their head or "
            "learning rate. Their differences are from it",
            own_baselines,
            titles,
        ),
        _table(
            "differences",
            "Difference from source-only, paired by seed and on the same cases",
            adapted,
            dict(zip(CHANGES, titles.values(), strict=True)),
        ),
    ]
    if ORACLE in summary:
        caption = (
            "Oracle: the best validation, picked afterwards with the target's labels, as papers "
            "report it. A hospital cannot make this choice, and no model here was chosen by it"
        )
        columns = {"accuracy": "Accuracy", ORACLE: "Oracle accuracy"}
        tables.append(_table("oracle", caption, summary, columns))
    return [table for table in tables if table.rows]


def _table(name: str, caption: str, summary: pd.DataFrame, titles: dict[str, str]) -> Table:
    keys = ["task", "method"] if summary["task"].nunique() > 1 else ["method"]
    rows = [
        [*(row[key] for key in keys), row["seeds"], *(_cell(row, column) for column in titles)]
        for row in summary.to_dict("records")
    ]
    header = [*map(str.capitalize, keys), "Seeds", *titles.values()]
    return Table(name, f"{caption}.", header, rows, SPREAD)


def _cell(row: dict[Any, Any], column: str) -> str | None:
    if pd.isna(row[column]):
        return None
    mean, spread = wording.number(row[column], signed=column in CHANGES), row[f"{column}_sd"]
    return mean if pd.isna(spread) else f"{mean}\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}{spread:.3f}"


def _learning_curves(trials: Sequence[Trial]) -> list[Block]:
    histories = [
        pd.read_csv(trial.run.history).assign(task=trial.task, method=trial.method)
        for trial in trials
        if trial.run.history.exists()
    ]
    if not histories:
        return []
    table = pd.concat(histories).reindex(columns=["task", "method", "step", *CURVES])
    by_task = table[table["step"] > 0].groupby("task", sort=False)
    charts = [
        Chart(f"curves_{number}", f"{task}: the mean over seeds.", _curves(history))
        for number, (task, history) in enumerate(by_task, start=1)
    ]
    return [Gallery(charts, per_row=1)]


def _embeddings(trials: Sequence[Trial]) -> list[Block]:
    charts = [
        Chart(
            f"tsne_{number}",
            f"{trial.task}, {trial.method}: t-SNE of the features, seed {trial.seed}.",
            _maps(read_table(trial.embedding, ["site", "label", "x", "y"])),
        )
        for number, trial in enumerate((t for t in trials if t.embedding.exists()), start=1)
    ]
    return [Gallery(charts)] if charts else []


@style.styled
def _curves(history: pd.DataFrame) -> Figure:
    figure, panels = style.new_figure(style.PAGE_WIDTH, 2.6, ncols=len(CURVES))
    looks = cycle(product(style.LINE_STYLES, style.PALETTE))
    legend = {}
    for (method, rows), (dashes, colour) in zip(
        history.groupby("method", sort=False), looks, strict=False
    ):
        for panel, column in zip(panels, CURVES, strict=True):
            curve = rows.groupby("step")[column].mean().dropna()
            marker = "o" if len(curve) < 12 else None
            (legend[method],) = panel.plot(curve, linestyle=dashes, color=colour, marker=marker)
    for panel, title in zip(panels, CURVES.values(), strict=True):
        panel.set(title=title, xlabel="Step")
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=7)
    return figure


@style.styled
def _maps(places: pd.DataFrame) -> Figure:
    figure, panels = style.new_figure(style.COLUMN_WIDTH, 2.4, ncols=2)
    places = places.astype({"x": float, "y": float}).replace({"label": {"": "unlabelled"}})
    for panel, column, title in zip(
        panels, ("site", "label"), ("By site", "By class"), strict=True
    ):
        groups = places.groupby(column)
        looks = cycle(product(style.MARKERS, style.PALETTE))
        dots = {
            style.shortened(str(name), 14): panel.scatter(
                rows["x"], rows["y"], s=4, marker=marker, color=colour, linewidths=0, alpha=0.8
            )
            for (name, rows), (marker, colour) in zip(groups, looks, strict=False)
        }
        panel.set_title(title)
        panel.set_axis_off()
        if len(dots) <= MOST_LEGEND_ENTRIES:
            below = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "columnspacing": 0.4}
            panel.legend(dots.values(), dots, ncols=2, markerscale=2, handletextpad=0, **below)
    return figure
