"""Tables with their numbers unrounded, an estimate spread over four columns."""

from dataclasses import astuple
from pathlib import Path

import pandas as pd

from medda.metrics.estimate import Estimate
from medda.reporting.document import Cell, Report, Table
from medda.tables import write_csv

_ESTIMATE_PARTS = ("", " low", " high", " method")


def to_frame(table: Table) -> pd.DataFrame:
    spread = [
        any(isinstance(row[column], Estimate) for row in table.rows)
        for column in range(len(table.header))
    ]
    header = [
        title + part
        for title, is_spread in zip(table.header, spread, strict=True)
        for part in (_ESTIMATE_PARTS if is_spread else ("",))
    ]
    rows = [
        [
            part
            for cell, is_spread in zip(row, spread, strict=True)
            for part in (_parts(cell) if is_spread else (cell,))
        ]
        for row in table.rows
    ]
    return pd.DataFrame(rows, columns=header, dtype=object)


def _parts(cell: Cell) -> tuple[object, ...]:
    return astuple(cell)[:4] if isinstance(cell, Estimate) else (cell, None, None, None)


def write(report: Report, folder: Path) -> None:
    row = [report.verdict["outcome"], report.verdict["sentence"]]
    for table in (Table("verdict", "", ["Outcome", "Verdict"], [row]), *report.tables):
        frame = to_frame(table)
        if report.synthetic:
            frame.insert(0, "Data", "SYNTHETIC")
        write_csv(frame, folder / "tables" / f"{table.name}.csv")
