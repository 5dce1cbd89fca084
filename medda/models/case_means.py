"""From one row for each image to one for each case."""

import numpy as np


def mean_by_case(rows: np.ndarray, case_of: np.ndarray) -> np.ndarray:
    """`case_of` ascends."""
    starts = np.flatnonzero(np.diff(case_of, prepend=-1))
    return np.asarray((np.add.reduceat(rows.astype(float), starts).T / np.bincount(case_of)).T)
