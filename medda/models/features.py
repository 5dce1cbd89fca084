"""A frozen backbone's features, computed once for all runs, methods and seeds."""

import hashlib
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress

import numpy as np
from filelock import FileLock, Timeout

from medda.files import cache_folder, cache_is_unusable
from medda.models.cache_version import CACHE_VERSION
from medda.models.encoder import Encoder
from medda.models.inference import batches, scoring
from medda.models.inputs import Inputs, PixelStore
from medda.progress import track
from medda.spilling import spill

SECONDS_TO_WAIT_FOR_OTHER_RUNS = 600
LOTS = 16
"""The images are divided by content into so many lots, each computed by one process."""


class FeatureCache:
    """One SQLite file per backbone, with a row per sample."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        self.path = cache_folder("features") / f"{_digest(encoder)}-{CACHE_VERSION}.sqlite"

    def features(self, pixels: PixelStore) -> np.ndarray:
        """(samples, width), mapped from disk. Only what no other run has is computed."""
        keys = _sample_keys(pixels)
        with self._open() as store:
            missing = _missing(store, keys, range(len(keys)))
            # Closing frees the lot, which an interrupted notebook's traceback would go on holding.
            with closing(self._compute(store, pixels, keys, missing)) as computed:
                for _ in track(computed, "Computing features", total=len(missing)):
                    pass
            return spill((_row(store, key) for key in keys), self.encoder.width, self.path.parent)

    def _compute(
        self, store: sqlite3.Connection, pixels: PixelStore, keys: list[str], samples: list[int]
    ) -> Generator[int, None, None]:
        """Yield each sample once it is stored, whether by this process or by another."""
        inputs = Inputs(pixels, self.encoder.mean.device)
        for lot in self._claim_lots(keys, samples):
            left = _missing(store, keys, lot)
            yield from set(lot).difference(left)
            for part in batches(inputs, np.array(left)) if left else ():
                # A lone image takes other kernels, whose last bits differ.
                padded = np.resize(part, max(2, len(part)))
                with scoring():
                    rows = self.encoder(inputs.take(padded))[: len(part)].cpu().numpy()
                with store:
                    store.executemany(
                        "INSERT OR IGNORE INTO features VALUES (?, ?)",
                        [(keys[at], row.tobytes()) for at, row in zip(part, rows, strict=True)],
                    )
                yield from part

    def _claim_lots(self, keys: list[str], samples: list[int]) -> Iterator[list[int]]:
        """Hold each lot in turn: first the free ones, then those that other runs were holding."""
        lots = defaultdict(list)
        for sample in samples:
            lots[zlib.crc32(keys[sample].encode()) % LOTS].append(sample)
        for patience in (0, -1):
            for number in sorted(lots):
                lock = FileLock(self.path.with_suffix(f".{number}.lock"), patience, mode=0o600)
                with suppress(Timeout), lock:
                    yield lots.pop(number)

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            self.path.touch(mode=0o600)
            with closing(sqlite3.connect(self.path, SECONDS_TO_WAIT_FOR_OTHER_RUNS)) as store:
                store.execute("CREATE TABLE IF NOT EXISTS features (key TEXT PRIMARY KEY, row)")
                yield store
        except (sqlite3.DatabaseError, OSError) as error:
            raise cache_is_unusable(self.path.parent, error) from error


def _row(store: sqlite3.Connection, key: str) -> bytes:
    """Empty if it is not stored."""
    found = store.execute("SELECT row FROM features WHERE key=?", [key]).fetchone()
    return found[0] if found else b""


def _missing(store: sqlite3.Connection, keys: list[str], samples: Sequence[int]) -> list[int]:
    return [sample for sample in samples if not _row(store, keys[sample])]


def _sample_keys(pixels: PixelStore) -> list[str]:
    slices = np.bincount(pixels.case_of)
    cases = zip(pixels.keys, slices, strict=True)
    return [f"{key}/{index}" for key, count in cases for index in range(count)]


def _digest(encoder: Encoder) -> str:
    digest = hashlib.sha256(repr(encoder).encode())
    for tensor in encoder.state_dict().values():
        digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()[:32]
