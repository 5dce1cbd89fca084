"""The linear head on a frozen backbone's features. Each step on it is solved in closed form."""

import numpy as np
import torch
from torch import Tensor

from medda.models.inference import batches, sample_outputs, scoring
from medda.models.inputs import Inputs
from medda.models.network import Network
from medda.models.statistics import spread_sample
from medda.training.batches import source_sampler
from medda.training.data import SourceData

# Both are shares of the features' total variance, and flat within a factor of three.
RIDGE = 4e-4
LEAST_VARIANCE = 0.015

TRUSTED_SAMPLES = 30
"""With so many target samples, the concentrated weights count as much as the source's."""


@torch.no_grad()
def fit_to_labels(network: Network, source: SourceData, *, balanced: bool) -> None:
    """Ridge regression on the classes, for a network that has the source's statistics."""
    head, train = network.head, source.train
    labels = torch.from_numpy(train.sample_labels)
    weights = torch.from_numpy(source_sampler(source, balanced).chances()).float()
    # The features, a constant and the classes, side by side.
    moments = torch.zeros((head.width + 1 + head.class_count,) * 2)
    with scoring():
        for part in batches(train.inputs, np.arange(len(labels))):
            features = sample_outputs(network, train.inputs, part).features.cpu()
            classes = torch.eye(head.class_count)[labels[part]]
            rows = torch.cat([features, torch.ones(len(part), 1), classes], dim=1)
            moments += rows.T @ (weights[part, None] * rows)
    given, wanted = moments[: head.width + 1].double().tensor_split([head.width + 1], dim=1)
    given.diagonal()[:-1] += RIDGE * head.width
    solution = torch.linalg.solve(given, wanted).T
    _set(network, solution[:, :-1], solution[:, -1])


@torch.no_grad()
def concentrate(network: Network, target: Inputs) -> None:
    """Keep of the classifier what lies in the directions in which the target's images vary most.

    A finding is among those. The rest of the weights fit what is peculiar to the source, and add
    noise at another site. The target's scores keep their mean and their spread.
    """
    outputs = sample_outputs(network, target, spread_sample(len(target)))
    features, logits = (values.cpu().double() for values in outputs)
    centre, mean_logits = features.mean(dim=0), logits.mean(dim=0)
    features, logits = features - centre, logits - mean_logits
    count, width = features.shape
    is_standardised = not isinstance(network.head.standardise, torch.nn.Identity)
    variance = width if is_standardised else features.var(dim=0).sum().clamp(min=1e-12)
    kernel = features @ features.T + count * variance * LEAST_VARIANCE * torch.eye(count)
    kept = features.T @ torch.linalg.solve(kernel, logits)

    def with_the_same_spread(weights: Tensor) -> Tensor:
        return weights * logits.norm() / (features @ weights).norm().clamp(min=1e-12)

    own = network.head.last_layer.weight.cpu().double().T
    weights = own.lerp(with_the_same_spread(kept), count / (count + TRUSTED_SAMPLES))
    weights = with_the_same_spread(weights)
    _set(network, weights.T, mean_logits - centre @ weights)


def _set(network: Network, weight: Tensor, bias: Tensor) -> None:
    network.head.last_layer.load_state_dict({"weight": weight, "bias": bias})
