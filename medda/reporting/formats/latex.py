"""Tables to paste into a paper. They need the `booktabs` package."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from medda.files import write_text
from medda.reporting.document import (
    CONCLUSIONS,
    RESEARCH_USE,
    SYNTHETIC,
    Bullets,
    Document,
    Paragraph,
    Table,
)
from medda.reporting.layout import Text, lay_out_table

LONGEST_UNWRAPPED = 30
MOST_COLUMNS_ON_ONE_LINE = 3

_ESCAPES = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*"}  # After a row's end, these would be its options.
    | dict.fromkeys(map(chr, range(32)), " ")
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "−": "$-$",
        "–": "--",
        "∞": r"$\infty$",
    }
)


def to_latex(table: Table, *, synthetic: bool = False) -> str:
    text = lay_out_table(table)
    caption = f"{SYNTHETIC} {text.caption}" if synthetic else text.caption
    wraps = [
        any(len(row[column].value) > LONGEST_UNWRAPPED for row in text.rows)
        for column in range(len(text.header))
    ]
    paragraph = rf"p{{{(0.3 if any(text.numeric) else 0.85) / max(sum(wraps), 1):.2f}\linewidth}}"
    columns = "".join(
        "r" if numeric else paragraph if wrap else "l"
        for numeric, wrap in zip(text.numeric, wraps, strict=True)
    )
    stack = len(text.header) > MOST_COLUMNS_ON_ONE_LINE
    lines = [
        r"\begin{table}",
        r"\centering\footnotesize",
        rf"\caption{{{_escape(caption)}}}\label{{tab:{table.name}}}",
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        _row(map(_escape, text.header)),
        r"\midrule",
        *(_row(_cell(cell, stack) for cell in row) for row in text.rows),
        r"\bottomrule",
        r"\end{tabular}",
        rf"\par\smallskip {_escape(text.note)}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def write(document: Document, folder: Path) -> None:
    tables = (to_latex(table, synthetic=document.synthetic) for table in document.tables)
    preface = f"% Needs \\usepackage{{booktabs}}. {RESEARCH_USE}\n"
    write_text(folder / "tables.tex", "\n".join([preface, *_conclusions(document), *tables]))


def _conclusions(document: Document) -> Iterator[str]:
    """How the summary opens, and what it concludes, so that no table is read without it."""
    for place, block in enumerate(document.sections[0].blocks):
        if isinstance(block, Paragraph | Bullets) and (place == 0 or block.tone in CONCLUSIONS):
            yield from (_escape(line) + "\n" for line in block.lines)


def _cell(cell: Text, stack: bool) -> str:
    value = _escape(cell.value) + (cell.mark and rf"\textsuperscript{{{cell.mark}}}")
    if cell.interval and stack:
        return (
            rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{value}\\{_escape(cell.interval)}\end{{tabular}}"
        )
    return f"{value} {_escape(cell.interval)}".rstrip()


def _row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _escape(text: str) -> str:
    return " ".join(text.split()).translate(_ESCAPES)
