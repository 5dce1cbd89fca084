"""The service's memory. Each change is one transaction, so a crash leaves all of it or none."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from medda.errors import InputError
from medda.workflows.serve.inbox import NO_STUDY, Arrival

FORMAT_VERSION = 1
SCHEMA = f"""
BEGIN;
CREATE TABLE files (
    path BLOB PRIMARY KEY, version TEXT, study TEXT, instance TEXT, volume TEXT, is_image INTEGER,
    folder BLOB, waiting_since REAL
);
CREATE INDEX files_of_study ON files (study);
CREATE INDEX waiting_files ON files (waiting_since) WHERE waiting_since IS NOT NULL;
CREATE TABLE studies (
    study TEXT PRIMARY KEY, is_answered INTEGER DEFAULT 0, basis TEXT DEFAULT '',
    crashes INTEGER DEFAULT 0
);
CREATE TABLE unpublished (study TEXT PRIMARY KEY, log_line BLOB);
CREATE TABLE unsent (file TEXT PRIMARY KEY, refusals INTEGER DEFAULT 0, due REAL DEFAULT 0);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
LONGEST_RETRY = 3600


class Past(NamedTuple):
    is_answered: bool = False
    basis: str = ""
    """The images of its result, or the versions of the files that were set aside."""
    crashes: int = 0


class Ledger:
    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path)
        try:
            [version] = self._db.execute("PRAGMA user_version").fetchone()
            if not version:
                self._db.executescript(SCHEMA)
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"{path} cannot be opened: {error}. It tells which studies are answered. "
                "Free some space, restore it from a copy, or choose another --outbox."
            ) from error
        if version > FORMAT_VERSION:
            raise InputError(f"{path} was written by a later medda. Upgrade medda.")

    def close(self) -> None:
        self._db.close()

    def update_files(
        self, versions: Mapping[bytes, str], identify: Callable[[bytes, str], Arrival]
    ) -> None:
        """Files that are new or changed start to wait; those that are gone are forgotten."""
        known = dict(self._db.execute("SELECT path, version FROM files"))
        changed = (identify(*file) for file in versions.items() if known.get(file[0]) != file[1])
        with self._db:
            gone = ((path,) for path in known if path not in versions)
            self._db.executemany("DELETE FROM files WHERE path = ?", gone)
            self._db.executemany(
                "REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                ((*file, os.fsencode(file.file.parent), time.time()) for file in changed),
            )

    def quiet_studies(self, since: float) -> list[str]:
        """Those with waiting files, of which none has changed after `since`; the oldest first.

        A fresh image that names no study yet may belong to any in its folder.
        """
        rows = self._db.execute(
            """SELECT study FROM files WHERE waiting_since IS NOT NULL GROUP BY study
            HAVING max(waiting_since) <= :since AND NOT max(folder IN (
                SELECT folder FROM files
                WHERE waiting_since > :since AND is_image AND study LIKE :stray
            )) ORDER BY min(waiting_since)""",
            {"since": since, "stray": f"{NO_STUDY}%"},
        )
        return [study for [study] in rows]

    def has_waiting_files(self) -> bool:
        waiting = self._db.execute("SELECT 1 FROM files WHERE waiting_since IS NOT NULL LIMIT 1")
        return bool(waiting.fetchall())

    def images_of(self, study: str) -> list[Arrival]:
        rows = self._db.execute(
            f"SELECT {', '.join(Arrival._fields)} FROM files WHERE study = ? AND is_image "
            "ORDER BY path",
            [study],
        )
        return [Arrival(*row) for row in rows]

    def past_of(self, study: str) -> Past:
        query = "SELECT is_answered, basis, crashes FROM studies WHERE study = ?"
        return Past(*self._db.execute(query, [study]).fetchone() or ())

    def remember(self, study: str, past: Past) -> None:
        with self._db:
            self._db.execute("REPLACE INTO studies VALUES (?, ?, ?, ?)", [study, *past])

    def settle(
        self, study: str, past: Past, log_line: bytes = b"", to_send: Sequence[str] = ()
    ) -> None:
        """The one moment at which a study counts as dealt with."""
        with self._db:
            self._db.execute("REPLACE INTO studies VALUES (?, ?, ?, ?)", [study, *past])
            self._db.execute("UPDATE files SET waiting_since = NULL WHERE study = ?", [study])
            if log_line:
                self._db.execute("INSERT INTO unpublished VALUES (?, ?)", [study, log_line])
            self._db.executemany("INSERT INTO unsent (file) VALUES (?)", zip(to_send, strict=False))

    def unpublished(self) -> list[tuple[str, bytes]]:
        return self._db.execute("SELECT study, log_line FROM unpublished").fetchall()

    def mark_published(self, study: str) -> None:
        with self._db:
            self._db.execute("DELETE FROM unpublished WHERE study = ?", [study])

    def due_to_send(self, most: int) -> list[str]:
        query = "SELECT file FROM unsent WHERE due <= ? ORDER BY due, rowid LIMIT ?"
        return [file for [file] in self._db.execute(query, [time.time(), most])]

    def count_unsent(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM unsent").fetchone()[0])

    def mark_sent(self, files: Iterable[str]) -> None:
        with self._db:
            self._db.executemany("DELETE FROM unsent WHERE file = ?", zip(files, strict=False))

    def postpone(self, file: str) -> None:
        """Each wait is twice the last, so a file that the archive refuses holds up no other."""
        with self._db:
            self._db.execute(
                "UPDATE unsent SET refusals = refusals + 1, "
                "due = ? + min(2 << min(refusals, 20), ?) WHERE file = ?",
                [time.time(), LONGEST_RETRY, file],
            )
