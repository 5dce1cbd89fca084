"""Each figure as a file, its text still editable."""

from pathlib import Path

from medda.files import write_text
from medda.reporting.document import Report


def write(report: Report, folder: Path) -> None:
    for name, svg in report.figures.items():
        write_text(folder / "figures" / f"{name}.svg", svg)
