"""One model's scores as a table or a run gives them: their classes, decisions and labels."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from medda.class_names import positive_class_by_name
from medda.errors import InputError, some_of, unknown_name
from medda.label_space import LabelSpace
from medda.names import NamedColumns, fold
from medda.reporting.clinical.cohort import PICKED, Cohort, Output
from medda.reporting.clinical.finding_tables import ANY, FindingsTable, require_fitting_options
from medda.reporting.clinical.prediction_table import UNLABELLED, PredictionTable
from medda.reporting.clinical.subgroups import distinct
from medda.runs.calibrated import CalibrationFolder, SiteDecision
from medda.runs.card import ModelCard
from medda.runs.ledger import DrawnWorklist, ScoreSource, SpentCases
from medda.runs.run import Run
from medda.tables.columns import parse_columns, share_columns
from medda.tables.worklists import worklist_names

Place = str | Path | None

DEFAULT_THRESHOLD = 0.5
ROUNDING = 1e-6
AS_TYPED = 5e-3
"""How far, relatively, a threshold that was copied by hand may be from the calibrated one."""
UNNAMED_CLASSES = ["negative", "positive"]
COUNTERPARTS = {"0": "1", "1": "0", "false": "True", "true": "False"}
SPENT = {"training": PICKED, "calibration": "used for calibration"}


def score_source(
    path: str | Path,
    columns: NamedColumns = None,
    positive: str | None = None,
    threshold: float | None = None,
    labels: Place = None,
    decision: Place = None,
    finding: str | None = None,
) -> ScoreSource:
    """From a command's options."""
    if threshold is not None and not math.isfinite(threshold):
        raise InputError(f"--threshold must be a finite number, not {threshold}.")
    if threshold is not None and decision is not None:
        raise InputError("--threshold and --decision each set the threshold. Give one.")
    if not Path(path).expanduser().exists():
        raise InputError(f"{path} does not exist. Give a run folder or a predictions table.")
    return ScoreSource(
        path=Path(path).expanduser(),
        columns=parse_columns(columns),
        positive=positive,
        threshold=threshold,
        labels=None if labels is None else Path(labels).expanduser(),
        decision=None if decision is None else Path(decision).expanduser(),
        finding=finding,
    )


class Opened(NamedTuple):
    """A table of scores with its labels, before its classes are settled."""

    source: ScoreSource
    table: PredictionTable
    card: ModelCard | None
    findings: FindingsTable | None

    @classmethod
    def of(
        cls,
        source: ScoreSource,
        *,
        needs_labels: bool = True,
        beside: PredictionTable | None = None,
        known: LabelSpace | None = None,
    ) -> Self:
        """A filled worklist stands for the scores that it was drawn from, with its labels.

        Either this table or the one `beside` it may use the usual names for the named columns.
        """
        card, path = None, source.path
        if path.is_dir():
            if not (Run(path).predictions.is_file() and Run(path).card.is_file()):
                raise InputError(f"{path} is not a finished run. Give one, or a table of scores.")
            card, path = ModelCard.read(Run(path).card), Run(path).predictions
        table = PredictionTable(path, None if card else source.columns)
        if beside:
            share_columns([table, beside])
        if not table.has_scores and (names := set(worklist_names(table.frame)) - {""}):
            drawn = _drawn_from(source, min(names))
            return cls.of(drawn, needs_labels=needs_labels, beside=beside, known=known)
        if source.labels:
            table.take_labels(source.labels)
        elif not needs_labels:
            table.allow_no_labels()
        findings = FindingsTable.of(table, card.labels if card else known, source.finding)
        return cls(source, table, card, findings)

    @property
    def is_a_runs_own(self) -> bool:
        """Whether these are a run's scores, under that run's decisions."""
        return bool(self.card) and self.source.threshold is None and self.source.decision is None

    def for_finding(self, name: str) -> Self:
        return self._replace(source=self.source.model_copy(update={"finding": name}))


