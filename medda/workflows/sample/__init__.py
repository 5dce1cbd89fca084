"""`medda sample`: a blinded, shuffled worklist of the patients whose labels are worth most."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd

from medda.errors import InputError, unknown_name
from medda.files import new_file
from medda.metrics.selection import Draw, pick_for_testing, pick_for_training
from medda.names import NamedColumns
from medda.recipe.report import Goals, parse_goals
from medda.reporting.clinical.cohort import Cohort
from medda.reporting.clinical.evaluation import require_judgeable
from medda.reporting.clinical.finding_tables import ANY
from medda.reporting.clinical.scores import Opened, Place, Scores, score_source
from medda.reporting.document import Document
from medda.runs.ledger import DrawnWorklist, SpentCases
from medda.runs.run import marked
from medda.runs.seen import short_digest
from medda.tables import worklists
from medda.workflows.objects import takes_objects
from medda.workflows.sample import page

LEAST_FOR_TESTING = 10
NAME_DIGITS = 12


@dataclass(frozen=True)
class Worklist:
    path: Path
    table: pd.DataFrame
    """The file's rows, in reading order."""
    report: Document
    """What to expect of it. `report.results` has the figures."""


@takes_objects(tables=["scores", "labels"])
def sample(
    scores: str | Path,
    *,
    n: int,
    purpose: str,
    out: str | Path,
    goals: Goals = (),
    expected: Goals = (),
    prevalence: float | None = None,
    labels: Place = None,
    positive: str | None = None,
    threshold: float | None = None,
    decision: Place = None,
    finding: str | None = None,
    columns: NamedColumns = None,
    seed: int = 0,
) -> Worklist:
    """Choose `n` patients of a run or a table of scores, for the `purpose` testing or training.

    `goals`, the `expected` true values and `prevalence` serve the forecast for testing.
    `labels` is an earlier worklist, whose labels are copied into this one.
    Among several findings, the draw and its forecast are for one `finding`, or else for any.
    """
    out, goals, expected = Path(out).expanduser(), parse_goals(goals), parse_goals(expected)
    _check_options(purpose, out, n, seed, prevalence)
    if purpose == "training" and (goals or expected or prevalence):
        raise InputError("--goal, --expect and --prevalence are for testing. Leave them out.")
    source = score_source(scores, columns, positive, threshold, decision=decision, finding=finding)
    with new_file(out) as draft:
        opened = Opened.of(source, needs_labels=False)
        if opened.findings and not finding:
            if goals or expected or prevalence:
                raise InputError("A forecast is for one finding. Name it with --finding.")
            opened = opened.for_finding(ANY)
        model = Scores.of(opened, needs_labels=False)
        if purpose == "testing":
            require_judgeable(goals, model.label_space)
            cohort = _unspent(model, n)
            draw = draw_for_testing(cohort, n, seed)
            report = page.for_testing(model, cohort, draw, goals, expected, prevalence)
            cases, places = cohort.cases_of(draw.chosen)
            design, drawn = (
                _design(draw).iloc[places],
                _drawn(model, draw, cohort.rows[cases], places),
            )
        else:
            cohort = _require_patients(model.cohort(), n, model)
            cases, _ = cohort.cases_of(pick_for_training(cohort.patient_count, n, seed))
            report, design = page.for_training(model, cohort, cases), pd.DataFrame(index=cases)
            drawn = DrawnWorklist(source=model.source.whole())
        rows = cohort.rows[cases]
        table = _blinded(model, rows, out, labels).join(design.reset_index(drop=True))
        name = f"{purpose}-{short_digest(f'{drawn.source} {table.to_csv()}')[:NAME_DIGITS]}"
        table = marked(table.assign(**{worklists.NAME: name}), model.table.is_synthetic)
        worklists.write_worklist(table, () if opened.findings else model.label_space.classes, draft)
        drawn.record(name)
        if purpose == "training":
            SpentCases(use="training", marks=frozenset(model.marks(rows).stack())).record()
    return Worklist(out, table, report)


