"""A table of predictions, and which of its rows are another table's."""

import logging
import ntpath
import os
import posixpath
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import scipy

from medda.class_names import NO
from medda.data.findings import columns_of_findings, list_codes
from medda.errors import InputError, unknown_name
from medda.label_space import SHARE_ROUNDING, LabelSpace
from medda.metrics.weighting import Sampling
from medda.names import MISSING, fold, without_missing
from medda.recipe.data import SeveralFindings
from medda.runs.ledger import DrawnWorklist, SpentCases
from medda.tables import parse_numbers, worklists
from medda.tables.columns import CaseTable, Columns
from medda.tables.units import Units, find_units, identifier_key, read_groupings, read_identifiers
from medda.tables.worklists import DESIGN_COLUMNS, read_strata, read_weights, with_usual_headings

UNLABELLED = -1
ALL_ROWS = slice(None)
PROBABILITY_PREFIX = "prob_"
IDENTITY_ROLES = ("patient", "lesion", "id")
SUBGROUP_ROLES = ("site", "scanner", "sex", "age")
MOSTLY_LISTED, BY_CHANCE = 0.8, 1e-3
"""Labels are a worklist's if it lists this share of their patients, and luck would so rarely."""

log = logging.getLogger(__name__)


class PredictionTable(CaseTable):
    """`columns=None` is a run's own table, whose patients were settled when it was written."""

    def __init__(self, path: Path, columns: Columns | None = None) -> None:
        super().__init__(path, columns)
        self.is_of_run = columns is None
        self.source_of_labels = path
        self.frame = with_usual_headings(self.frame)

    def allow_no_labels(self) -> None:
        """One --column can then serve this table and another that has labels."""
        if not (self.spelt_like(self.asked.get("label", "")) or self.usual_names("label")):
            self.frame = self.frame.assign(label="")
        if not self.spelt_like(self.asked.get("label", "")):
            self.asked.pop("label", None)

    def take_labels(self, path: Path) -> None:
        """Use another table's labels. A worklist also brings its weights, and limits the rows."""
        other = PredictionTable(path, self.asked)
        other.asked = {role: name for role, name in self.asked.items() if other.spelt_like(name)}
        other.list_findings(self)
        given = other.frame.filter(DESIGN_COLUMNS).assign(label=other.known(other.labels))
        partners = _partners(self, other)
        self.allow_no_labels()
        own = self.frame.drop(columns=[*self.names("label"), *DESIGN_COLUMNS], errors="ignore")
        self.frame = own.join(given.reindex(partners).set_axis(own.index).fillna(""))
        self.asked.pop("label", None)
        self.source_of_labels = path
        if len(given.columns) > 1:
            # What was worked out from all the rows stays true of these.
            units, is_listed = self.units, partners >= 0
            self.frame, self.paths = self.frame[is_listed], self.paths[is_listed]
            self.units = units._replace(names=units.names[is_listed])

    def list_findings(self, scores: "PredictionTable") -> bool:
        """Make labels of a column for each finding that is scored, unless there are labels."""
        settings = SeveralFindings(names=tuple(scores.probability_columns))
        columns = columns_of_findings(self.frame, settings)
        if not (columns and settings.names[1:]) or self.asked.get("label") or scores.adds_up_to_one:
            return False
        if (given := self.column("label")) is not None and self.known(given).ne("").any():
            return False
        labels, _ = list_codes(self.frame[columns], settings, self.path)
        self.frame = self.frame.drop(columns=[*columns, *self.names("label")]).assign(label=labels)
        self.asked.pop("label", None)
        return True

    @property
    def adds_up_to_one(self) -> bool:
        """As the probabilities of classes do, and those of findings do not."""
        columns = self.probability_columns.values()
        totals = np.sum([parse_numbers(self.frame[name], self.path) for name in columns], axis=0)
        return not (abs(totals - 1) > SHARE_ROUNDING).any()

    @property
    def has_scores(self) -> bool:
        named = self.asked.get("score")
        return bool(
            self.probability_columns or (self.spelt_like(named) if named else self.names("score"))
        )

    @cached_property
    def paths(self) -> pd.Series:
        """Each row's image as it is written or, where none is, the row's number."""
        rows = "row " + self.frame.index.to_series().astype(str)
        if len(names := self.names("path")) != 1:
            return rows
        return (paths := without_missing(self.frame[names[0]])).mask(paths == "", rows)

    def whole_paths(self, paths: pd.Series) -> pd.Series:
        home = self.path.parent.resolve()
        return paths.map(lambda path: os.path.normpath(home / path.replace("\\", "/")))

    @cached_property
    def is_refused(self) -> np.ndarray:
        """The rows whose image `medda predict` found to be of another kind."""
        if not (names := self.spelt_like("applicable")):
            return np.zeros(len(self.frame), bool)
        cells = self.frame[names[0]]
        return cells.isin([cell for cell in cells.unique() if fold(cell) in NO - {"-"}]).to_numpy()

    def marks(self, label_space: LabelSpace, rows: np.ndarray | slice = ALL_ROWS) -> pd.DataFrame:
        """A whole path names an image anywhere. Other names do so only beside the same score."""
        paths, names = self.paths.iloc[rows].tolist(), self.units.names.iloc[rows].tolist()
        _, scores = label_space.likeliest_finding(self.scores(label_space)[rows])
        whole = (path if path[:1] == "/" or ntpath.splitdrive(path)[0] else "" for path in paths)
        scored = (
            f"{identifier_key(name) if name else path} {score:.6g}"
            for name, path, score in zip(names, paths, scores.tolist(), strict=True)
        )
        marks = {"path": SpentCases.marks_of(whole), "score": SpentCases.marks_of(scored)}
        return pd.DataFrame(marks, dtype=object)

    def restore_design(self, label_space: LabelSpace) -> bool:
        """Give a worklist's labels their strata again, if they have come back without them."""
        if worklists.states_design(self):
            return False
        has_label = self.encode(self.labels, label_space) != UNLABELLED
        patients = self.patients[has_label]
        count = len(np.unique(patients))
        candidates = {
            name: drawn
            for name, drawn in DrawnWorklist.for_testing().items()
            if drawn.patients >= MOSTLY_LISTED * count > 0
        }
        if not candidates:
            return False
        marks, found = self.marks(label_space), []
        for name, drawn in candidates.items():
            strata = marks["path"].map(drawn.strata).fillna(marks["score"].map(drawn.strata))
            listed = len(np.unique(patients[strata[has_label].notna()]))
            chance = scipy.special.bdtrc(listed - 1, count, drawn.patients / sum(drawn.sizes))
            if listed >= MOSTLY_LISTED * count and chance < BY_CHANCE:
                found.append((chance, drawn.patients, name, strata))
        if not found:
            return False
        *_, name, strata = min(found, key=lambda one: one[:3])
        log.warning(
            "%s has the labels of a worklist, without its sampling columns. They are restored. If "
            "these patients were chosen in another way, add --column sampling_weight=.",
            self.source_of_labels.name,
        )
        cells = worklists.stratum_cells(strata.fillna(0).astype(int), candidates[name].sizes)
        self.frame = self.frame.assign(**{worklists.STRATUM: np.where(strata.notna(), cells, "")})
        return True

    def sampling(self, has_label: np.ndarray) -> Sampling | None:
        """How the labelled rows stand for the site, if the table says so."""
        if not has_label.any():
            return None
        if strata := read_strata(self, has_label):
            sampling = Sampling.of_strata(*strata, self.patients, has_label)
        elif (weights := read_weights(self, has_label)) is not None:
            sampling = Sampling.of_weights(weights, self.patients, has_label)
        else:
            return None
        if empty := int((sampling.labelled == 0).sum()):
            raise InputError(
                f"{self.source_of_labels} has too few labels to stand for the site: none in "
                f"{empty} of its {len(sampling.sizes)} strata. Label more rows, from the top down."
            )
        chances = pd.Series(sampling.weights, self.frame.index)[has_label]
        if (differs := chances.groupby(self.patients[has_label]).transform("nunique") > 1).any():
            raise InputError(
                f"{self.path}, row {differs.idxmax()}: this patient's cases differ in their "
                "sampling weight. Patients are sampled whole, so give all their rows one weight."
            )
        return sampling

    @cached_property
    def labels(self) -> pd.Series:
        return self.require("label")

    @cached_property
    def probability_columns(self) -> dict[str, str]:
        """By class. None count when a score column was asked for."""
        return {
            name[len(PROBABILITY_PREFIX) :]: name
            for name in self.frame
            if name.lower().startswith(PROBABILITY_PREFIX) and not self.asked.get("score")
        }

    @cached_property
    def units(self) -> Units:
        name = self.name("patient")
        if self.is_of_run and name:
            return Units(without_missing(self.frame[name]), "patient")
        patients = read_identifiers(self, name) if name else pd.Series("", self.frame.index)
        lesions, ids = (
            pd.DataFrame(cells, self.frame.index) for cells in read_groupings(self).values()
        )
        # Where medda knew no patient, it wrote the path or the lesion in that column.
        for stand_in in (
            *(self.frame[name] for name in self.names("path")),
            *map(lesions.get, lesions),
        ):
            if patients.equals(stand_in):
                patients = pd.Series("", self.frame.index)
        return find_units(patients, lesions, ids)

    @property
    def unit(self) -> str:
        return self.units.kind or "case"

    @property
    def is_synthetic(self) -> bool:
        """As medda marks the tables that come from its phantom."""
        return "provenance" in self.frame and bool(self.frame["provenance"].eq("SYNTHETIC").any())

    @cached_property
    def patients(self) -> np.ndarray:
        """A code for each row's patient. A row that names none is its image's, or its own."""
        paths = [""] * len(self.frame)
        if len(columns := self.names("path")) == 1:
            paths = without_missing(self.frame[columns[0]]).tolist()
        keys = map(cache(fold if self.is_of_run else identifier_key), self.units.names.tolist())
        names = [
            f"patient {key}" if key else f"path {path}" if path else f"row {row:09}"
            for row, (key, path) in enumerate(zip(keys, paths, strict=True))
        ]
        return pd.factorize(np.array(names, object), sort=True)[0]

    def scores(self, label_space: LabelSpace) -> np.ndarray:
        """Cases × classes. A `score` column is the positive class's."""
        by_class = {fold(name): column for name, column in self.probability_columns.items()}
        columns = {
            label: self.frame[by_class[fold(name)]]
            for label, name in enumerate(label_space.classes)
            if fold(name) in by_class
        }
        for finding in label_space.thresholded:
            if finding not in columns and (score := self.column("score")) is not None:
                columns = {finding: score}
        given = {label: parse_numbers(one, self.path).to_numpy() for label, one in columns.items()}
        if (scores := label_space.all_scores(given)) is None:
            wanted = ", ".join(label_space.probability_columns)
            raise InputError(f"{self.path} lacks scores for its classes. It needs: {wanted}.")
        return scores

    def predictions(self, label_space: LabelSpace) -> np.ndarray | None:
        column = self.column("prediction")
        return None if column is None else self.encode(column, label_space)

    def encode(self, column: pd.Series, label_space: LabelSpace) -> np.ndarray:
        """Each cell's label, or `UNLABELLED` where it is empty. An unknown class is refused."""
        places, names = pd.factorize(column)
        labels = label_space.encode(names)
        for name, label in zip(names, labels, strict=True):
            if label == UNLABELLED and fold(name) not in MISSING:
                row = column.eq(name).idxmax()
                problem = unknown_name("class", name, label_space.classes)
                place = f"{self.path}, row {row}"
                if column is self.labels and self.source_of_labels != self.path:
                    place = f"{self.source_of_labels}, for {self.paths[row]}"
                raise InputError(f"{place}, column '{column.name}': {problem}")
        return labels[places]

    def subgroup_columns(self) -> pd.DataFrame:
        private = [name for role in ("path", "patient") for name in self.names(role)]
        private += self.probability_columns.values()
        named = {role: self.column(role) for role in SUBGROUP_ROLES if self.asked.get(role)}
        return self.frame.drop(columns=private).assign(**named)