@dataclass(frozen=True)
class Scores:
    source: ScoreSource
    table: PredictionTable
    label_space: LabelSpace
    notes: tuple[str, ...]
    """What a reader must be told about how the table was understood."""
    card: ModelCard | None = None
    """Of the run that the table lies in."""

    @classmethod
    def read(
        cls, source: ScoreSource, *, needs_labels: bool = True, known: LabelSpace | None = None
    ) -> Self:
        """A `known` label space is taken if it has the table's classes."""
        opened = Opened.of(source, needs_labels=needs_labels, known=known)
        return cls.of(opened, needs_labels=needs_labels, known=known)

    @classmethod
    def of(cls, opened: "Opened", *, needs_labels: bool, known: LabelSpace | None = None) -> Self:
        """Of several findings, the one that the source names."""
        source, table, card, findings = opened
        require_fitting_options(table, findings is not None, source.finding, source.positive)
        if findings:
            if source.finding is None:
                raise InputError(
                    f"{table.path} has several findings, and this takes one at a time. Choose "
                    f"with --finding among {some_of(findings.findings.classes, 30)}."
                )
            view, space = findings.view(source.finding)
            if card:
                card = None if source.finding == ANY else card.of_finding(source.finding)
            return cls(source, view, space, (*findings.notes, *table.units.notes), card)
        if card:
            return cls(source, table, card.labels, (), card)
        classes = _classes(table, source.positive, needs_labels)
        if known and len(known) == len(classes) and (known.encode(classes) != UNLABELLED).all():
            if source.positive and known.encode([source.positive])[0] != known.positive:
                raise InputError(f"--positive {source.positive}: the model tells {known}.")
            return cls(source, table, known, table.units.notes)
        is_binary = LabelSpace.takes_one_score(classes)
        if (source.positive, source.threshold) != (None, None) and not is_binary:
            raise InputError(
                f"{table.path} has {len(classes)} classes, and --positive and --threshold need "
                "two. Leave them out."
            )
        label_space, notes = _label_space(table, classes, source.positive)
        return cls(source, table, label_space, (*notes, *table.units.notes))

    @property
    def uncalibrated(self) -> Self:
        return replace(self, source=self.source.model_copy(update={"decision": None}))

    @cached_property
    def values(self) -> np.ndarray:
        """Cases × classes, as given. Not a number where the model gave none, or refused."""
        return np.where(self.table.is_refused[:, None], np.nan, self.table.scores(self.label_space))

    @cached_property
    def site_decision(self) -> SiteDecision | None:
        if (place := self._calibration) is None:
            return None
        if not place.decision.is_file():
            raise InputError(
                f"--decision: {place.folder} is no folder that `medda calibrate` wrote."
            )
        decision = SiteDecision.read(place.decision)
        if self.source.finding and not decision.findings:
            raise InputError(f"--decision is for other classes: {some_of(decision.classes)}.")
        if decision.findings and not self.source.finding:
            raise InputError(f"--decision is for several findings: {some_of(decision.classes)}.")
        return (
            decision.findings.get(str(self.label_space.positive_class))
            if decision.findings
            else decision
        )

    @cached_property
    def decided(self) -> tuple[Output, str]:
        """The model's output, and the end of a sentence that begins "Decisions"."""
        scores, threshold, origin = self.values, self.source.threshold, "as given"
        if self.site_decision:
            return self._as_calibrated(self.site_decision)
        if threshold is None:
            if (given := self.table.predictions(self.label_space)) is not None:
                rule = "are those of the table's prediction column"
                return Output("Model", scores, given, self.threshold), rule
            if not self.label_space.thresholded:
                highest = Output("Model", scores, scores.argmax(axis=1), None)
                return highest, "go to the highest score"
            self._require_probabilities()
            threshold, origin = DEFAULT_THRESHOLD, "the default"
        output = Output("Model", scores, self.label_space.decide_at(scores, threshold), threshold)
        return output, f"are positive at a score of {threshold:g} or more ({origin})"

    @property
    def has_operating_point(self) -> bool:
        """Scores such as logits have none, unless the user gives one."""
        is_given = self.threshold is not None or self.table.column("prediction") is not None
        return is_given or not self._outside_unit_range.any()

    @property
    def threshold(self) -> float | None:
        """The one that the user or the run states. The default is none."""
        if self.source.threshold is None and self.card:
            return self.card.decision.threshold
        return self.source.threshold

    def cohort(
        self, output: Output | None = None, spent: Mapping[str, np.ndarray] | None = None
    ) -> Cohort:
        """The scored cases. Without an operating point, their decisions mean nothing."""
        if output is None and self.has_operating_point:
            output, _ = self.decided
        output = output or Output("Model", self.values, self.values.argmax(axis=1), None)
        return Cohort.join(
            {"model": (self.table, output)}, self.label_space, self.table.unit, spent
        )

    def devices(self, columns: Iterable[str]) -> pd.DataFrame:
        """Each row's cells in the columns, named or by role, that tell devices apart."""
        cells = {}
        for name in columns:
            if not (found := self.table.spelt_like(self.table.asked.get(name, name))):
                raise InputError(
                    f"{self.table.path}: {unknown_name('column', name, self.table.frame)}"
                )
            cells[name] = self.table.known(self.table.frame[found[0]])
        return pd.DataFrame(cells)

    def marks(self, rows: np.ndarray) -> pd.DataFrame:
        """For each of these rows, what recognises it in another table, wherever that lies."""
        whole = self.table.whole_paths(self.table.paths.iloc[rows])
        return self.table.marks(self.label_space, rows).assign(found=SpentCases.marks_of(whole))

    def spent(self, *, by_calibration: bool = True) -> dict[str, np.ndarray]:
        """By reason, the rows of the patients who are no test of these decisions."""
        entries = SpentCases.recorded("training")
        if by_calibration:
            entries += filter(self._decides_at, SpentCases.recorded("calibration"))
        if self._calibration and self._calibration.spent.is_file():
            entries.append(SpentCases.read(self._calibration.spent))
        found = {}
        for use in {entry.use for entry in entries}:
            marks = frozenset().union(*(entry.marks for entry in entries if entry.use == use))
            is_marked = self._marks.isin(marks).any(axis="columns").to_numpy()
            found[SPENT[use]] = np.isin(self.table.patients, self.table.patients[is_marked])
        return dict(sorted(found.items()))

    @property
    def _calibration(self) -> CalibrationFolder | None:
        if (place := self.source.decision) is None:
            return None
        return CalibrationFolder(place.parent if place.is_file() else place)

    @cached_property
    def _marks(self) -> pd.DataFrame:
        return self.table.marks(self.label_space)

    def _decides_at(self, entry: SpentCases) -> bool:
        """Whether the threshold that these cases set is the one in use, typed or built in."""
        output, _ = self.decided
        if entry.threshold is None or self.site_decision or not self.label_space.thresholded:
            return False
        if output.threshold is not None:
            is_chosen = self.threshold is not None
            return is_chosen and math.isclose(output.threshold, entry.threshold, rel_tol=AS_TYPED)
        finding, scores = self.label_space.likeliest_finding(output.scores)
        is_clear = (output.predictions != UNLABELLED) & (abs(scores - entry.threshold) > ROUNDING)
        agrees = (output.predictions == finding) == (scores >= entry.threshold)
        return bool(agrees[is_clear].all())

    def _as_calibrated(self, decision: SiteDecision) -> tuple[Output, str]:
        scores, label_space = self.values, self.label_space
        if len(decision.classes) != len(label_space):
            raise InputError(f"--decision is for other classes: {some_of(decision.classes)}.")
        probabilities, local = scores, decision.recalibration
        if local:
            order = _matching_classes(label_space, decision)
            probabilities = local.of_scores(scores[:, order])[:, np.argsort(order)]
        if not label_space.thresholded:
            shares = np.array(local.prevalence)[np.argsort(order)] if local else 1
            output = Output("Model", probabilities, (probabilities / shares).argmax(axis=1), None)
            return output, "go to the highest recalibrated probability over prevalence"
        if decision.threshold is None:
            output, rule = self.uncalibrated.decided
            return replace(output, scores=probabilities, threshold=None), rule
        cuts = np.full(len(scores), np.nan if decision.devices else decision.threshold)
        rule = f"are positive at a score of {decision.threshold:g} or more"
        if decision.devices:
            rule = "are positive from each device's own threshold on"
            cells = self.devices(decision.devices[0].device).map(fold)
            for one in decision.devices:
                is_own = (cells == [*map(fold, one.device.values())]).all(axis="columns")
                cuts[is_own.to_numpy()] = one.threshold
        called = np.where(np.isnan(cuts), UNLABELLED, label_space.decide_at(scores, cuts))
        shown = None if local or decision.devices else decision.threshold
        return Output("Model", probabilities, called, shown), rule

    @property
    def _outside_unit_range(self) -> np.ndarray:
        return (abs(self.values - 0.5) > 0.5 + ROUNDING).any(axis=1)

    def _require_probabilities(self) -> None:
        """On logits or on percentages, a threshold of 0.5 would give meaningless figures."""
        has_label = (self.table.known(self.table.labels) != "").to_numpy()
        is_outside = self._outside_unit_range & (has_label | (not has_label.any()))
        if len(rows := self.table.frame.index[is_outside]):
            raise InputError(
                f"{self.table.path}, row {rows[0]}: the score is not between 0 and 1, so the "
                "default threshold of 0.5 does not apply. Give the lowest positive score with "
                "--threshold: 0 for logits, for example, or 50 for percentages."
            )


