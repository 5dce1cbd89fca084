"""Every case of a study, and what becomes of it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from medda.data.cases import Cases
from medda.data.classes import label_indices, respell_labels
from medda.data.domains import Domain
from medda.data.identities import identify_people
from medda.data.notes import Notes
from medda.recipe.data import Identifiers
from medda.runs.record import Unit


class Roster:
    """The cases of all domains in one list, with a row of `rows` for each.

    `rows` has each case's `role`, `part` (its place in `domains`), `label` (a class's position, or
    -1) and `person`, then its `split` or the reason it is `excluded`, as those are decided. Its
    index is the case's position in `cases`.
    """

    def __init__(
        self,
        domains: Sequence[Domain],
        classes: Sequence[str],
        identifiers: Identifiers,
        notes: Notes,
    ) -> None:
        self.domains = domains
        self.classes = classes
        self.notes = notes
        self.cases = respell_labels(Cases.concatenate([part.cases for part in domains]), classes)
        sizes = [len(domain.cases) for domain in domains]
        self.rows = pd.DataFrame(
            {
                "role": np.repeat([domain.role for domain in domains], sizes),
                "part": np.repeat(np.arange(len(domains)), sizes),
                "label": label_indices(self.cases, classes),
                "person": identify_people(domains, identifiers),
                "split": "",
                "excluded": "",
            }
        )

    def kept(self, *roles: str) -> pd.DataFrame:
        """The rows that are not excluded, of these roles or of all."""
        rows = self.rows[self.rows["excluded"] == ""]
        return rows[rows["role"].isin(roles)] if roles else rows

    def exclude(self, rows: pd.DataFrame, reason: str) -> None:
        """Take cases out of the study. Every exclusion is counted in the notes."""
        self.rows.loc[rows.index, ["split", "excluded"]] = "", reason
        for role, count in rows["role"].value_counts(sort=False).items():
            total = (self.rows["role"] == role).sum()
            name = role.replace("_", " ")
            self.notes.warn(f"Excluded {count:,} of {total:,} {name} cases: {reason}.")

    def cases_of(self, rows: pd.DataFrame) -> Cases:
        """These rows as a case table of their own, with their domains' columns and unit."""
        shape = self._shape_of(rows)
        cases = self.cases.select(rows.index)
        table = cases.table[shape.table.columns].assign(patient=self._patients(rows))
        return Cases(table, cases.refs, shape.unit)

    def unit_of(self, rows: pd.DataFrame) -> Unit:
        return self._shape_of(rows).unit

    def _shape_of(self, rows: pd.DataFrame) -> Cases:
        """An empty table with the columns and the unit of these rows' domains."""
        parts = np.unique(rows["part"])
        return Cases.concatenate([self.domains[part].cases.select([]) for part in parts])

    def _patients(self, rows: pd.DataFrame) -> list[str]:
        """One name for each person, numbered where different people have the same."""
        given = self.cases.table.loc[rows.index, "patient"]
        names = given.groupby(rows["person"]).transform("first")
        number = rows["person"].groupby(names).rank(method="dense").astype(int)
        has_namesake = number.groupby(names).transform("max") > 1
        return names.mask(has_namesake, names + " (" + number.astype(str) + ")").tolist()

    def as_table(self) -> pd.DataFrame:
        """The run folder's `cases.csv`."""
        return self.cases.with_outcome(
            domain=self.rows["role"].replace("labelled_target", "target"),
            split=self.rows["split"],
            excluded=self.rows["excluded"],
        )
