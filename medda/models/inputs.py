"""What a network is fed: pixels, or the cached features of a frozen backbone."""

import hashlib
from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from medda.devices import upload
from medda.models.case_means import mean_by_case


class PixelStore(Protocol):
    """Preprocessed samples. A case is one sample, or a bag of slices or views."""

    @property
    def case_of(self) -> np.ndarray: ...

    @property
    def keys(self) -> Sequence[str]: ...

    @property
    def fingerprint(self) -> str: ...

    def __len__(self) -> int: ...

    def take(self, samples: np.ndarray, /) -> np.ndarray: ...


class Bags:
    """Whole cases as the samples, each with its images stacked along the channels.

    So whatever varies a batch of images, such as an augmentation, treats a bag as one.
    """

    def __init__(self, images: PixelStore, depth: int | None = None) -> None:
        """With a `depth`, a bag is always taken as so many images."""
        self.images, self.depth = images, depth
        self.sizes = np.bincount(images.case_of)
        self.case_of = np.arange(len(self.sizes))
        self._starts = np.cumsum(self.sizes) - self.sizes

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def keys(self) -> Sequence[str]:
        return self.images.keys

    @property
    def fingerprint(self) -> str:
        return self.images.fingerprint

    def take(self, cases: np.ndarray, /) -> np.ndarray:
        """Smaller bags repeat some images, to be as large as the largest."""
        chosen = self.spread(cases, self.depth or int(self.sizes[cases].max()))
        images = self.images.take(chosen.ravel())
        return images.reshape(len(cases), -1, *images.shape[2:])

    def spread(self, cases: np.ndarray, count: int, offsets: ArrayLike = 0.5) -> np.ndarray:
        """Cases × `count` samples of `images`: one from each equal part of a bag, at its offset."""
        places = (np.arange(count) + np.reshape(offsets, (-1, 1))) * self.sizes[cases, None] / count
        return np.asarray(self._starts[cases, None] + places.astype(np.int64))

    def members(self, case: int) -> np.ndarray:
        """All of a case's samples of `images`."""
        return np.asarray(self._starts[case] + np.arange(self.sizes[case]))


class ChosenImages:
    """Some samples of a store, each as a case of its own."""

    def __init__(self, images: PixelStore, samples: np.ndarray) -> None:
        self._images, self._samples = images, samples
        self.case_of = np.arange(len(samples))
        self.keys = [f"{images.keys[images.case_of[sample]]}/{sample}" for sample in samples]
        self.fingerprint = hashlib.sha256(" ".join(self.keys).encode()).hexdigest()

    def __len__(self) -> int:
        return len(self._samples)

    def take(self, samples: np.ndarray, /) -> np.ndarray:
        return self._images.take(self._samples[samples])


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
        return mean_by_case(values.cpu().numpy(), self.pixels.case_of)


class EncodedInputs(Inputs):
    """Samples that have already been through a frozen backbone."""

    def __init__(self, pixels: PixelStore, device: torch.device, features: np.ndarray) -> None:
        super().__init__(pixels, device)
        self.features = features

    def take(self, samples: np.ndarray) -> Tensor:
        return upload(self.features[samples], self.device)
