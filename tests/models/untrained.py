"""Saved models with seeded random weights, for tests that need no training."""

import torch

from medda.models.encoder import Encoder
from medda.models.model import Model
from medda.models.network import Head, Network
from medda.models.statistics import read_statistics
from medda.runs.card import ModelCard


def make_card(classes=("normal", "pneumonia"), synthetic=True, **architecture):
    """A card whose calibration and threshold are far from neutral."""
    count = len(classes)
    binary = {"rule": "youden", "positive_class": classes[-1], "threshold": 0.3}
    return ModelCard(
        classes=classes,
        method="dsan",
        synthetic=synthetic,
        preprocessing={"modality": "chest_xray", "image_size": 32},
        architecture={"backbone": "test_resnet", "freeze": "none", "head": "normalised", "width": 8}
        | architecture,
        sites=("source", "target"),
        calibration={"temperature": 0.4, "bias": [0.3 * index for index in range(count)]},
        decision=binary if count == 2 else {"rule": "balanced_argmax"},
        source={
            "prevalence": [1 / count] * count,
            "mean_probabilities": [1 / count] * count,
            "confusion": [[1] * count] * count,
            "validation_units": count**2,
            "confidence_quantiles": [0.5] * 101,
        },
    )


def make_model(card, seed=0, may_enlarge=True):
    """The target's statistics are those of bright noise, and the source's of dark noise."""
    shape, size = card.architecture, card.preprocessing.image_size
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(seed)
        encoder = Encoder(shape.backbone, size, shape.freeze, "random", may_enlarge=may_enlarge)
        network = Network(encoder, Head(encoder.width, shape, len(card.classes))).train()
        statistics = {}
        for site, brightness in (("source", 0.5), ("target", 1.0)):
            for _ in range(8):
                network(brightness * torch.rand(8, 1, 1, 1) * torch.rand(8, 1, size, size))
            statistics[site] = read_statistics(network)
    return Model.of(card, network, statistics)
