"""Which images are not for a model, and why: by their headers, and by how they look to it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Self

import numpy as np
import pandas as pd
from torch import nn

from medda.data.pixels import Pixels
from medda.imaging.dicom_kinds import mismatch
from medda.models.appearance import watching
from medda.models.model import Model
from medda.runs.known import KnownImages

UNLIKE = "it does not look like the model's images: its similarity to them is {:.2g} too low"


class Screen:
    """Looks on while cases are scored, so that none goes through the network twice."""

    def __init__(self, encoder: nn.Module, known: KnownImages | None) -> None:
        self._encoder, self._known = encoder, known or KnownImages()
        self._margins: list[float] = []

    @classmethod
    def of(cls, model: Model, *, any_image: bool = False) -> Self:
        return cls(model.network.encoder, None if any_image else model.card.known.get(model.site))

    @contextmanager
    def watching(self, case_of: np.ndarray) -> Iterator[None]:
        """The block scores samples of these cases. A volume's margin is its slices' mean."""
        with watching(self._encoder, self._known.appearance) as margins:
            yield
        if margins:
            self._margins.extend(np.bincount(case_of, margins) / np.bincount(case_of))

    def scorer(self, model: Model) -> Callable[[Pixels], np.ndarray]:
        def probabilities(pixels: Pixels) -> np.ndarray:
            with self.watching(pixels.case_of):
                return model.probabilities(pixels)

        return probabilities

    def by_header(self, tags: Mapping[str, str]) -> str:
        return mismatch(tags, self._known.headers)

    def reasons(self, headers: pd.DataFrame) -> list[str]:
        """For each case so far, given its DICOM tags. An applicable one has no reason."""
        reasons = [self.by_header(tags) for tags in headers.to_dict("records")]
        if self._known.appearance is None:
            return reasons
        return [
            reason or ("" if margin >= 0 else UNLIKE.format(-margin))
            for reason, margin in zip(reasons, self._margins, strict=True)
        ]
