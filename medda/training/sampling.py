"""Which samples make up a batch."""

from collections.abc import Sequence

import numpy as np

from medda.training.data import SourceData

LEAST_LABELLED_TARGET_SHARE = 0.25  # At their natural share, a few such images are rarely drawn.


class Sampler:
    """Draws from groups of samples, each as near to its share of the batch as can be."""

    def __init__(self, groups: Sequence[np.ndarray], shares: Sequence[float]) -> None:
        self.groups = groups
        self.shares = np.divide(shares, sum(shares))

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        order = rng.permutation(len(self.groups))
        marks = (rng.random() + np.arange(count)) / count
        chosen = order[np.searchsorted(np.cumsum(self.shares[order])[:-1], marks)]
        drawn = [
            rng.choice(self.groups[group], wanted, replace=wanted > len(self.groups[group]))
            for group, wanted in zip(*np.unique(chosen, return_counts=True), strict=True)
        ]
        return rng.permutation(np.concatenate(drawn))


def over_classes(labels: np.ndarray, weights: np.ndarray | None = None) -> Sampler:
    """Draws each class that occurs by its weight, or else evenly."""
    classes = np.unique(labels)
    groups = [np.flatnonzero(labels == label) for label in classes]
    return Sampler(groups, [1 if weights is None else weights[label] for label in classes])


def source_sampler(source: SourceData, balance_classes: bool) -> Sampler:
    labels = source.train.sample_labels
    own, borrowed = np.split(np.arange(len(labels)), [source.own_samples])
    borrowed_share = len(borrowed) and max(LEAST_LABELLED_TARGET_SHARE, len(borrowed) / len(labels))
    groups, shares = [], []
    for samples, share in ((own, 1 - borrowed_share), (borrowed, borrowed_share)):
        classes, counts = np.unique(labels[samples], return_counts=True)
        for label, count in zip(classes, counts, strict=True):
            groups.append(samples[labels[samples] == label])
            shares.append(share * (1 / len(classes) if balance_classes else count / len(samples)))
    return Sampler(groups, shares)
