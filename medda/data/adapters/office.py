"""Office-31, Office-Home and their kin: `domain/[images/]class/image`."""

from pathlib import Path

from medda.data.adapters import Adapter
from medda.data.cases import Cases
from medda.data.findings import refuse_findings
from medda.data.folder_names import is_clinical, is_numbered, names_a_kind, names_a_patient
from medda.data.folders import read_folder, subfolders
from medda.data.names import split_named
from medda.errors import InputError
from medda.recipe.findings import FindingSettings


def recognises(path: Path) -> bool:
    """Two or more domains with `images/class`. Without that level, classes would look the same."""
    domains = subfolders(path)
    return len(domains) > 1 and all(map(_is_domain, domains))


def _is_domain(folder: Path) -> bool:
    """`class/images/patient` and `patient/images/study` have the same shape."""
    classes = [child.name for child in subfolders(folder / "images")]
    is_something_else = (
        split_named(folder.name) or is_clinical(folder.name) or names_a_patient(folder.name)
    )
    are_patients = all(is_numbered(name) and not names_a_kind(name) for name in classes)
    return not (is_something_else or are_patients)


def read(path: Path, findings: FindingSettings) -> Cases:
    refuse_findings(findings, path)
    is_one_domain = (path / "images").is_dir() or not any(map(subfolders, subfolders(path)))
    domains = (
        [path] if is_one_domain else [child for child in subfolders(path) if subfolders(child)]
    )
    parts = [read_folder(domain).with_columns(site=domain.name) for domain in domains]
    cases = Cases.concatenate(parts)
    if (cases.table["label"] == "").all():
        raise InputError(f"{path} has no class folders. Give the folder that holds the domains.")
    return cases


ADAPTER = Adapter(recognises, read)
