"""The generators as training augmentation."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from medda.scanner.steps import Step

CORRUPTED_SHARE = 0.5
HIGHEST_SEVERITY = 3


def corrupt_batch(
    batch: NDArray[np.uint8],
    names: Sequence[str],
    rng: np.random.Generator,
    part: int = 0,
    parts: int = 1,
) -> NDArray[np.uint8]:
    """Give about half of the images (n × channels × rows × columns) one mild corruption each.

    One of several equal `parts` of a batch is corrupted as it would be within the whole.
    """
    if not names:
        return batch
    corrupted = batch.copy()
    for in_whole in np.flatnonzero(rng.random(parts * len(batch)) < CORRUPTED_SHARE):
        severity = int(rng.integers(1, HIGHEST_SEVERITY, endpoint=True))
        corruption = Step(name=str(rng.choice(names)), severity=severity).corruption()
        drawn, (its_part, index) = corruption.draw(rng), divmod(in_whole, len(batch))
        if its_part == part:
            pixels = corruption.apply(batch[index, None] / np.float32(255), drawn)
            corrupted[index] = np.rint(pixels[0] * 255)
    return corrupted
