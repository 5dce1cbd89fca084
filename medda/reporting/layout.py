"""A document as plain numbered text, which each format then dresses."""

from base64 import b64encode
from dataclasses import asdict
from io import BytesIO
from itertools import count
from numbers import Integral
from string import ascii_lowercase
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from medda.metrics.estimate import Estimate
from medda.reporting import wording
from medda.reporting.document import Block, Cell, Document, Formatted, Gallery, Pictures, Table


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
        case Formatted():
            return Text(cell.text)
    if isinstance(cell, Integral):
        return Text(f"{cell:,}")
    return Text(wording.number(cell))


def outline(document: Document) -> list[dict[str, Any]]:
    """The sections as JSON-ready data, with their tables and figures numbered."""
    tables, figures = count(1), count(1)

    def content(block: Block) -> dict[str, Any]:
        match block:
            case Table():
                label = f"Table {next(tables)}."
                return {"label": label, "folded": block.folded} | lay_out_table(block)._asdict()
            case Gallery():
                charts = [
                    {"name": one.name, "label": f"Figure {next(figures)}.", "caption": one.caption}
                    for one in block.charts
                ]
                return {"per_row": block.per_row, "charts": charts}
            case Pictures():
                sources = [data_uri("image/png", to_png(image)) for image in block.images]
                return {"name": block.name, "subject": block.subject, "sources": sources}
        return asdict(block)

    return [
        {
            "title": section.title,
            "starts_page": section.starts_page,
            "blocks": [
                {"kind": type(one).__name__.lower()} | content(one) for one in section.blocks
            ],
        }
        for section in document.sections
    ]


def to_png(image: np.ndarray) -> bytes:
    png = BytesIO()
    Image.fromarray(image[0] if len(image) == 1 else np.moveaxis(image, 0, -1)).save(png, "PNG")
    return png.getvalue()


def data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{b64encode(content).decode()}"
