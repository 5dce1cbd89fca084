"""`audit`: leaks, duplicates, unreadable files and shortcuts, before anything is trained."""

from collections.abc import Sequence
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
from medda.files import require_unused, write_text
from medda.imaging.settings import Preprocessing
from medda.recipe.data import DataSettings, Identifiers
from medda.recipe.domains import DomainSettings
from medda.reporting.audit_page import audit_page
from medda.reporting.audit_sheet import SheetRow, contact_sheet_page
from medda.tables import write_csv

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
    recipe: str | Path | None = None,
    contact_sheet: bool = False,
    show_names: bool = False,
) -> Audit:
    """Check one or more sets, and write audit.html, audit.json, duplicates.csv and problems.csv.

    The two tables name files and patients; the page does so only with `show_names`.
    `contact_sheet` adds contact_sheet.html: a sample as the preprocessing of `recipe` leaves it.
    """
    folder = require_unused(Path(out))
    if identifiers not in get_args(Identifiers):
        raise InputError(unknown_name("--identifiers", identifiers, get_args(Identifiers)))
    preprocessing = _preprocessing_of(recipe)
    sets = tuple(DomainSettings(path=path, finding=finding) for path in _distinct(data))
    settings = DataSettings(source=sets, identifiers=identifiers)
    surveyed = survey(settings, preprocessing.volume_index)

    results = with_sentences(check(surveyed))
    problems = list_problems(surveyed.rows)
    page = audit_page(results.model_dump(), problems.to_dict("records") if show_names else None)
    if contact_sheet:
        sheet = contact_sheet_page(_sheet_rows(surveyed, preprocessing), preprocessing.modality)
        write_text(folder / "contact_sheet.html", sheet)
    write_csv(_duplicates_by_path(surveyed), folder / "duplicates.csv")
    write_csv(problems, folder / "problems.csv")
    results.write(folder / "audit.json")
    write_text(folder / "audit.html", page)
    return Audit(folder, results)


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
