"""One HTML file that needs no network."""

from pathlib import Path

from medda.files import write_text
from medda.reporting.document import Report
from medda.reporting.layout import outline
from medda.reporting.page import render_page
from medda.reporting.style import inline_image
from medda.runs.folder import RunFolder


def to_html(report: Report) -> str:
    return render_page(
        "report.html",
        title=report.title,
        subtitle=report.subtitle,
        synthetic=report.synthetic,
        sections=outline(report),
        images={name: inline_image(svg) for name, svg in report.figures.items()},
    )


def write(report: Report, folder: Path) -> None:
    write_text(RunFolder(folder).report, to_html(report))
