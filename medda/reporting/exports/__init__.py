"""The formats. Each is a function that writes any `Report` into a folder.

`markdown.to_markdown`, `latex.to_latex` and `csv.to_frame` also take a single `Table`.
"""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from medda.registry import Entry, Registry

if TYPE_CHECKING:
    from medda.reporting.document import Report

FORMATS: Registry[Callable[["Report", Path], None]] = Registry(
    "format",
    {
        "html": Entry(f"{__name__}.html:write", "report.html, one offline file"),
        "pdf": Entry(f"{__name__}.pdf:write", "report.pdf"),
        "xlsx": Entry(f"{__name__}.xlsx:write", "report.xlsx, a worksheet for each table"),
        "csv": Entry(f"{__name__}.csv:write", "tables/*.csv"),
        "json": Entry(f"{__name__}.json:write", "metrics.json"),
        "markdown": Entry(f"{__name__}.markdown:write", "report.md, with its figures"),
        "latex": Entry(f"{__name__}.latex:write", "tables.tex"),
        "svg": Entry(f"{__name__}.svg:write", "figures/*.svg"),
    },
)