def _partners(table: PredictionTable, labels: PredictionTable) -> np.ndarray:
    """For each row of `table`, the number of the row of `labels` that is about it, or -1."""
    ours, theirs, kind = _label_keys(table, labels)
    stated = labels.known(labels.labels).map(fold)
    if (clashes := stated[stated != ""].groupby(theirs).transform("nunique") > 1).any():
        raise InputError(
            f"{labels.path}, row {clashes.idxmax()} and a later row give one {kind} different "
            "labels. Make them agree, or name each image in a `path` column."
        )
    if (is_unknown := ~theirs.isin(ours)).any():
        raise InputError(
            f"{labels.path}, row {is_unknown.idxmax()} has a {kind} that {table.path} lacks. Rows "
            f"without a partner: {is_unknown.sum():,}. Give the scores that these cases come from."
        )
    labelled_first = theirs[stated.eq("").sort_values(kind="stable").index].drop_duplicates()
    partners = ours.map(pd.Series(labelled_first.index, labelled_first)).fillna(-1).to_numpy(int)
    if kind == "path" and table.name("patient") and labels.name("patient"):
        own = table.units.names[partners >= 0].map(identifier_key).to_numpy()
        given = labels.units.names[partners[partners >= 0]].map(identifier_key)
        if (differs := (given != own) & (given != "") & (own != "")).any():
            raise InputError(
                f"{labels.path}, row {differs.idxmax()} is another patient's in {table.path}. "
                "Give the scores as they were when the worklist was drawn."
            )
    return partners


