import numpy as np
import pytest

import medda


@pytest.fixture(scope="session")
def chests(tiny_run):
    """Images of the tiny run's kind, by what it calls them."""
    table = medda.predict(tiny_run.root, tiny_run.target).sort_values("prob_PNEUMONIA")
    ends = {"NORMAL": table["path"].iloc[0], "PNEUMONIA": table["path"].iloc[-1]}
    return {name: medda.read_image(path)[0] for name, path in ends.items()}


@pytest.fixture(scope="session")
def foreign():
    return np.tile(np.linspace(0, 1, 32, dtype=np.float32), (32, 1))
