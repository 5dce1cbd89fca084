"""The tables of mean ± spread."""

from typing import Any

import pandas as pd

from medda.metrics.summary import HEADLINE
from medda.reporting import wording
from medda.reporting.comparison.results import CHANGES, ORACLE
from medda.reporting.document import Table

SPREAD = "Mean ± standard deviation over seeds: the spread of training, not an interval over cases."


def result_tables(summary: pd.DataFrame) -> list[Table]:
    titles = [wording.metric_title(metric) for metric in HEADLINE]
    adapted = summary.dropna(subset=list(CHANGES), how="all")
    tables = [
        _table(
            "results", "Results on the target", summary, dict(zip(HEADLINE, titles, strict=True))
        ),
        _table(
            "differences",
            "Difference from source-only, paired by seed and on the same cases",
            adapted,
            dict(zip(CHANGES, titles, strict=True)),
        ),
    ]
    if ORACLE in summary:
        caption = (
            "Oracle: the best checkup, picked afterwards with the target's labels, as papers "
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
