"""A PDF, set by typst. The template gets the document as data, so no text is read as markup."""

import json
from pathlib import Path

from medda.errors import InputError
from medda.files import atomically
from medda.reporting.document import RESEARCH_USE, SYNTHETIC, Document
from medda.reporting.layout import outline

try:
    import typst
except ImportError as error:
    raise InputError("A PDF needs typst. Install it with: pip install 'medda[pdf]'") from error


def write(document: Document, folder: Path) -> None:
    import matplotlib

    content = {
        "title": document.title,
        "subtitle": document.subtitle,
        "notice": SYNTHETIC if document.synthetic else None,
        "footer": RESEARCH_USE,
        "sections": outline(document),
        "figures": document.figures,
    }
    template = Path(__file__).parents[1] / "templates" / "document.typ"
    figure_fonts = Path(matplotlib.get_data_path(), "fonts", "ttf")
    pdf = typst.compile(
        template, font_paths=[figure_fonts], sys_inputs={"document": json.dumps(content)}
    )
    with atomically(folder / f"{document.stem}.pdf") as scratch:
        scratch.write_bytes(pdf)
