"""A PDF, set by typst. The report reaches the template as data, so no text is read as markup."""

import json
from pathlib import Path

import matplotlib

from medda.errors import InputError
from medda.files import atomically
from medda.reporting.document import Report
from medda.reporting.layout import outline
from medda.reporting.page import RESEARCH_USE, SYNTHETIC

try:
    import typst
except ImportError as error:
    raise InputError("A PDF needs typst. Install it with: pip install 'medda[pdf]'") from error


def write(report: Report, folder: Path) -> None:
    content = {
        "title": report.title,
        "subtitle": report.subtitle,
        "notice": SYNTHETIC if report.synthetic else None,
        "footer": RESEARCH_USE,
        "sections": outline(report),
        "figures": report.figures,
    }
    template = Path(__file__).parents[1] / "templates" / "report.typ"
    figure_fonts = Path(matplotlib.get_data_path(), "fonts", "ttf")
    pdf = typst.compile(
        template, font_paths=[figure_fonts], sys_inputs={"report": json.dumps(content)}
    )
    with atomically(folder / "report.pdf") as scratch:
        scratch.write_bytes(pdf)