def _label_keys(
    table: PredictionTable, labels: PredictionTable
) -> tuple[pd.Series, pd.Series, str]:
    """By path, as written or as found from each table's folder; else by id; else by patient."""
    if labels.names("path"):
        if labels.paths.isin(table.paths).all():
            return table.paths, labels.paths, "path"
        if table.names("path"):
            written = dict(zip(table.whole_paths(table.paths), table.paths, strict=True))
            found = labels.whole_paths(labels.paths).map(written)
            return table.paths, found.fillna(labels.paths), "path"
    for role in ("id", "lesion", "patient"):
        names = [one.names(role) for one in (table, labels)]
        shared = [name for name in names[1] if name in names[0]]
        if shared or (role == "patient" and all(names)):
            ours, theirs = (
                read_identifiers(one, (shared or own)[0]).map(identifier_key)
                for one, own in zip((table, labels), names, strict=True)
            )
            return ours.mask(ours == "", " "), theirs, role
    raise InputError(
        f"{table.path} and {labels.path} share no path, id or patient column, so the labels "
        "cannot be matched with the scores. Name one with --column ROLE=NAME."
    )


def matching_rows(
    other: PredictionTable, table: PredictionTable, label_space: LabelSpace, labels: np.ndarray
) -> np.ndarray:
    """For each row of `table`, the row of `other` that is the same case."""
    if other is table:
        return np.arange(len(labels))
    theirs, ours = _identities(other, table)
    for one, keys, another, known in ((table, ours, other, theirs), (other, theirs, table, ours)):
        if len(unmatched := one.frame.index[~keys.isin(known)]):
            raise InputError(
                f"{one.path}, row {unmatched[0]} is a case that {another.path} lacks, going by "
                f"{' and '.join(keys.names)}. Rows without a partner: {len(unmatched):,}. Both "
                "tables must list the same cases."
            )
    rows = theirs.get_indexer(ours)
    if (differs := other.encode(other.labels, label_space)[rows] != labels).any():
        at = differs.argmax()
        raise InputError(
            f"{other.path}, row {other.frame.index[rows[at]]} and {table.path}, row "
            f"{table.frame.index[at]} differ in the label of one case. Make them agree."
        )
    return np.asarray(rows)


