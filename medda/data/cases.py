"""The case table: one row for each image or volume, whatever it was read from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from medda.data.notes import Tally
from medda.imaging.refs import ImageRef
from medda.names import one_spelling, split_named
from medda.runs.record import Unit

COLUMNS = ("path", "patient", "site", "label", "split")
SPLITS = ("train", "validation", "test")
SPLIT_OF_ROLE = {"target": "adaptation", "test": "test", "labelled_target": "labelled"}


@dataclass(frozen=True)
class Cases:
    """Images or volumes, and what is known about each."""

    table: pd.DataFrame
    """Text in `COLUMNS`, then subgroup columns. An empty cell is unknown; a case whose patient
    is unknown has its path there."""
    refs: tuple[ImageRef, ...]
    unit: Unit
    """What the `patient` column identifies."""
    notes: tuple[str, ...] = ()
    """What the reader decided or left out, free of identifiers and file names."""
    empty_classes: tuple[str, ...] = ()
    """Class folders with no image in them."""

    @classmethod
    def build(
        cls,
        refs: Sequence[ImageRef],
        columns: Mapping[str, Iterable[str] | str],
        unit: Unit = "patient",
        notes: Sequence[str] = (),
    ) -> Self:
        """Make the table from whichever columns are known; a single string fills its column."""
        table = pd.DataFrame({"path": [ref.name for ref in refs]}, dtype=str)
        for name, cells in (dict.fromkeys(COLUMNS[1:], "") | dict(columns)).items():
            table[name] = cells if isinstance(cells, str) else pd.array(list(cells), dtype=str)
        for name in ("patient", "site", "label"):
            table[name] = one_spelling(table[name])
        splits = {name: split_named(name) or name for name in table["split"].unique()}
        table["split"] = table["split"].map(splits)
        unknown = table["patient"] == ""
        table["patient"] = table["patient"].mask(unknown, table["path"])
        return cls(table, tuple(refs), "image" if unknown.all() else unit, tuple(notes))

    @classmethod
    def concatenate(cls, parts: Sequence["Cases"]) -> Self:
        """Pool the parts. The unit is the least that all of them can vouch for."""
        table = pd.concat([part.table for part in parts], ignore_index=True).fillna("")
        refs = tuple(ref for part in parts for ref in part.refs)
        unit = max((part.unit for part in parts), key=get_args(Unit).index)
        notes = tuple(dict.fromkeys(str(note) for part in parts for note in part.notes))
        empty_classes = tuple(dict.fromkeys(name for part in parts for name in part.empty_classes))
        return cls(table, refs, unit, notes, empty_classes)

    def __len__(self) -> int:
        return len(self.refs)

    @property
    def has_patient(self) -> pd.Series:
        return self.table["patient"] != self.table["path"]

    @property
    def has_label(self) -> pd.Series:
        return self.table["label"] != ""

    @property
    def is_synthetic(self) -> bool:
        """Whether the images declare themselves generated, as the phantom's do."""
        from medda.imaging.dicom_tags import read_tags  # Tables of scores need no pydicom.

        return read_tags(self.refs[0], ["SyntheticData"]).get("SyntheticData") == "YES"

    def select(self, indices: ArrayLike) -> Self:
        """The cases at these positions, or where this mask is true."""
        chosen = np.asarray(indices)
        positions = np.flatnonzero(chosen) if chosen.dtype == bool else chosen.astype(int)
        table = self.table.iloc[positions].reset_index(drop=True)
        notes = tuple(n.select(positions) if isinstance(n, Tally) else n for n in self.notes)
        return replace(self, table=table, refs=tuple(self.refs[i] for i in positions), notes=notes)

    def known_columns(self) -> dict[str, pd.Series]:
        """Every column but the path, with unknown patients left empty."""
        columns = {str(name): cells for name, cells in self.table.items() if name != "path"}
        return columns | {"patient": self.table["patient"].where(self.has_patient, "")}

    def with_columns(self, **columns: Iterable[str] | str) -> Self:
        """The same cases with these columns added or replaced."""
        unit: Unit = "patient" if self.unit == "image" else self.unit
        rebuilt = self.build(self.refs, self.known_columns() | columns, unit)
        return replace(self, table=rebuilt.table, unit=rebuilt.unit)

    def with_notes(self, *notes: str) -> Self:
        return replace(self, notes=self.notes + notes)

    def flow(self, role: str, excluded: pd.Series | str = "") -> pd.DataFrame:
        """The rows of `cases.csv` for a target or test set, given why each case is excluded."""
        split = np.where(excluded == "", SPLIT_OF_ROLE[role], "")
        return self.with_outcome(domain=role, split=split, excluded=excluded)

    def with_outcome(self, **outcome: object) -> pd.DataFrame:
        """The table with these columns before its subgroups, which give way in their names."""
        subgroups = self.table.drop(columns=list(COLUMNS))
        subgroups = subgroups.rename(columns={name: f"given_{name}" for name in outcome})
        identity = self.table[["path", "patient", "site", "label"]]
        return pd.concat([identity.assign(**outcome), subgroups], axis=1)
