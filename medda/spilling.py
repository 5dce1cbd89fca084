"""Tables with a row for every image, kept out of the process's own memory."""

from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from medda.files import cache_is_unusable


def spill(rows: Iterable[bytes], width: int, folder: Path) -> np.ndarray:
    """float32 rows, mapped from a file of the cache that has no name and goes with the array."""
    try:
        with TemporaryFile(dir=folder) as file:
            file.writelines(rows)
            file.flush()
            values = np.memmap(file, np.float32, "r") if file.tell() else np.empty(0, np.float32)
    except OSError as error:
        raise cache_is_unusable(folder, error) from error
    return np.asarray(values).reshape(-1, width)