def _check_options(purpose: str, out: Path, n: int, seed: int, prevalence: float | None) -> None:
    if purpose not in get_args(worklists.Purpose):
        raise InputError(f"--for: {unknown_name('purpose', purpose, get_args(worklists.Purpose))}")
    if out.suffix.lower() not in worklists.SUFFIXES:
        raise InputError(f"--out {out}: a worklist is a .csv or an .xlsx file.")
    if n < (least := LEAST_FOR_TESTING if purpose == "testing" else 1):
        raise InputError(f"--n must be at least {least} for {purpose}, not {n}.")
    if not 0 <= seed < 2**32:
        raise InputError(f"--seed must be a whole number from 0 on, of up to 9 digits, not {seed}.")
    if prevalence is not None and not 0 < prevalence < 1:
        raise InputError(f"--prevalence must lie between 0 and 1, such as 0.02, not {prevalence}.")


def _unspent(model: Scores, n: int) -> Cohort:
    return _require_patients(model.cohort(model.decided[0], model.spent()), n, model)


def _require_patients(cohort: Cohort, n: int, model: Scores) -> Cohort:
    if n > cohort.patient_count:
        raise InputError(
            f"--n is {n:,}, and {model.table.path} has only {cohort} to choose from. "
            + " ".join(page.left_out(cohort))
        )
    return cohort


def draw_for_testing(cohort: Cohort, n: int, seed: int) -> Draw:
    """A patient goes by the case that is likeliest to be a finding or, among several, an error."""
    scored = cohort.scored("model")
    called = scored.predictions
    if (positive := scored.positive) is None:
        sureness = scored.scores[np.arange(len(called)), called]
        telling_last = np.argsort(-sureness, kind="stable")
    else:
        sureness = np.where(called == positive, 1, -1) * scored.scores[:, positive]
        called, positive = (called == positive).astype(int), 1  # However the classes are named.
        telling_last = np.lexsort((np.where(called, sureness, -sureness), called))
    telling = pd.Series(telling_last).groupby(cohort.patients[telling_last]).last().to_numpy()
    return pick_for_testing(called[telling], sureness[telling], positive, n, seed)


def _drawn(model: Scores, draw: Draw, rows: np.ndarray, places: np.ndarray) -> DrawnWorklist:
    listed = zip(model.marks(rows).to_numpy(), draw.strata[places].tolist(), strict=True)
    return DrawnWorklist(
        source=model.source.whole(),
        sizes=draw.sizes.tolist(),
        patients=len(draw.chosen),
        strata={mark: stratum for marks, stratum in listed for mark in marks if mark},
    )


def _design(draw: Draw) -> pd.DataFrame:
    """A row for each chosen patient."""
    weights = (draw.sizes / np.bincount(draw.strata))[draw.strata]
    cells = worklists.stratum_cells(draw.strata, draw.sizes.tolist())
    return pd.DataFrame({worklists.WEIGHT: weights, worklists.STRATUM: cells})


def _blinded(model: Scores, rows: np.ndarray, out: Path, labels: Place) -> pd.DataFrame:
    """What a reader needs to find each case, and nothing that tells the model's answer."""
    given = model.table
    given.name("path")  # Refuses several, of which a reader would get none.
    paths = given.paths.iloc[rows]
    if given.path.parent.resolve() != out.parent.resolve():
        whole = given.whole_paths(paths)
        paths = whole.where(whole.map(lambda path: os.path.exists(path.partition("#")[0])), paths)  # noqa: PTH110
    patients = given.units.names.iloc[rows]
    table = pd.DataFrame(
        {"path": paths, "patient": patients.mask(patients == given.paths.iloc[rows], "")}
    )
    table = table.join(
        given.frame[[*given.names("lesion"), *given.names("id"), *given.names("site")]]
    )
    known = pd.Series(dtype=str)
    if labels is not None:
        earlier = model.source.model_copy(update={"labels": Path(labels).expanduser()})
        opened = Opened.of(earlier)
        Scores.of(opened, needs_labels=True)  # Refuses labels that do not fit the scores.
        known = opened.table.labels
    return table.assign(label=known).fillna("").reset_index(drop=True)
