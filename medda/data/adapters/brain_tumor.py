"""Bhuvaji et al. 2020: `Training|Testing/class/image`, with no patient identifiers."""

from pathlib import Path

from medda.data.adapters import Adapter
from medda.data.cases import Cases
from medda.data.findings import refuse_findings
from medda.data.folders import read_folder, subfolders
from medda.recipe.findings import FindingSettings


def recognises(path: Path) -> bool:
    classes = {child.name.removesuffix("_tumor") for child in subfolders(path / "Training")}
    return classes >= {"glioma", "meningioma", "pituitary"}


def read(path: Path, findings: FindingSettings) -> Cases:
    refuse_findings(findings, path)
    note = "No patients are published, so one patient's slices may lie in several splits."
    return read_folder(path).with_columns(site="brain_tumor").with_notes(note)


ADAPTER = Adapter(recognises, read)
