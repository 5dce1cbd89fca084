"""Markdown, with tables as GitHub writes them."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from medda.files import atomically, write_text
from medda.reporting.document import RESEARCH_USE, SYNTHETIC, Document, Pictures, Table
from medda.reporting.formats import write_figures
from medda.reporting.layout import lay_out_table, outline, to_png

_MARKUP = re.compile(r"[\\`*_\[\]<>|#~$&]|^[-+=]")


def to_markdown(table: Table) -> str:
    return "\n\n".join(_table(lay_out_table(table)._asdict() | {"label": "Table."})) + "\n"


def write(document: Document, folder: Path) -> None:
    parts = [f"# {_escape(document.title)}", _escape(document.subtitle)]
    if document.synthetic:
        parts.insert(0, f"**{SYNTHETIC}**")
    for section in outline(document):
        parts.append(f"## {_escape(section['title'])}")
        for block in section["blocks"]:
            parts.extend(_WRITERS[block["kind"]](block))
    write_text(folder / f"{document.stem}.md", "\n\n".join([*parts, RESEARCH_USE]) + "\n")
    write_figures(document, folder)
    for pictures in document.blocks(Pictures):
        for number, image in enumerate(pictures.images, start=1):
            with atomically(folder / "figures" / f"{pictures.name}_{number}.png") as scratch:
                scratch.write_bytes(to_png(image))


def _heading(block: dict[str, Any]) -> Iterator[str]:
    yield f"### {_escape(block['text'])}"


def _paragraph(block: dict[str, Any]) -> Iterator[str]:
    text = _escape(block["text"])
    yield text if block["tone"] in ("plain", "note") else f"> **{text}**"


def _bullets(block: dict[str, Any]) -> Iterator[str]:
    if block["lead"]:
        yield from _paragraph({"text": block["lead"], "tone": block["tone"]})
    yield "\n".join(f"- {_escape(item)}" for item in block["items"])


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


def _pictures(block: dict[str, Any]) -> Iterator[str]:
    subject, name = _escape(block["subject"]), block["name"]
    numbers = range(1, len(block["sources"]) + 1)
    yield "\n".join(f"![Image {n} of {subject}](figures/{name}_{n}.png)" for n in numbers)


def _row(cells: Iterable[object]) -> str:
    return "| " + " | ".join(_escape(str(cell)) for cell in cells) + " |"


def _escape(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


_WRITERS = {
    "heading": _heading,
    "paragraph": _paragraph,
    "bullets": _bullets,
    "table": _table,
    "gallery": _gallery,
    "pictures": _pictures,
}
