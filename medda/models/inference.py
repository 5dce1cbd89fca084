"""Running a network over many samples, in evaluation mode."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from medda.models.encoder import Encoder
from medda.models.inputs import Bags, EncodedInputs, Inputs
from medda.models.kernels import ProcessorKernels
from medda.models.network import Network, Outputs
from medda.progress import track

IMAGES_PER_BATCH = 32
FEWEST_BAGS_PER_BATCH = 4  # Batch norm needs a few cases, however large they are.
FEATURE_ROWS_PER_BATCH = 4096


@contextmanager
def full_precision() -> Iterator[None]:
    """Keep float32 from being rounded to TF32 or bf16, so that all devices predict the same."""
    backends: Any = torch.backends
    # A setting follows those before it unless it was set itself, so each is restored exactly.
    # torch raises on reading its older flag, allow_tf32, once any of these has been set.
    settings = (
        backends, backends.cudnn, backends.cudnn.conv, backends.cuda.matmul,
        backends.mkldnn.conv, backends.mkldnn.matmul,
    )  # fmt: skip
    with ExitStack() as undo:
        for setting in settings:
            if (before := setting.fp32_precision) != "ieee":
                undo.callback(setattr, setting, "fp32_precision", before)
                setting.fp32_precision = "ieee"
        yield


@contextmanager
def scoring() -> Iterator[None]:
    with torch.no_grad(), full_precision(), ProcessorKernels():
        yield


def batches(inputs: Inputs, samples: np.ndarray) -> list[np.ndarray]:
    """Split into batches of nearly equal size."""
    size = IMAGES_PER_BATCH
    if isinstance(inputs, EncodedInputs):
        size = FEATURE_ROWS_PER_BATCH
    elif isinstance(bags := inputs.pixels, Bags):
        size = max(FEWEST_BAGS_PER_BATCH, size // int(bags.depth or bags.sizes.max()))
    return np.array_split(samples, -(-len(samples) // size))


def sample_outputs(network: Network, inputs: Inputs, samples: np.ndarray) -> Outputs:
    features, logits = zip(*_forward(network, inputs, samples), strict=True)
    return Outputs(torch.cat(features), torch.cat(logits))


def sample_logits(network: Network, inputs: Inputs, samples: np.ndarray) -> Tensor:
    return torch.cat([batch.logits for batch in _forward(network, inputs, samples)])


def case_logits(network: Network, inputs: Inputs) -> np.ndarray:
    """(cases, classes); without pooling, a bag's logits are the mean over its images."""
    return inputs.pool(sample_logits(network, inputs, np.arange(len(inputs))))


def case_features(network: Network, inputs: Inputs) -> np.ndarray:
    return inputs.pool(sample_outputs(network, inputs, np.arange(len(inputs))).features)


def embed(network: Network, inputs: Inputs, samples: np.ndarray) -> Outputs:
    if network.translator and isinstance(inputs, EncodedInputs):  # The cache is untranslated.
        pixels = inputs.as_pixels()
        parts = (network.translate(pixels.take(part)) for part in batches(pixels, samples))
        return network.head(torch.cat([network.encoder(part) for part in parts]))
    taken: Tensor = inputs.take(samples)
    return network.head(taken) if isinstance(inputs, EncodedInputs) else network.embed(taken)


def image_features(network: Network, bags: Bags, cases: Iterable[int]) -> list[Tensor]:
    """For each case, 1 × images × width: what the encoder's pooling takes."""
    encoder = network.encoder
    assert isinstance(encoder, Encoder)
    members, images = (
        [bags.members(case) for case in cases],
        Inputs(bags.images, encoder.mean.device),
    )
    parts = batches(images, np.concatenate(members))
    rows = [encoder(network.translate(images.take(part))) for part in parts]
    return list(torch.cat(rows)[None].split([len(one) for one in members], dim=1))


def _forward(network: Network, inputs: Inputs, samples: np.ndarray) -> Iterator[Outputs]:
    network.eval()
    parts = batches(inputs, samples)
    for part in track(parts, "Scoring", total=len(parts)):
        with scoring():
            outputs = _embed_as_they_are(network, inputs, part)
        yield outputs


def _embed_as_they_are(network: Network, inputs: Inputs, samples: np.ndarray) -> Outputs:
    """No image is repeated to fill a batch, so a case's result does not depend on the others."""
    encoder, bags = network.encoder, inputs.pixels
    is_cached = isinstance(inputs, EncodedInputs) and not network.translator
    if (
        isinstance(encoder, Encoder)
        and encoder.pooling
        and isinstance(bags, Bags)
        and not is_cached
    ):
        pooled = map(encoder.pooling, image_features(network, bags, samples))
        return network.head(torch.cat(list(pooled)))
    return embed(network, inputs, samples)
