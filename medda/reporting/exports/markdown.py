"""Markdown, with tables as GitHub writes them."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from medda.files import write_text
from medda.reporting.document import Report, Table
from medda.reporting.exports import svg
from medda.reporting.layout import lay_out_table, outline
from medda.reporting.page import RESEARCH_USE, SYNTHETIC

_MARKUP = re.compile(r"[\\`*_\[\]<>|#~$&]|^[-+=]")


def to_markdown(table: Table) -> str:
    return "\n\n".join(_table(lay_out_table(table)._asdict() | {"label": "Table."})) + "\n"


def write(report: Report, folder: Path) -> None:
    parts = [f"# {_escape(report.title)}", _escape(report.subtitle)]
    if report.synthetic:
        parts.insert(0, f"**{SYNTHETIC}**")
    for section in outline(report):
        parts.append(f"## {_escape(section['title'])}")
        for block in section["blocks"]:
            parts.extend(_WRITERS[block["kind"]](block))
    write_text(folder / "report.md", "\n\n".join([*parts, RESEARCH_USE]) + "\n")
    svg.write(report, folder)


def _paragraph(block: dict[str, Any]) -> Iterator[str]:
    text = _escape(block["text"])
    yield text if block["tone"] in ("plain", "note") else f"> **{text}**"


def _table(block: dict[str, Any]) -> Iterator[str]:
    yield f"**{block['label']}** {_escape(block['caption'])}"
    rule = "|" + "".join("---:|" if numeric else "---|" for numeric in block["numeric"])
    yield "\n".join([_row(block["header"]), rule, *map(_row, block["rows"])])
    if block["note"]:
        yield _escape(block["note"])


def _gallery(block: dict[str, Any]) -> Iterator[str]:
    for chart in block["charts"]:
        yield f"![{chart['label']}](figures/{chart['name']}.svg)"
        yield f"**{chart['label']}** {_escape(chart['caption'])}"


def _row(cells: Iterable[object]) -> str:
    return "| " + " | ".join(_escape(str(cell)) for cell in cells) + " |"


def _escape(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


_WRITERS = {"paragraph": _paragraph, "table": _table, "gallery": _gallery}
