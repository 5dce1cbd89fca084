"""The results for programs to read."""

from pathlib import Path

from medda.files import write_json
from medda.reporting.document import Report
from medda.runs.folder import RunFolder


def write(report: Report, folder: Path) -> None:
    write_json(RunFolder(folder).metrics, report.results)
