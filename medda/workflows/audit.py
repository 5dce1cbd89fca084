"""`audit`: leaks, duplicates, unreadable files and shortcuts, before anything is trained."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd

from medda.data.audit.checks import check, list_problems
from medda.data.audit.findings import with_sentences
from medda.data.audit.results import AuditResults
from medda.data.audit.survey import Survey, survey
from medda.data.cache import require_pixels
from medda.errors import InputError, unknown_name
from medda.files import new_folder, write_text
from medda.imaging.settings import Preprocessing
from medda.recipe.data import DataSettings, Identifiers
from medda.recipe.domains import DomainSettings
from medda.reporting.audit_page import audit_page
from medda.reporting.audit_sheet import SheetRow, contact_sheet_page
from medda.tables import write_csv
from medda.tables.columns import Columns, parse_columns

WITHOUT_RECIPE = Preprocessing(image_size=128)
SHEET_COLUMNS = 8


@dataclass(frozen=True)
class Audit:
    folder: Path
    results: AuditResults
    """The content of audit.json."""


def audit(
    *data: str | Path,
    out: str | Path,
    identifiers: Identifiers = "per_dataset",
    finding: str | None = None,
    columns: Columns | Iterable[str] | None = None,
    recipe: str | Path | None = None,
    contact_sheet: bool = False,
    show_names: bool = False,
) -> Audit:
    """Check one or more sets, and write audit.html, audit.json, duplicates.csv and problems.csv.

    The tables name files and patients; the page does so only with `show_names`.
    `contact_sheet` adds contact_sheet.html: a sample as the preprocessing of `recipe` leaves it.
    """
    if identifiers not in get_args(Identifiers):
        raise InputError(unknown_name("--identifiers", identifiers, get_args(Identifiers)))
    preprocessing = _preprocessing_of(recipe)
    sets = tuple(DomainSettings(path=path, finding=finding) for path in _distinct(data))
    settings = DataSettings(source=sets, identifiers=identifiers, columns=parse_columns(columns))
    with new_folder(Path(out)) as draft:
        named = survey(settings, preprocessing.volume_index)
        anonymous = named.anonymised()
        results = _results_of(anonymous, len(named.stand_ins))
        problems = list_problems(named.rows)
        if show_names:
            page = audit_page(_results_of(named).model_dump(), problems.to_dict("records"))
        else:
            page = audit_page(results.model_dump(), None)
        if contact_sheet:
            rows = _sheet_rows(named if show_names else anonymous, preprocessing)
            write_text(
                draft / "contact_sheet.html", contact_sheet_page(rows, preprocessing.modality)
            )
        if len(named.stand_ins):
            write_csv(named.stand_ins, draft / "names.csv")
        write_csv(_duplicates_by_path(named), draft / "duplicates.csv")
        write_csv(problems, draft / "problems.csv")
        results.write(draft / "audit.json")
        write_text(draft / "audit.html", page)
    return Audit(Path(out), results)


def _results_of(surveyed: Survey, hidden_names: int = 0) -> AuditResults:
    return with_sentences(check(surveyed), hidden_names)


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


def _duplicates_by_path(surveyed: Survey) -> pd.DataFrame:
    paths, pairs = surveyed.rows["path"].to_numpy(), surveyed.pairs
    columns = {"path_a": paths[pairs["a"]], "path_b": paths[pairs["b"]]}
    table = pd.DataFrame(columns | {"similarity": pairs["similarity"]})
    return table.sort_values("similarity", ascending=False, kind="stable")


def _sheet_rows(surveyed: Survey, preprocessing: Preprocessing) -> list[SheetRow]:
    """A few images of every class in every part and site. Their digests make the draw."""
    rows = []
    for (place, label), members in surveyed.readable.groupby(["place", "label"]):
        drawn = members.sort_values("digest").drop_duplicates("picture").index[:SHEET_COLUMNS]
        refs = [surveyed.cases.refs[position] for position in drawn]
        pixels = require_pixels(refs, preprocessing)
        middles = [np.median(np.flatnonzero(pixels.case_of == case)) for case in range(len(refs))]
        title = f"{place}, {label or 'unlabelled'}"
        rows.append(SheetRow(title, len(members), pixels.take(np.array(middles, int))))
    return rows
