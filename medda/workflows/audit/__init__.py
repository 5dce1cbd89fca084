"""`audit`: leaks, duplicates, unreadable files and shortcuts, before anything is trained."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from medda.errors import InputError, unknown_name
from medda.files import new_folder
from medda.imaging.settings import Preprocessing
from medda.recipe.data import DataSettings, DomainSettings, Identifiers
from medda.reporting.document import Document
from medda.reporting.formats import DEFAULT_FORMATS, check_formats, write_document
from medda.tables import write_csv
from medda.tables.columns import Columns, parse_columns
from medda.workflows.audit.page import audit_report, contact_sheet_of
from medda.workflows.audit.results import AuditResults, check, list_duplicates, list_problems
from medda.workflows.audit.survey import survey
from medda.workflows.objects import takes_objects

WITHOUT_RECIPE = Preprocessing(image_size=128)
SHEET_FORMATS = {"html", "pdf"}
"""Those that keep the images inside their one file, away from the figures that are shared."""


@takes_objects(images=["data"])
def audit(
    *data: str | Path,
    out: str | Path,
    formats: str | Sequence[str] = DEFAULT_FORMATS,
    identifiers: Identifiers = "per_dataset",
    finding: str | None = None,
    columns: Columns | Iterable[str] | None = None,
    recipe: str | Path | None = None,
    contact_sheet: bool = False,
    show_names: bool = False,
) -> "Audit":
    """Check one or more sets, and write the report in `formats`, duplicates.csv and problems.csv.

    Those two tables name files and patients; the report does so only with `show_names`.
    `contact_sheet` adds a contact sheet: a sample as the preprocessing of `recipe` leaves it.
    """
    if identifiers not in get_args(Identifiers):
        raise InputError(unknown_name("--identifiers", identifiers, get_args(Identifiers)))
    formats, preprocessing = check_formats(formats), _preprocessing_of(recipe)
    sets = tuple(DomainSettings(path=path, finding=finding) for path in _distinct(data))
    settings = DataSettings(source=sets, identifiers=identifiers, columns=parse_columns(columns))
    with new_folder(Path(out)) as draft:
        named = survey(settings, preprocessing.volume_index)
        anonymous = named.anonymised()
        results, problems = check(anonymous), list_problems(named.rows)
        stored = results.model_dump(mode="json")
        if show_names:
            report = audit_report(check(named), stored, problems)
        else:
            report = audit_report(results, stored)
        write_document(report, draft, formats)
        if contact_sheet:
            sheet = contact_sheet_of(named if show_names else anonymous, preprocessing)
            write_document(sheet, draft, sorted(SHEET_FORMATS.intersection(formats)) or "html")
        if len(named.stand_ins):
            write_csv(named.stand_ins, draft / "names.csv")
        write_csv(list_duplicates(named), draft / "duplicates.csv")
        write_csv(problems, draft / "problems.csv")
    return Audit(Path(out), results, report)


@dataclass(frozen=True)
class Audit:
    folder: Path
    results: AuditResults
    """The content of audit.json."""
    report: Document

    def _repr_html_(self) -> str:
        return self.report._repr_html_()


def _distinct(data: Sequence[str | Path]) -> list[Path]:
    paths = [Path(path).expanduser().resolve() for path in data]
    if not paths:
        raise InputError("Nothing to audit. Give one or more folders or manifests.")
    for position, path in enumerate(paths):
        if path in paths[:position]:
            raise InputError(f"{path} is given twice. Give each set once.")
    return paths


def _preprocessing_of(recipe: str | Path | None) -> Preprocessing:
    if recipe is None:
        return WITHOUT_RECIPE
    from medda.recipe.loading import load_recipe

    return load_recipe(recipe).pipeline
