# TEMPORARY: callers are to use `medda.array_store.spill(chunks, dtype)`, and reshape the result.
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from medda import array_store


def spill(rows: Iterable[bytes], width: int, folder: Path) -> np.ndarray:
    return array_store.spill(rows, np.float32).reshape(-1, width)
