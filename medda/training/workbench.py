"""What every model of one task is made from: the backbone, the data and the hardware."""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from medda.drift.explained import class_means
from medda.models.encoder import Encoder
from medda.models.inference import sample_logits
from medda.models.model import Model
from medda.models.network import Head, Network
from medda.models.statistics import (
    MOST_SAMPLES,
    Statistics,
    activations,
    batch_norms,
    channel_sample,
    measure_statistics,
    spread_sample,
)
from medda.runs.card import ModelCard, Site
from medda.training.checkup import Checkup, examine, minority_share, view_target
from medda.training.data import TrainingData
from medda.training.guard import Vitals
from medda.training.hardware import Hardware
from medda.training.plan import Plan
from medda.training.sampling import Sampler, over_classes

MATCHING_ROUNDS = 2
MATCHED_SAMPLES = MOST_SAMPLES // 2
PROFILED_SAMPLES = 512


class Reference(NamedTuple):
    vitals: Vitals
    """What the guard holds an adapted model against."""
    adabn: Checkup
    """Of the baseline with the target's statistics."""


@dataclass(frozen=True)
class Workbench:
    encoder: Encoder
    """As it came. It is copied before it is trained."""
    data: TrainingData
    hardware: Hardware
    synthetic: bool
    _references: WeakKeyDictionary[Model, Reference] = field(
        default_factory=WeakKeyDictionary, init=False
    )

    def new_network(self, plan: Plan) -> Network:
        architecture = plan.architecture(self.encoder.width)
        head = Head(self.encoder.width, architecture, len(self.data.classes))
        return self.copy(Network(self.encoder, head)).to(self.hardware.device)

    def copy(self, network: Network) -> Network:
        encoder = self.encoder if self.encoder.frozen else deepcopy(network.encoder)
        return Network(encoder, deepcopy(network.head))

    def copy_model(self, model: Model) -> Model:
        return Model(model.card, self.copy(model.network), model.statistics)

    def measure(self, network: Network, site: Site) -> Statistics:
        """Give the network a site's statistics."""
        inputs, count = self.data.target, len(self.data.target)
        if site == "source":
            source = self.data.require_source()
            inputs, count = source.train.inputs, source.own_samples
        with self.hardware.autocast():
            return measure_statistics(network, inputs, spread_sample(count))

    def measure_matched(self, network: Network, card: ModelCard) -> Statistics:
        """Give the network the statistics that the target would have with the source's mix of
        classes, so that a difference in prevalence is not taken for one in scanners.

        Both mixes are of the model's decisions, so its errors count alike at both sites.
        """
        target, statistics = self.data.target, self.measure(network, "target")
        samples = spread_sample(len(target))
        count = min(MATCHED_SAMPLES, 2 * len(samples))
        at_source = np.sum(card.source.confusion, axis=0) + 1
        for _ in range(MATCHING_ROUNDS if statistics else 0):
            decided = card.decide(self._probabilities(network, card, samples))
            remixed = _draw(over_classes(decided, at_source), count)
            with self.hardware.autocast():
                statistics = measure_statistics(network, target, samples[remixed])
        return statistics

    def class_activations(self, network: Network) -> list[list[float]]:
        """Of the source's classes, for a network that has the source's statistics."""
        source = self.data.require_source()
        if not batch_norms(network.trainable_part()):
            return []
        labels = source.train.sample_labels[: source.own_samples]
        samples = np.unique(_draw(over_classes(labels), PROFILED_SAMPLES))
        with self.hardware.autocast():
            layers, _ = activations(network, source.train.inputs, samples)
        return class_means(channel_sample(layers), labels[samples]).astype(float).round(3).tolist()

    def guess_classes(self, model: Model) -> np.ndarray:
        """The likeliest class of each target sample, were all classes equally common."""
        network, card = self.copy(model.network), model.card
        self.measure_matched(network, card)
        probabilities = self._probabilities(network, card, np.arange(len(self.data.target)))
        return self.hardware.agree((probabilities / card.prevalence).argmax(axis=1))

    def reference(self, baseline: Model) -> Reference:
        """Examined once, however many methods start from it."""
        if baseline not in self._references:
            network = self.copy(baseline.network)
            with self.hardware.autocast():
                unadapted = view_target(network, self.data.target, own_statistics=False)
                adabn = examine(network, self.data, adapted=True)
            vitals = adabn.vitals._replace(minority_share=minority_share(unadapted.logits))
            self._references[baseline] = self.hardware.agree(Reference(vitals, adabn))
        return self._references[baseline]

    def _probabilities(self, network: Network, card: ModelCard, samples: np.ndarray) -> np.ndarray:
        with self.hardware.autocast():
            logits = sample_logits(network, self.data.target, samples)
        return card.calibration.apply(logits.cpu().numpy())


def _draw(sampler: Sampler, count: int) -> np.ndarray:
    return sampler.draw(count, np.random.default_rng(0))