def _drawn_from(source: ScoreSource, worklist: str) -> ScoreSource:
    """The options given now outrank those that the worklist was drawn with."""
    drawn = DrawnWorklist.named(worklist)
    if drawn is None or not drawn.source.path.exists() or source.labels:
        raise InputError(
            f"{source.path} is a worklist, which holds no scores. Give the scores that it was "
            f"drawn from, and add --labels {source.path}."
        )
    given = source.model_dump(include={"positive"}, exclude_none=True)
    if source.threshold is not None or source.decision:
        given |= {"threshold": source.threshold, "decision": source.decision}
    given["finding"] = source.finding  # Its labels are for every finding.
    columns = drawn.source.columns | source.columns
    return drawn.source.model_copy(update=given | {"labels": source.path, "columns": columns})


def _matching_classes(label_space: LabelSpace, decision: SiteDecision) -> np.ndarray:
    """The label of each of the decision's classes. Two are told apart by which is positive."""
    if (positive := label_space.positive) is not None:
        is_positive = np.array(decision.classes) == decision.positive_class
        return np.where(is_positive, positive, 1 - positive)
    if ((labels := label_space.encode(decision.classes)) == UNLABELLED).any():
        raise InputError(f"--decision is for other classes: {some_of(decision.classes)}.")
    return labels


