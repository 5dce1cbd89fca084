"""Running a network over many samples, in evaluation mode."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from medda.models.fast_linear import LinearAsConvolution
from medda.models.inputs import EncodedInputs, Inputs
from medda.models.network import Network, Outputs
from medda.progress import track

IMAGES_PER_BATCH = 32
FEATURE_ROWS_PER_BATCH = 4096


@contextmanager
def full_precision() -> Iterator[None]:
    """Keep cuDNN from rounding to TF32, so that a GPU and a CPU give the same predictions."""
    before, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = before


@contextmanager
def scoring() -> Iterator[None]:
    with torch.no_grad(), full_precision(), LinearAsConvolution():
        yield


def batches(inputs: Inputs, samples: np.ndarray) -> list[np.ndarray]:
    """Split into batches of nearly equal size."""
    size = FEATURE_ROWS_PER_BATCH if isinstance(inputs, EncodedInputs) else IMAGES_PER_BATCH
    return np.array_split(samples, -(-len(samples) // size))


def sample_outputs(network: Network, inputs: Inputs, samples: np.ndarray) -> Outputs:
    features, logits = zip(*_forward(network, inputs, samples), strict=True)
    return Outputs(torch.cat(features), torch.cat(logits))


def sample_logits(network: Network, inputs: Inputs, samples: np.ndarray) -> Tensor:
    return torch.cat([batch.logits for batch in _forward(network, inputs, samples)])


def case_logits(network: Network, inputs: Inputs) -> np.ndarray:
    """(cases, classes); a volume's logits are the mean over its slices."""
    return inputs.pool(sample_logits(network, inputs, np.arange(len(inputs))))


def case_features(network: Network, inputs: Inputs) -> np.ndarray:
    return inputs.pool(sample_outputs(network, inputs, np.arange(len(inputs))).features)


def embed(network: Network, inputs: Inputs, samples: np.ndarray) -> Outputs:
    taken: Tensor = inputs.take(samples)
    return network.head(taken) if isinstance(inputs, EncodedInputs) else network.embed(taken)


def _forward(network: Network, inputs: Inputs, samples: np.ndarray) -> Iterator[Outputs]:
    network.eval()
    parts = batches(inputs, samples)
    for part in track(parts, "Scoring", total=len(parts)):
        with scoring():
            outputs = embed(network, inputs, part)
        yield outputs
