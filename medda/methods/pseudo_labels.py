"""SHOT's labels for a whole unlabelled target, from the clusters that its features form."""

import torch
import torch.nn.functional as F
from torch import Tensor


@torch.no_grad()
def pseudo_labels(features: Tensor, logits: Tensor) -> Tensor:
    """Give each row the class of the cosine-nearest centroid, from m×d features and m×C logits.

    The first centroids are weighted by the predicted probabilities, the second by the labels
    that the first gave. A class that no row predicts is never assigned.
    """
    with torch.autocast(features.device.type, enabled=False):
        rows = F.normalize(F.pad(features.float(), (0, 1), value=1.0))
        first = _nearest_centroids(rows, logits.float().softmax(1))
        return _nearest_centroids(rows, F.one_hot(first, logits.shape[1]).float())


def _nearest_centroids(rows: Tensor, weights: Tensor) -> Tensor:
    predicted = torch.bincount(weights.argmax(1), minlength=weights.shape[1]) > 0
    similarities = rows @ F.normalize(weights.T @ rows).T
    return similarities.masked_fill(~predicted, -torch.inf).argmax(1)
