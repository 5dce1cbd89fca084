"""A frozen backbone's features, computed once for all runs, methods and seeds."""

import hashlib
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

import numpy as np

from medda.errors import InputError
from medda.files import cache_folder
from medda.models.encoder import Encoder
from medda.models.inference import IMAGES_PER_BATCH, scoring
from medda.models.inputs import Inputs, PixelStore
from medda.progress import track

SECONDS_TO_WAIT_FOR_OTHER_RUNS = 600


class FeatureCache:
    """One SQLite file per backbone, with a row per sample."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        self.path = cache_folder("features") / f"{_digest(encoder)}.sqlite"

    def features(self, pixels: PixelStore) -> np.ndarray:
        """(samples, width), computing only what no earlier run has."""
        keys = _sample_keys(pixels)
        features = np.empty((len(keys), self.encoder.width), np.float32)
        missing = []
        with self._open() as store:
            for sample, key in enumerate(keys):
                if row := store.execute("SELECT row FROM features WHERE key=?", [key]).fetchone():
                    features[sample] = np.frombuffer(row[0], np.float32)
                else:
                    missing.append(sample)
            for samples, rows in self._encode(pixels, missing):
                features[samples] = rows
                with store:
                    store.executemany(
                        "INSERT OR IGNORE INTO features VALUES (?, ?)",
                        [(keys[sample], features[sample].tobytes()) for sample in samples],
                    )
        return features

    def _encode(
        self, pixels: PixelStore, samples: list[int]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        inputs = Inputs(pixels, self.encoder.mean.device)
        starts = range(0, len(samples), IMAGES_PER_BATCH)
        for start in track(starts, "Computing features", total=len(starts)):
            part = np.array(samples[start : start + IMAGES_PER_BATCH])
            with scoring():
                rows = self.encoder(inputs.take(part))
            yield part, rows.cpu().numpy()

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        self.path.touch(mode=0o600)
        try:
            with closing(sqlite3.connect(self.path, SECONDS_TO_WAIT_FOR_OTHER_RUNS)) as store:
                store.execute("CREATE TABLE IF NOT EXISTS features (key TEXT PRIMARY KEY, row)")
                yield store
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"The feature cache {self.path} cannot be used: {error}. Free some space, run "
                "`medda cache --clear`, or point MEDDA_CACHE at another folder."
            ) from error


def _sample_keys(pixels: PixelStore) -> list[str]:
    slices = np.bincount(pixels.case_of)
    cases = zip(pixels.keys, slices, strict=True)
    return [f"{key}/{index}" for key, count in cases for index in range(count)]


def _digest(encoder: Encoder) -> str:
    digest = hashlib.sha256(repr(encoder).encode())
    for tensor in encoder.state_dict().values():
        digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()[:32]
