"""One HTML file that needs no network."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from medda.files import write_text
from medda.reporting.document import CONCLUSIONS, RESEARCH_USE, SYNTHETIC, Document, Heading
from medda.reporting.layout import data_uri, outline

_TEMPLATES = Environment(
    loader=PackageLoader("medda.reporting"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(
    synthetic_notice=SYNTHETIC, research_use=RESEARCH_USE, conclusions=CONCLUSIONS
)


def write(document: Document, folder: Path) -> None:
    write_text(folder / f"{document.stem}.html", to_html(document))


def to_html(document: Document) -> str:
    figures = document.figures.items()
    headings = enumerate(document.blocks(Heading), start=1)
    return _TEMPLATES.get_template("document.html").render(
        document=document,
        sections=outline(document),
        figures={name: data_uri("image/svg+xml", svg.encode()) for name, svg in figures},
        anchors={heading.text: f"part-{number}" for number, heading in headings},
    )


def notebook_summary(document: Document) -> str:
    """The first section's text and tables, in the notebook's own style."""
    template = _TEMPLATES.get_template("notebook.html")
    return template.render(document=document, summary=outline(document)[0])
