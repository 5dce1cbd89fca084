"""A table of predictions for several findings, seen as a binary table for one of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from medda.data.findings import match_findings
from medda.errors import InputError
from medda.findings import IN_DOUBT, NO_FINDING, UNREAD, Findings
from medda.label_space import LabelSpace
from medda.names import fold
from medda.reporting.clinical.prediction_table import ALL_ROWS, PredictionTable
from medda.tables.worklists import STRATUM

ROLES = ("label", "prediction")
ANY = "any finding"
ANY_FINDING = LabelSpace(("no finding", ANY), ANY)
"""For what the findings have in common, such as the flow of cases."""


@dataclass(frozen=True)
class FindingsTable:
    table: PredictionTable
    findings: Findings

    @classmethod
    def of(
        cls, table: PredictionTable, known: LabelSpace | None = None, asked: str | None = None
    ) -> Self | None:
        """Unless the label space is `known` or a finding is `asked` for, the table's cells tell."""
        findings = (
            known if isinstance(known, Findings) else Findings(tuple(table.probability_columns))
        )
        is_stated = findings is known or bool(asked and findings and not table.is_of_run)
        if not is_stated and (known or len(findings) < 2):
            return None
        found, has_columns = cls(table, findings), table.list_findings(table)
        return found if is_stated or has_columns or found._has_lists else None

    @property
    def _has_lists(self) -> bool:
        """A class may itself be named like a list, or for the absence of the others."""
        cells = {fold(cell) for role in ROLES for cell in self._cells(role).unique()}
        has_lists = any(
            cell == fold(NO_FINDING)
            or np.abs(self.findings.encode([cell])).sum() > (cell[-1] != IN_DOUBT)
            for cell in cells - {*map(fold, self.findings.classes), *UNREAD}
        )
        return has_lists and not self.table.adds_up_to_one

    @cached_property
    def notes(self) -> tuple[str, ...]:
        where = str(self.table.source_of_labels)
        return tuple(match_findings(self._cells("label"), self.findings, where))

    def view(self, finding: str) -> tuple[PredictionTable, LabelSpace]:
        """`finding` is one of the findings, or `ANY`."""
        cells = {}
        for role, labels in self._encoded.items():
            cells[role], space = view_of_cells(self.findings, finding, labels)
        scores = _of_finding(self.findings, finding, self._scores)
        return _View.of(self, cells, space.probability_columns[1], scores), space

    @cached_property
    def marks(self) -> pd.DataFrame:
        return self.table.marks(self.findings)

    @cached_property
    def replaced_columns(self) -> list[str]:
        roles = (name for role in self._encoded for name in self.table.names(role))
        return [*roles, *self.table.probability_columns.values()]

    @cached_property
    def _scores(self) -> np.ndarray:
        return self.table.scores(self.findings)

    @cached_property
    def _encoded(self) -> dict[str, np.ndarray]:
        roles = ROLES if self.table.name("prediction") else ROLES[:1]
        return {role: self.findings.encode(self._cells(role)) for role in roles}

    def _cells(self, role: str) -> pd.Series:
        table, cells = self.table, self.table.column(role)
        return pd.Series("", table.frame.index) if cells is None else table.known(cells)


def view_of_cells(
    findings: Findings, finding: str, labels: np.ndarray
) -> tuple[np.ndarray, LabelSpace]:
    """Each case's class for one finding or `ANY`, and the two classes."""
    space = ANY_FINDING if finding == ANY else findings.named(finding, "--finding").labels
    names = np.array([*space.classes, ""], dtype=object)  # No label is -1.
    return names[_of_finding(findings, finding, labels)], space


def _of_finding(findings: Findings, finding: str, values: np.ndarray) -> np.ndarray:
    if finding == ANY:
        return values.max(axis=1)
    return values[:, findings.named(finding, "--finding").place]


class _View(PredictionTable):
    """Its cases are the whole table's, and the ledger knows them by the same marks."""

    whole: FindingsTable
    own_scores: np.ndarray

    @classmethod
    def of(
        cls, whole: FindingsTable, cells: dict[str, np.ndarray], column: str, scores: np.ndarray
    ) -> Self:
        table, view = whole.table, cls.__new__(cls)
        shared = ("path", "is_of_run", "source_of_labels", "paths", "units", "patients")
        vars(view).update({name: getattr(table, name) for name in shared})
        view.asked = {role: name for role, name in table.asked.items() if role not in cells}
        view.frame = table.frame.drop(columns=whole.replaced_columns).assign(
            **cells, **{column: ""}
        )
        view.whole, view.own_scores = whole, scores
        return view

    def scores(self, label_space: LabelSpace) -> np.ndarray:
        return np.column_stack([1 - self.own_scores, self.own_scores])

    def marks(self, label_space: LabelSpace, rows: np.ndarray | slice = ALL_ROWS) -> pd.DataFrame:
        return self.whole.marks.iloc[rows]

    def restore_design(self, label_space: LabelSpace) -> bool:
        """For the whole table, and so for the views that follow."""
        if is_restored := super().restore_design(label_space):
            table = self.whole.table
            table.frame = table.frame.assign(**{STRATUM: self.frame[STRATUM]})
        return is_restored


def require_fitting_options(
    table: PredictionTable, has_findings: bool, finding: str | None, positive: str | None
) -> None:
    if finding and not has_findings:
        raise InputError(f"--finding is for several findings, and {table.path} has classes.")
    if positive and has_findings:
        raise InputError("Each finding's positive class is its presence. Leave --positive out.")
