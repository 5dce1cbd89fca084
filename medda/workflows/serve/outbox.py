"""The outbox: results, notes on what was set aside, and the log."""

import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd
from pydicom import Dataset

from medda.errors import InputError
from medda.files import flush_to_disk, write_text, writing
from medda.tables import write_csv

TAIL_BYTES = 2**16


class Outbox:
    """A result is drafted, then entered in the ledger, then published.

    Publishing can be repeated, so after a crash the service only has to do it again.
    """

    PRIVATE = ".service"

    def __init__(self, folder: Path, log_columns: Sequence[str]) -> None:
        self.results, self.set_aside = folder / "results", folder / "set-aside"
        self.log, self.private = folder / "log.csv", folder / self.PRIVATE
        self._drafts, self._columns = self.private / "drafts", list(log_columns)
        self._header = self._as_csv([])

    def require_own_log(self) -> None:
        if self.log.exists():
            with self.log.open("rb") as log:
                if not self._header.startswith(log.read(len(self._header))):
                    raise InputError(
                        f"{self.log} has other columns than this model's results. "
                        "Move it away, or choose another --outbox."
                    )

    def log_line(self, row: Mapping[str, object]) -> bytes:
        return self._as_csv([row]).removeprefix(self._header)

    def draft(self, study: str, objects: Mapping[str, Dataset]) -> None:
        shutil.rmtree(self._drafts, ignore_errors=True)
        (folder := self._drafts / study).mkdir(parents=True)
        for name, dataset in objects.items():
            with writing(folder / name), (folder / name).open("wb") as file:
                dataset.save_as(file, enforce_file_format=True)
                flush_to_disk(file)

    def publish(self, study: str, log_line: bytes, is_answered: bool) -> None:
        if is_answered:
            draft, result = self._drafts / study, self.results / study
            if draft.exists() and not result.exists():
                self.results.mkdir(exist_ok=True)
                draft.rename(result)
            self._note(study).unlink(missing_ok=True)
        self._append_once(log_line)

    def explain(self, study: str, reason: str, files: Sequence[Path]) -> None:
        listing = "".join(f"{os.fsencode(file).decode(errors='replace')}\n" for file in files)
        write_text(self._note(study), f"{reason}\n\n{listing}")

    def _note(self, study: str) -> Path:
        return self.set_aside / f"{study}.txt"

    def _append_once(self, line: bytes) -> None:
        with self.log.open("a+b") as log:
            start = log.seek(max(0, log.seek(0, os.SEEK_END) - TAIL_BYTES))
            whole_lines, end, _ = log.read().rpartition(b"\n")  # A full disk leaves half a line.
            if not (whole_lines + end).endswith(line):
                length = log.truncate(start + len(whole_lines + end))
                log.write(line if length else self._header + line)
                flush_to_disk(log)

    def _as_csv(self, rows: Sequence[Mapping[str, object]]) -> bytes:
        scratch = self.private / "row.csv"
        write_csv(pd.DataFrame(rows, columns=self._columns), scratch)
        return scratch.read_bytes()