def _identities(*tables: PredictionTable) -> list[pd.MultiIndex]:
    """What tells each table's rows apart, from the columns that all the tables have.

    The order of the rows never does: two tables sorted by score agree in every label.
    """
    remedy = (
        "To compare the models, give both tables a `path` or an `id` column that is different "
        "for each case, or name it with --column id=NAME."
    )
    keys = _shared_keys(tables)
    if not keys:
        raise InputError(
            f"{' and '.join(str(table.path) for table in tables)} share no column that says "
            f"which case a row is, and rows are never paired by their order. {remedy}"
        )
    identities = []
    for table, *cells in zip(tables, *keys.values(), strict=True):
        frame = pd.DataFrame(dict(zip(keys, cells, strict=True)))
        if table.is_of_run:  # A run can score one image twice, through two virtual scanners.
            frame["repeat"] = frame.groupby(list(keys)).cumcount()
        if (repeated := frame.duplicated()).any():
            raise InputError(
                f"{table.path}, row {repeated.idxmax()} has the same {' and '.join(keys)} as an "
                f"earlier row, so its partner in the other table is unclear. {remedy}"
            )
        identities.append(pd.MultiIndex.from_frame(frame))
    return identities


def _shared_keys(tables: Sequence[PredictionTable]) -> dict[str, list[pd.Series]]:
    """By name, the cells of each table: its paths, or else every identifier."""
    if all(table.names("path") for table in tables) and not any(
        table.asked.get("id") for table in tables
    ):
        paths = [table.require("path") for table in tables]
        loose = [
            cells.map(lambda p: posixpath.normpath(fold(p).replace("\\", "/"))) for cells in paths
        ]
        # On Linux, a.png and A.png can be two images.
        keys = {"path": loose if all(cells.is_unique for cells in loose) else paths}
        if all(cells.is_unique for cells in paths) or tables[-1].is_of_run:
            return keys
    else:
        keys = {}
    for role in IDENTITY_ROLES:
        names = [table.names(role) for table in tables]
        if all(len(found) == 1 for found in names):
            shared = {names[-1][0]: [found[0] for found in names]}
        else:
            spelt = {name: [table.spelt_like(name) for table in tables] for name in names[-1]}
            shared = {
                name: [each[0] for each in found] for name, found in spelt.items() if all(found)
            }
        for name, columns in shared.items():
            keys[name] = [
                read_identifiers(table, column).map(identifier_key)
                for table, column in zip(tables, columns, strict=True)
            ]
    return keys
