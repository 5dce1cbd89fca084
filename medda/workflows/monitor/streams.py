"""Tables of scores, and a model's own percentiles, as rows in the order of time."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from medda.class_names import NO, YES
from medda.errors import InputError, some_of
from medda.label_space import LabelSpace
from medda.names import column_key, fold, names_nobody, one_spelling
from medda.reporting.clinical.prediction_table import UNLABELLED, PredictionTable
from medda.runs.card import ModelCard
from medda.tables.columns import CaseTable
from medda.tables.dates import parse_dates
from medda.tables.units import identifier_key, read_identifiers

USUAL_NAMES = {
    "date": ("date", "study_date", "exam_date", "acquisition_date", "datetime", "timestamp"),
    "device": ("device", "scanner", "station", "station_name", "manufacturer", "vendor"),
    "software": ("software", "software_version", "software_versions"),
}
"""Where a table has several, the first counts."""
KEY_KINDS = {"study UID": r"study(instance)?uid", "accession number": r"accession.*"}
DECIMAL_COMMA = re.compile(r"^(\d+),(\d+)$")
"""As a spreadsheet writes a version that it takes for a number."""
PATIENTS_BETWEEN_VISITS = 250
"""A patient who is back sooner is not counted again: the two results are too much alike."""


@dataclass(frozen=True)
class Stream:
    rows: pd.DataFrame
    """Indexed from 1 in the order of time: `file_row`, `date`, `device`, `software`, `patient`,
    `visit`, `refused`, `score`, and the labels `decided` and `label`.

    A visit is a patient's rows that follow each other; one that is not counted has the number -1.
    """
    units: int | None = None
    """For a model's percentiles: the patients behind them."""

    @classmethod
    def of_table(cls, table: PredictionTable, labels: LabelSpace, threshold: float | None) -> Self:
        scores = table.scores(labels)
        is_refused = table.is_refused | np.isnan(scores).any(axis=1)
        scores = np.nan_to_num(scores)
        decided = table.predictions(labels)
        if threshold is not None or (decided is None and not labels.thresholded):
            decided = labels.decide_at(scores, threshold or 0)
        given = table.column("label")
        dates = _cells(table, "date")
        rows = pd.DataFrame(
            {
                "date": parse_dates(dates, table.path),
                "device": _cells(table, "device"),
                "software": _each(_cells(table, "software"), partial(DECIMAL_COMMA.sub, r"\1.\2")),
                "patient": _patients(table),
                "refused": is_refused,
                "score": np.where(is_refused, np.nan, labels.likeliest_finding(scores)[1]),
                "decided": UNLABELLED if decided is None else np.where(is_refused, -1, decided),
                "label": UNLABELLED if given is None else table.encode(given, labels),
            }
        )
        rows = rows.rename_axis("file_row").reset_index()
        in_time = rows["date"].ffill().bfill().argsort(kind="stable")  # A row without one stays.
        return cls.in_order(rows.iloc[in_time] if rows["date"].notna().any() else rows)

    @classmethod
    def of_model(cls, card: ModelCard, place: Path, threshold: float | None) -> Self:
        known = card.known.get(card.sites[-1])
        if known is None or not known.logit_percentiles:
            raise InputError(
                f"{place} keeps no record of its site's scores. Give --reference a table of "
                "scores, such as the run's predictions.csv."
            )
        probabilities = card.calibration.apply(np.array(known.logit_percentiles))
        rows = pd.DataFrame(
            {
                "score": card.labels.likeliest_finding(probabilities)[1],
                "decided": card.decide(probabilities)
                if threshold is None
                else card.labels.decide_at(probabilities, threshold),
                "patient": range(len(probabilities)),
            }
        ).assign(date=pd.NaT, device="", software="", refused=False, label=UNLABELLED)
        return cls.in_order(rows, known.units)

    @classmethod
    def in_order(cls, rows: pd.DataFrame, units: int | None = None) -> Self:
        patients = rows["patient"].to_numpy()
        is_first = np.diff(patients, prepend=-1) != 0
        visit = np.cumsum(is_first) - 1
        gap = pd.Series(visit[is_first]).groupby(patients[is_first]).diff()
        is_counted = ~(gap < PATIENTS_BETWEEN_VISITS).to_numpy()[visit]
        numbered = rows.set_axis(pd.RangeIndex(1, len(rows) + 1))
        return cls(numbered.assign(visit=np.where(is_counted, visit, -1)), units)

    def since(self, day: pd.Timestamp) -> Self:
        return type(self)(self.rows[self.rows["date"].ffill().bfill() >= day])


def spelt_alike(*streams: Stream) -> list[Stream]:
    """A device or version is not new because another export writes its name in capitals."""
    names = pd.concat(dict(enumerate(one.rows[["device", "software"]] for one in streams)))
    names = names.apply(one_spelling)
    return [
        replace(one, rows=one.rows.assign(**dict(names.loc[place].items())))
        for place, one in enumerate(streams)
    ]


