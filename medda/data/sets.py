"""Cases together with their pixels."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from medda.data.cache import require_pixels
from medda.data.cases import Cases
from medda.data.pixels import Pixels
from medda.imaging.settings import Preprocessing


@dataclass(frozen=True)
class CaseSet:
    """Cases to predict and score. Labels are spelled as the model's classes, or are empty."""

    cases: Cases
    pixels: Pixels


@dataclass(frozen=True)
class LabelledSet(CaseSet):
    """Cases whose labels training may use."""

    labels: NDArray[np.int64]
    """Each case's position in the study's classes."""


@dataclass(frozen=True)
class Study:
    """All the data of one run. Every set is ordered by content, never by path."""

    classes: tuple[str, ...]
    positive_class: str | None
    """None with more than two classes."""
    train: LabelledSet
    validation: LabelledSet
    test: LabelledSet
    """The source's held-out patients."""
    labelled_target: LabelledSet | None
    """Target cases that may be trained on, and are never scored."""
    target: Pixels
    """What adaptation sees of the target: no labels, and no paths to hide them in."""
    evaluated: CaseSet
    """The test domain or, without one, the target."""
    transductive: bool
    """Some evaluated patients or images are in `target` too."""
    simulated_shift: bool
    """A scanner profile altered some of the images."""
    cases: pd.DataFrame
    """The run's `cases.csv`: every case, its split, and the reason if it was excluded."""
    notes: tuple[str, ...]
    """What a reader of the results should know, free of identifiers and file names."""


def with_pixels(cases: Cases, preprocessing: Preprocessing) -> CaseSet:
    """Ordered by content."""
    pixels = require_pixels(cases.refs, preprocessing)
    order = sorted(range(len(cases)), key=pixels.digests.__getitem__)
    return CaseSet(cases.select(order), pixels.select(order))
