"""What every model of one task is made from: the backbone, the data and the hardware."""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from medda.models.encoder import Encoder
from medda.models.inference import sample_logits
from medda.models.model import Model
from medda.models.network import Head, Network
from medda.models.statistics import MOST_SAMPLES, Statistics, measure_statistics, spread_sample
from medda.runs.card import Site
from medda.training.checkup import Checkup, examine, minority_share, view_target
from medda.training.data import TrainingData
from medda.training.guard import Vitals
from medda.training.hardware import Hardware
from medda.training.plan import Plan
from medda.training.sampling import even_over_classes

GUESSING_ROUNDS = 2
BALANCED_SAMPLES = MOST_SAMPLES // 2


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

    def measure(self, network: Network, site: Site, *, balanced: bool = False) -> Statistics:
        """Give the network a site's statistics.

        Balanced ones are what the site would have with equally common classes, so that a
        difference in prevalence is not taken for a difference in scanners.
        """
        with self.hardware.autocast():
            if site == "target":
                return self._measure_target(network, GUESSING_ROUNDS if balanced else 0)
            source = self.data.require_source()
            samples = spread_sample(source.own_samples)
            if balanced:
                samples = _balanced(source.train.sample_labels[: source.own_samples])
            return measure_statistics(network, source.train.inputs, samples)

    def guess_classes(self, model: Model) -> np.ndarray:
        """The likeliest class of each target sample."""
        network = self.copy(model.network)
        self.measure(network, "target", balanced=True)
        with self.hardware.autocast():
            return self.hardware.agree(self._guess(network, np.arange(len(self.data.target))))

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

    def _measure_target(self, network: Network, rounds: int) -> Statistics:
        target = self.data.target
        samples = spread_sample(len(target))
        statistics = measure_statistics(network, target, samples)
        for _ in range(rounds if statistics else 0):
            even = samples[_balanced(self._guess(network, samples))]
            statistics = measure_statistics(network, target, even)
        return statistics

    def _guess(self, network: Network, samples: np.ndarray) -> np.ndarray:
        return sample_logits(network, self.data.target, samples).argmax(dim=1).cpu().numpy()


def _balanced(labels: np.ndarray) -> np.ndarray:
    count = min(BALANCED_SAMPLES, 2 * len(labels))
    return even_over_classes(labels).draw(count, np.random.default_rng(0))
