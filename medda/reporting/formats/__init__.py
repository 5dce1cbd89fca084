"""The formats. Each is a function that writes any `Document` into a folder."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from medda.files import write_json, write_text
from medda.registry import Entry, Registry

if TYPE_CHECKING:
    from medda.reporting.document import Document

FORMATS: Registry[Callable[["Document", Path], None]] = Registry(
    "format",
    {
        "html": Entry("formats.html:write", "One offline file"),
        "pdf": Entry("formats.pdf:write", "For print"),
        "xlsx": Entry("formats.spreadsheets:write_xlsx", "A worksheet for each table"),
        "csv": Entry("formats.spreadsheets:write_csvs", "tables/*.csv"),
        "json": Entry("formats:write_results", "The results, for programs"),
        "markdown": Entry("formats.markdown:write", "With its figures"),
        "latex": Entry("formats.latex:write", "tables.tex"),
        "svg": Entry("formats:write_figures", "figures/*.svg, their text still editable"),
    },
    package="medda.reporting",
)
DEFAULT_FORMATS = ("html", "json")
_ALIASES = {"md": "markdown", "tex": "latex"}


def check_formats(asked: str | Sequence[str]) -> list[str]:
    """The formats in `html,pdf`, `["md"]` or `all`. Call it before the work starts.

    It refuses a format that is unknown, or whose library is not installed.
    """
    listed = asked if isinstance(asked, str) else ",".join(asked)
    names = [name.strip().lower() for name in listed.split(",")]
    names = list(FORMATS) if names == ["all"] else [_ALIASES.get(name, name) for name in names]
    for name in names:
        FORMATS.load(name)
    return names


def write_document(
    document: "Document", folder: Path, formats: str | Sequence[str] = DEFAULT_FORMATS
) -> None:
    for name in check_formats(formats):
        FORMATS.load(name)(document, folder)


def write_results(document: "Document", folder: Path) -> None:
    write_json(folder / document.json_name, document.results)


def write_figures(document: "Document", folder: Path) -> None:
    for name, svg in document.figures.items():
        write_text(folder / "figures" / f"{name}.svg", svg)
