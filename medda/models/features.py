"""A frozen backbone's features, computed once for all runs, methods and seeds."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from medda.array_store import ArrayStore, Entry, spill
from medda.devices import upload
from medda.files import cache_folder
from medda.models.encoder import Encoder
from medda.models.inference import batches, scoring
from medda.models.inputs import Bags, Inputs, PixelStore

LOTS = 16
"""Up to so many runs can compute one backbone's features at once."""


class FeatureCache:
    """One store for each backbone, with a row for each image, or of a 3-D one for each volume."""

    def __init__(self, encoder: Encoder, *, bf16: bool = False) -> None:
        self.pooling, self.bf16 = encoder.pooling, bf16
        self.encoder = encoder.with_pooling(None) if encoder.pooling else encoder
        name = digest_of(self.encoder) + "-bf16" * bf16
        self.store = ArrayStore(cache_folder("features"), name, LOTS)

    def features(self, pixels: PixelStore) -> np.ndarray:
        """(samples, width), mapped from disk. Only what no other run has is computed."""
        if not (self.pooling and isinstance(pixels, Bags)):
            return self._unpooled(pixels)
        with scoring():
            rows = (self.pooling(bag).cpu().numpy().tobytes() for bag in self.of_images(pixels))
            return spill(rows, np.float32).reshape(-1, self.encoder.width)

    def of_images(self, bags: Bags) -> "ImageFeatures":
        return ImageFeatures(bags, self._unpooled(bags.images), self.encoder.mean.device)

    def _unpooled(self, pixels: PixelStore) -> np.ndarray:
        keys = _sample_keys(pixels)
        sample_of = {key: sample for sample, key in enumerate(keys)}
        inputs = Inputs(pixels, self.encoder.mean.device)

        def compute(missing: list[str]) -> Iterator[Entry]:
            for batch in batches(inputs, np.array([sample_of[key] for key in missing])):
                # A lone image takes other kernels, whose last bits differ.
                padded = np.resize(batch, max(2, len(batch)))
                with scoring(), torch.autocast(inputs.device.type, torch.bfloat16, self.bf16):
                    rows = self.encoder(inputs.take(padded))[: len(batch)].float().cpu().numpy()
                yield from ((row, ()) for row in rows)

        stored = self.store.fetch(keys, compute, "Computing features")
        rows = (stored[key][0][:].tobytes() for key in keys)
        return spill(rows, np.float32).reshape(-1, self.encoder.width)


@dataclass(frozen=True)
class ImageFeatures:
    """What a pooling takes of each bag: 1 × images × width. Only one is in memory at a time."""

    bags: Bags
    rows: np.ndarray
    device: torch.device

    def __getitem__(self, case: int) -> Tensor:
        return upload(self.rows[self.bags.members(case)], self.device)[None]

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self.bags)))


def _sample_keys(pixels: PixelStore) -> list[str]:
    slices = np.bincount(pixels.case_of)
    cases = zip(pixels.keys, slices, strict=True)
    return [f"{key}/{index}" for key, count in cases for index in range(count)]


def digest_of(layers: nn.Module) -> str:
    digest = hashlib.sha256(repr(layers).encode())
    for tensor in layers.state_dict().values():
        digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()[:32]
