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
    across = np.linspace(-1, 1, 32)
    return (np.hypot(across, across[:, None]) < 0.6).astype(np.float32)