def _classes(table: PredictionTable, positive_class: str | None, needs_labels: bool) -> list[str]:
    scored = list(table.probability_columns)
    if len(scored) > 1:
        return scored
    if not scored and table.column("score") is None:
        raise InputError(
            f"{table.path} has neither a 'score' column nor 'prob_<class>' columns, only: "
            f"{some_of(list(table.frame.columns))}. Name the scores with --column score=NAME. If "
            "it holds only labels, give the table of scores, and this one as --labels."
        )
    labels = table.known(table.labels)
    classes = distinct(labels)
    if not classes and needs_labels:
        raise InputError(f"{table.source_of_labels} has no label yet. Fill in its label column.")
    if not classes[1:]:  # The labels alone do not name both classes.
        others = [table.column("prediction"), pd.Series([*scored, positive_class or ""])]
        classes = distinct(pd.concat([table.labels, *others])) or UNNAMED_CLASSES
    if not classes[1:]:  # As among confirmed positives.
        both = [*classes, COUNTERPARTS.get(fold(classes[0]), "other")]
        classes = (
            sorted(both) if positive_class or scored or positive_class_by_name(both) else classes
        )
    if not LabelSpace.takes_one_score(classes):
        remedy = "Add the other's cases, or say with --positive that this one is the finding"
        if classes[1:]:
            keys = labels[labels != ""].map(fold)
            row = keys.map(keys.value_counts()).idxmin()
            place = f"in row {row}"
            if table.source_of_labels != table.path:
                place = f"for {table.paths[row]} in {table.source_of_labels}"
            remedy = f"Give each class a prob_<class> column, or correct the rarest label, {place}"
        raise InputError(
            f"{table.path} has one column of scores, which needs two classes, and its labels "
            f"name {len(classes)}: {some_of(classes)}. {remedy}."
        )
    return classes


def _label_space(
    table: PredictionTable, classes: list[str], named: str | None
) -> tuple[LabelSpace, list[str]]:
    """With what the reader must be told about how the positive class was found."""
    if named is None and len(scored := list(table.probability_columns)) == 1:
        if fold(scored[0]) not in map(fold, classes):
            raise InputError(
                f"{table.path} has scores for '{scored[0]}', and its labels are "
                f"{some_of(classes)}. Rename the column, or name it with --column score=NAME."
            )
        named = None if positive_class_by_name(classes) else scored[0]
    label_space = LabelSpace.of(classes, named, "--positive")
    notes = [
        f"'{classes[finding]}' is taken as the positive class from the classes' names; "
        "--positive chooses otherwise."
        for finding in label_space.thresholded
        if named is None and classes != UNNAMED_CLASSES
    ]
    return label_space, notes
