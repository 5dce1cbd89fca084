"""A report as plain numbered text, which the HTML, PDF, Markdown and LaTeX writers then dress."""

from itertools import count
from numbers import Integral
from string import ascii_lowercase
from typing import Any, NamedTuple

from medda.metrics.estimate import Estimate
from medda.reporting import wording
from medda.reporting.document import Cell, Change, Gallery, Paragraph, PValue, Report, Table


class Text(NamedTuple):
    """A cell as it is read."""

    value: str
    interval: str = ""
    mark: str = ""
    """The letter of the footnote that names the interval's method."""

    def __str__(self) -> str:
        return " ".join(filter(None, (self.value, self.interval, self.mark and f"[{self.mark}]")))


class TextTable(NamedTuple):
    caption: str
    header: list[str]
    rows: list[list[Text]]
    numeric: list[bool]
    note: str


def lay_out_table(table: Table) -> TextTable:
    """Format the cells. Every estimate names its method: in the note, by letter if they differ."""
    estimates = [cell for row in table.rows for cell in row if isinstance(cell, Estimate)]
    methods = list(dict.fromkeys(estimate.method for estimate in estimates))
    marks = dict(zip(methods, ascii_lowercase, strict=False)) if len(methods) > 1 else {}
    legend = "; ".join(f"[{mark}] {method}" for method, mark in marks.items()) or "".join(methods)
    if any(estimate.low is not None for estimate in estimates):
        legend = f"95% intervals in brackets: {legend}"
    return TextTable(
        caption=table.caption,
        header=list(table.header),
        rows=[[_text(cell, marks) for cell in row] for row in table.rows],
        numeric=[
            any(not isinstance(row[column], str | None) for row in table.rows) and column > 0
            for column in range(len(table.header))
        ],
        note=" ".join(filter(None, (table.note, legend and f"{wording.capitalised(legend)}."))),
    )


def _text(cell: Cell, marks: dict[str, str]) -> Text:
    match cell:
        case None:
            return Text("–")
        case str():
            return Text(cell)
        case Estimate():
            limits = wording.limits(cell)
            return Text(wording.point(cell), limits and f"({limits})", marks.get(cell.method, ""))
        case PValue():
            return Text(wording.p_value(cell))
    if isinstance(cell, Integral):
        return Text(f"{cell:,}")
    return Text(wording.number(cell, signed=isinstance(cell, Change)))


def outline(report: Report) -> list[dict[str, Any]]:
    """The sections as JSON-ready data, with their tables and figures numbered."""
    table_numbers, figure_numbers = count(1), count(1)

    def block_data(block: Paragraph | Table | Gallery) -> dict[str, Any]:
        if isinstance(block, Paragraph):
            return {"kind": "paragraph", "text": block.text, "tone": block.tone}
        if isinstance(block, Table):
            label = f"Table {next(table_numbers)}."
            return {"kind": "table", "label": label} | lay_out_table(block)._asdict()
        charts = [
            {
                "name": chart.name,
                "label": f"Figure {next(figure_numbers)}.",
                "caption": chart.caption,
            }
            for chart in block.charts
        ]
        return {"kind": "gallery", "per_row": block.per_row, "charts": charts}

    return [
        {"title": section.title, "blocks": [block_data(block) for block in section.blocks]}
        for section in report.sections
    ]
