"""The linear head on a frozen backbone's features. It is fitted in closed form."""

import numpy as np
import torch
from torch import Tensor

from medda.label_space import LabelSpace
from medda.models.encoder import Encoder
from medda.models.inference import batches, sample_outputs, scoring
from medda.models.inputs import Bags
from medda.models.network import Network
from medda.recipe.schema import TrainSettings
from medda.training.batches import source_sampler
from medda.training.data import SourceData

# These are shares of the features' total variance, and flat within a factor of three.
RIDGE = 4e-4
NOISY_RIDGE = 1e-2  # Wrong labels bias least squares little, but are easily learnt by heart.
CLOSE_UP_RIDGE = 5e-3
FINDING_RIDGE = 0.5
"""Over the cases of a finding's rarer class. Features that were tuned for many findings hold
each one faintly, and a few positive cases would be learnt by heart. So would a few volumes."""
LARGE_BAG = 4
"""Images, on average. A patient's two eyes are fitted as single images are."""

CLOSE_UP_TRUST = (0.05, 0.2)
"""Shares of the labels' variance. A close-up that explains the first counts for nothing, and one
that explains the second for twice the whole image, whose lead may be a shortcut."""


@torch.no_grad()
def fit_to_labels(
    network: Network, source: SourceData, labels: LabelSpace, settings: TrainSettings
) -> None:
    """Ridge regression on the classes, for a network that has the source's statistics."""
    fits, cases = [], source.train.inputs.pixels
    has_large_bags = isinstance(cases, Bags) and cases.sizes.mean() > LARGE_BAG
    for problem in labels.problems:
        own, ridge = source.for_problem(problem), NOISY_RIDGE if settings.noisy_labels else RIDGE
        if not labels.exclusive or has_large_bags:
            fewest = min(are.sum() for are in problem.labels.members(own.train.labels).values())
            ridge = max(ridge, FINDING_RIDGE / fewest)
        fits.append(_fitted(network, own, len(problem.labels), ridge, settings.balance_classes))
    joined = (
        labels.joined_logits([one.numpy() for one in each]) for each in zip(*fits, strict=True)
    )
    weights, bias = map(torch.from_numpy, joined)
    network.head.last_layer.load_state_dict({"weight": weights.T, "bias": bias})


def _fitted(
    network: Network, source: SourceData, class_count: int, ridge: float, balanced: bool
) -> tuple[Tensor, Tensor]:
    """Each view is fitted alone. Together, the one with a shortcut would take all the weight."""
    sampler = source_sampler(source, balanced)
    chances = torch.from_numpy(sampler.chances(len(source.train.inputs))).float()
    mean, covariance = _moments(network, source, chances, class_count)
    assert isinstance(network.encoder, Encoder)
    width, (whole, *close_ups) = network.head.width, network.encoder.views
    among, with_classes = covariance[:width].tensor_split([width], dim=1)
    weights = torch.zeros_like(with_classes)
    weights[whole] = _ridge(among[whole, whole], with_classes[whole], ridge)
    for view in close_ups:
        fitted = _ridge(among[view, view], with_classes[view], CLOSE_UP_RIDGE)
        # Generalised cross-validation, by Golub, Heath and Wahba (1979).
        explained = (fitted * (2 * with_classes[view] - among[view, view] @ fitted)).sum()
        error = 1 - explained / covariance.diagonal()[width:].sum()
        freedom = _ridge(among[view, view], among[view, view], CLOSE_UP_RIDGE).trace()
        error /= (1 - freedom * chances.square().sum()).clamp(min=1e-6) ** 2
        weights[view] = fitted * np.interp(1 - float(error), CLOSE_UP_TRUST, (0, 2))
    return weights, mean[width:] - mean[:width] @ weights


def _moments(
    network: Network, source: SourceData, chances: Tensor, class_count: int
) -> tuple[Tensor, Tensor]:
    """The mean and covariance of the features and the classes, side by side."""
    head, train = network.head, source.train
    labels, size = torch.from_numpy(train.sample_labels), head.width + class_count
    mean, products = torch.zeros(size), torch.zeros(size, size)
    with scoring():
        for part in batches(train.inputs, np.arange(len(labels))):
            features = sample_outputs(network, train.inputs, part).features.cpu()
            rows = torch.cat([features, torch.eye(class_count)[labels[part]]], dim=1)
            mean += chances[part] @ rows
            products += rows.T @ (chances[part, None] * rows)
    return mean.double(), products.double() - mean.double().outer(mean.double())


def _ridge(among: Tensor, with_wanted: Tensor, share: float) -> Tensor:
    return torch.linalg.solve(among + share * len(among) * torch.eye(len(among)), with_wanted)
