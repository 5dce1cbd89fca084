"""Adapting a linear classifier in closed form, with no label and none of the source's images.

A finding is among the things in which the target's images vary most, and it stays when an image is
framed or exposed otherwise. The rest of a classifier's weights fit what is peculiar to the source,
and add noise at another site. So the classifier is fitted anew, on those directions, to its own
predictions. Where a model sees two views of an image, they teach each other in turn. Neither
hears its own refitted scores again, which would drift to whatever varies most, finding or not.
"""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.linalg import cho_factor, cho_solve
from scipy.special import softmax

from medda.imaging.augmentation import augment
from medda.models.inference import batches, sample_outputs, scoring
from medda.models.inputs import Bags, Inputs
from medda.models.model import Model
from medda.models.network import Network
from medda.models.statistics import spread_sample
from medda.training.scanner_offset import even_logits, scanner_offset

LEAST_VARIANCE = 0.015
"""A share of the features' total at the source, and flat within a factor of three."""
ACQUISITION_WEIGHT = 4
"""How much worse it is to follow an image's acquisition than to stray from the predictions."""
VARIED_SAMPLES = 256
VARIED_IMAGES, FEWEST_VARIED_BAGS = 1024, 30
"""So fewer bags are varied, the larger they are."""
ROUNDS = 4
LONE_STEP = 0.7
"""How far a view goes towards its new weights when it has no teacher but itself."""
SHARPNESS = 2
TRUSTED_MEMBERS = 10
"""With so many samples predicted for a class, its new weights count as much as the source's. So a
class that the target has yet to show can still be told."""


class View:
    """The features of the whole image, or of a close-up, over the target."""

    def __init__(
        self, columns: slice, features: np.ndarray, changes: np.ndarray, least_variance: float
    ) -> None:
        """`features` are centred."""
        self.columns = columns
        self.features, self.changes = features[:, columns], changes[:, columns]
        weight = (ACQUISITION_WEIGHT * len(features) / len(changes)) ** 0.5
        self._rows = np.vstack([self.features, weight * self.changes])
        kernel = self._rows @ self._rows.T
        kernel[np.diag_indices_from(kernel)] += least_variance * self.features.size
        self._factor = cho_factor(kernel)

    def steadiness(self, weights: np.ndarray) -> float:
        """The scores' signal-to-noise ratio. A shortcut follows how an image was taken."""
        signal, noise = (np.mean((rows @ weights) ** 2) for rows in (self.features, self.changes))
        return float(signal / max(noise + 1e-3 * signal, 1e-24))

    def taught(self, weights: np.ndarray, probabilities: np.ndarray, step: float) -> np.ndarray:
        """Ridge regression of the probabilities on the features, and of zero on their changes."""
        # In deviations, so that a rare class teaches as loudly as a common one.
        wanted = (probabilities - probabilities.mean(axis=0)) / probabilities.std(axis=0).clip(1e-9)
        duals = cho_solve(self._factor, np.pad(wanted, ((0, len(self.changes)), (0, 0))))
        fitted = _with_spread_of(weights, self._rows.T @ duals, self.features)
        members = np.minimum(probabilities.sum(axis=0), (1 - probabilities).sum(axis=0))
        mixed = weights + (fitted - weights) * step * members / (members + TRUSTED_MEMBERS)
        return _with_spread_of(weights, mixed, self.features)


def acquisition_changes(model: Model, target: Inputs) -> np.ndarray:
    """How the last layer's inputs move when target images are framed and exposed otherwise."""
    network, modality = model.network, model.card.preprocessing.modality
    count, channels = VARIED_SAMPLES, model.card.preprocessing.channels
    if isinstance(target.pixels, Bags):
        count = np.clip(VARIED_IMAGES // int(target.pixels.sizes.mean()), FEWEST_VARIED_BAGS, count)
    samples, rng = spread_sample(len(target), count), np.random.default_rng(0)
    features, pixels = sample_outputs(network, target, samples).features, target.as_pixels()
    varied = []
    with scoring():
        for taken in map(pixels.take, batches(pixels, samples)):
            size = max(1, taken.shape[1] // channels)
            other = augment(taken, modality, rng, strong=True, images=size)
            varied.append(network.embed(other).features)
    after, before = map(network.head.last_inputs, (torch.cat(varied), features))
    return (after - before).cpu().double().numpy()


def concentrate(
    model: Model, target: Inputs, changes: np.ndarray, gap: float, stated: Sequence[float] | None
) -> Network:
    """The model's network under a new last layer, whose scores keep their mean and their spread.

    `changes` are the model's `acquisition_changes`. The rest is for its `scanner_offset`.
    """
    network, card = model.network.copy(), model.card
    features = sample_outputs(network, target, spread_sample(len(target))).features.cpu().double()
    centre, least = features.mean(dim=0).numpy(), LEAST_VARIANCE
    centred, layer = features.numpy() - centre, network.head.last_layer
    if isinstance(network.head.standardise, torch.nn.Identity):
        least *= max(centred.var(axis=0).mean(), 1e-12)

    own, bias = (one.detach().cpu().double().numpy().T for one in (layer.weight, layer.bias))
    own = own - own.mean(axis=1, keepdims=True)  # What raises every class alike decides nothing.
    views = [View(one, centred, changes, least) for one in model.encoder.views if own[one].any()]
    own = _weighed_by_steadiness(own, views, centred)
    mean, weights = centre @ own + bias, own.copy()
    step, turns = (1, ROUNDS * views) if views[1:] else (LONE_STEP, views)
    for view in turns:
        weights[view.columns] = own[view.columns]
        logits = mean + centred @ _with_spread_of(own, weights, centred)
        even = even_logits(card, logits) + scanner_offset(card, logits, gap, stated)
        predictions = softmax(SHARPNESS * even, axis=1)
        weights[view.columns] = view.taught(own[view.columns], predictions, step)
    weights = _with_spread_of(own, weights, centred)
    bias = mean - centre @ weights
    layer.load_state_dict({"weight": torch.tensor(weights.T), "bias": torch.tensor(bias)})
    return network


def _weighed_by_steadiness(own: np.ndarray, views: list[View], features: np.ndarray) -> np.ndarray:
    weighed = own.copy()
    for view in views:
        weighed[view.columns] *= view.steadiness(own[view.columns])
    return _with_spread_of(own, weighed, features)


def _with_spread_of(others: np.ndarray, weights: np.ndarray, features: np.ndarray) -> np.ndarray:
    ours, theirs = (np.linalg.norm(features @ one) for one in (weights, others))
    return weights * theirs / max(ours, 1e-12)
