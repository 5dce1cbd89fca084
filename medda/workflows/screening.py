"""Which images are not for a model, and why: by their headers, and by how they look to it."""

from collections.abc import Mapping
from functools import cache
from typing import Self

import numpy as np
import pandas as pd

from medda.imaging.dicom_kinds import KEYWORDS, mismatch
from medda.runs.card import ModelCard, Site
from medda.runs.known import KnownImages

UNLIKE = "it does not look like the model's images: its similarity to them is {:.2g} too low"


class Screen:
    """Is told each case's margin as it is scored, so that none goes through the network twice."""

    def __init__(self, known: KnownImages) -> None:
        self.appearance, self._headers = known.appearance, known.headers
        self._margins: list[float] = []

    @classmethod
    def of(cls, card: ModelCard, site: Site, *, any_image: bool = False) -> Self:
        return cls(KnownImages() if any_image else card.known.get(site, KnownImages()))

    def note(self, margins: np.ndarray) -> None:
        self._margins.extend(margins)

    def by_header(self, tags: Mapping[str, str]) -> str:
        return mismatch(tags, self._headers)

    def reasons(self, headers: pd.DataFrame) -> list[str]:
        """For each case so far, given its DICOM tags. An applicable one has no reason."""
        by_values = cache(lambda *values: self.by_header(dict(zip(KEYWORDS, values, strict=True))))
        rows = headers[list(KEYWORDS)].to_numpy().tolist()
        return [
            by_values(*values) or ("" if margin >= 0 else UNLIKE.format(-margin))
            for values, margin in zip(rows, self._margins, strict=True)
        ]
