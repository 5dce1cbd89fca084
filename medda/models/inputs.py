"""What a network is fed: pixels, or the cached features of a frozen backbone."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from medda.devices import upload


class PixelStore(Protocol):
    """Preprocessed samples. A case is one sample, or the slices of a volume."""

    @property
    def case_of(self) -> np.ndarray: ...

    @property
    def keys(self) -> Sequence[str]: ...

    @property
    def fingerprint(self) -> str: ...

    def __len__(self) -> int: ...

    def take(self, samples: np.ndarray, /) -> np.ndarray: ...


class Inputs:
    """Samples that can be taken as a tensor on a device. It has no place for labels."""

    def __init__(self, pixels: PixelStore, device: torch.device) -> None:
        self.pixels = pixels
        self.device = device

    def __len__(self) -> int:
        return len(self.pixels)

    def take(self, samples: np.ndarray) -> Tensor:
        return upload(self.pixels.take(samples), self.device) / 255

    def as_pixels(self) -> "Inputs":
        return Inputs(self.pixels, self.device)

    def pool(self, values: Tensor) -> np.ndarray:
        """Average one row per sample into one row per case."""
        case_of = self.pixels.case_of
        starts = np.flatnonzero(np.diff(case_of, prepend=-1))
        sums = np.add.reduceat(values.cpu().double().numpy(), starts)
        return sums / np.bincount(case_of)[:, None]


class EncodedInputs(Inputs):
    """Samples that have already been through a frozen backbone."""

    def __init__(self, pixels: PixelStore, device: torch.device, features: np.ndarray) -> None:
        super().__init__(pixels, device)
        self.features = features

    def take(self, samples: np.ndarray) -> Tensor:
        return upload(self.features[samples], self.device)