def settle_classes(
    tables: Sequence[PredictionTable], card: ModelCard | None, positive: str | None
) -> LabelSpace:
    """One label space for all the tables. Beside a lone score, their cells are respelt to fit."""
    if card:
        return card.labels
    for table in tables:
        if len(classes := list(table.probability_columns)) > 1:
            return LabelSpace.of(classes, positive, "--positive")
    for table in tables:
        if not table.probability_columns:
            table.require("score")
    columns = [
        (table, name)
        for table in tables
        for role in ("label", "prediction")
        if (name := table.name(role))
    ]
    cells = [_folded(table.known(table.frame[name])) for table, name in columns]
    names = sorted({name for column in cells for name in column.unique()} - {""})
    scored = next(iter(tables[0].probability_columns), None)
    findings = _findings(names, positive or scored)
    labels = LabelSpace(("other", scored or "positive"), scored or "positive")
    for (table, name), column in zip(columns, cells, strict=True):
        spelling = {"": ""} | {name: labels.classes[name in findings] for name in names}
        table.frame[name] = column.map(spelling)
    return labels


def add_labels(table: PredictionTable, given: CaseTable) -> str:
    """Write another table's labels into this one. Returns a note on how they were matched."""
    kind, ours, theirs = _shared_key(table, given)
    labels = given.known(given.require("label"))
    labels = labels[(labels != "") & (theirs != "")]
    if (clashes := _folded(labels).groupby(theirs).transform("nunique") > 1).any():
        raise InputError(
            f"{given.path}, row {clashes.idxmax()} and a later row give one {kind} different "
            "labels. Make them agree, or key the table by accession number."
        )
    found = ours.map(labels.groupby(theirs).first())
    if len(labels) and found.isna().all():
        raise InputError(f"No {kind} of {given.path} is in {table.path}. Check both columns.")
    name = table.name("label") or "label"
    table.frame[name] = found.fillna(table.frame.get(name, "")).astype(str)
    unmatched = int((~theirs[labels.index].isin(ours)).sum())
    return f"Labels are matched by {kind}. Those without a score: {unmatched:,} of {len(labels):,}."


def _shared_key(*tables: CaseTable) -> tuple[str, pd.Series, pd.Series]:
    def columns(table: CaseTable) -> dict[str, str | None]:
        ids = {column_key(name): name for name in table.names("id")}
        by_kind = {
            kind: next((name for key, name in ids.items() if re.fullmatch(pattern, key)), None)
            for kind, pattern in KEY_KINDS.items()
        }
        return {"path": table.name("path"), **by_kind, **ids, "patient": table.name("patient")}

    ours, theirs = map(columns, tables)
    for kind, name in ours.items():
        if name and (other := theirs.get(kind)):
            keys = map(_keys, map(read_identifiers, tables, (name, other)))
            return kind, next(keys), next(keys)
    raise InputError(
        f"{tables[0].path} and {tables[1].path} share no column of paths, study UIDs, accession "
        "numbers or patients, so the labels cannot be matched with the scores."
    )


def _findings(names: list[str], positive: str | None) -> frozenset[str]:
    """Those of the folded names that mean the finding. One export writes 1, and the next TRUE."""
    if set(names) <= YES | NO:
        return NO if positive and fold(positive) in NO else YES
    if len(names) == 1 and positive:
        return frozenset([fold(positive)])
    if not LabelSpace.takes_one_score(names):
        remedy = "Correct the labels" if names[1:] else "Name the finding with --positive"
        raise InputError(
            f"One column of scores needs two classes, and the tables name {len(names)}: "
            f"{some_of(names)}. {remedy}."
        )
    return frozenset([LabelSpace.of(names, positive, "--positive").positive_class or ""])


def _patients(table: PredictionTable) -> np.ndarray:
    """A row that names no patient is one of its own."""
    keys = _keys(table.units.names)
    codes = pd.factorize(keys)[0]
    return np.where(keys == "", len(codes) + np.arange(len(codes)), codes)


def _cells(table: CaseTable, role: str) -> pd.Series:
    usual = (name for wanted in USUAL_NAMES[role] for name in table.spelt_like(wanted))
    name = table.name(role) if role in table.asked else next(usual, None)
    if name is None:
        return pd.Series("", table.frame.index, name=role)
    cells = table.known(table.frame[name])
    return cells if role == "date" else cells.mask(_each(cells, names_nobody).astype(bool), "")


def _keys(identifiers: pd.Series) -> pd.Series:
    return _each(identifiers, identifier_key)


def _folded(cells: pd.Series) -> pd.Series:
    return _each(cells, fold)


def _each(cells: pd.Series, function: Callable[[str], object]) -> pd.Series:
    return cells.map(cache(function))
