"""The finished model: a network, each site's statistics, and the card that explains them."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import starmap
from pathlib import Path
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
import torch
from safetensors.torch import save
from torch import Tensor

from medda.devices import best_device
from medda.errors import AGAINST_DIVERGENCE, InputError, TrainingError
from medda.files import atomically
from medda.label_space import Problem
from medda.metrics.summary import summarise
from medda.models.case_means import mean_by_case
from medda.models.encoder import Encoder
from medda.models.graph import Graph
from medda.models.imported.headless import Headless
from medda.models.inference import case_features, sample_logits
from medda.models.inputs import Inputs, PixelStore
from medda.models.integrity import (
    check_weights,
    model_folder,
    read_card,
    read_tensors,
    require_finite,
    write_card,
)
from medda.models.network import Head, Network
from medda.models.statistics import Statistics, batch_norms, read_statistics, with_statistics
from medda.models.translators import create_translator
from medda.runs.card import (
    CARD_FILE,
    ONNX,
    VOLUMETRIC,
    WEIGHTS_FILE,
    Architecture,
    Freeze,
    ModelCard,
    Site,
    holds_model,
)

ENLARGED = "encoder.enlarged_to"
"""Saved by a network that enlarges its images to whole patches. None of format 1 does."""
INHERITED_THRESHOLD = "It is the original model's, and no guarantee of it holds after adaptation."
IMPORTED_START = (
    "Training began with an imported model. If that had learnt from the source's validation or "
    "test cases, the results at the source flatter."
)

log = logging.getLogger(__name__)

_scored = WeakKeyDictionary[Network, WeakKeyDictionary[Inputs, dict[int, np.ndarray]]]()
"""The logits of finished networks, which several models may share."""


@dataclass(frozen=True, eq=False)
class Model:
    """It never changes: training, adapting and calibrating each give a new one."""

    card: ModelCard
    networks: Mapping[Site, Network]
    """One for each of the card's sites. They share their weights."""
    site: Site
    """Whose statistics it scores with; at first, the last of the card's."""

    @classmethod
    def of(cls, card: ModelCard, network: Network, statistics: Mapping[Site, Statistics]) -> Self:
        """Takes over the network, which must not be trained further."""
        networks = {site: with_statistics(network, own) for site, own in statistics.items()}
        return cls._assembled(card, networks)

    def adapted(self, method: str, networks: Mapping[Site, Network]) -> Self:
        """Other weights or statistics, under the same calibration and threshold."""

        def inherited(card: ModelCard) -> ModelCard:
            decision = card.decision
            if decision.origin:
                decision = decision.model_copy(update={"origin": INHERITED_THRESHOLD})
            return card.model_copy(update={"method": method, "decision": decision})

        card = self.card.with_parts(inherited(own) for _, own in self.card.parts)
        return self._assembled(card, networks)

    def with_last_layer_of(self, network: Network, method: str) -> Self:
        """At the target. The source keeps its own only where that layer belongs to a site."""
        networks: dict[Site, Network] = {"target": network}
        if self.card.architecture.is_linear_on_frozen and "source" in self.networks:
            networks = {"source": self.networks["source"], **networks}
        return self.adapted(method, networks)

    @classmethod
    def _assembled(cls, card: ModelCard, networks: Mapping[Site, Network]) -> Self:
        sites = tuple(networks)
        return cls(card.model_copy(update={"sites": sites}), networks, sites[-1])

    def at_site(self, site: str) -> Self:
        return replace(self, site=self.card.site_named(site))

    def at_prevalence(self, shares: Iterable[float]) -> Self:
        return replace(self, card=self.card.at_prevalence(shares))

    def with_source_results(
        self, labels: np.ndarray, probabilities: np.ndarray, decided: np.ndarray
    ) -> Self:
        """The card keeps them, so that `evaluate` can give the drop at any later site."""

        def with_results(problem: Problem, card: ModelCard) -> ModelCard:
            known = np.flatnonzero(problem.labels_of(labels) >= 0)
            estimates = summarise(
                problem.labels_of(labels)[known],
                problem.probabilities_of(probabilities)[known],
                problem.labels_of(decided)[known],
                known,
                problem.labels.positive,
                resamples=200,
            )
            results = {"test_metrics": {name: one.value for name, one in estimates.items()}}
            return card.model_copy(update={"source": card.source.model_copy(update=results)})

        return replace(self, card=self.card.with_parts(starmap(with_results, self.card.parts)))

    @property
    def network(self) -> Network:
        return self.networks[self.site]

    @property
    def encoder(self) -> Encoder:
        assert isinstance(self.network.encoder, Encoder)
        return self.network.encoder

    @property
    def statistics(self) -> dict[Site, Statistics]:
        return {site: read_statistics(network) for site, network in self.networks.items()}

    @property
    def has_site_statistics(self) -> bool:
        return bool(batch_norms(self.network.trainable_part()))

    def logits(self, images: PixelStore | Inputs) -> np.ndarray:
        """(cases, classes); without pooling, a bag's are the mean over its images."""
        inputs = self._inputs(images)
        logits = self.sample_logits(inputs, np.arange(len(inputs)))
        return require_finite(mean_by_case(logits, inputs.pixels.case_of))

    def sample_logits(self, inputs: Inputs, samples: np.ndarray) -> np.ndarray:
        """Only those are scored that this network has not scored before."""
        if (missing := self.unscored(inputs, samples)).size:
            logits = sample_logits(self.network, inputs, missing)
            self.remember(inputs, missing, logits.cpu().numpy())
        return np.stack(list(map(self._known_logits(inputs).__getitem__, samples.tolist())))

    def unscored(self, inputs: Inputs, samples: np.ndarray) -> np.ndarray:
        return samples[~np.isin(samples, list(self._known_logits(inputs)))]

    def remember(self, inputs: Inputs, samples: np.ndarray, logits: np.ndarray) -> None:
        """Logits in float32 from another process, or from a pass that was made for more."""
        self._known_logits(inputs).update(zip(samples.tolist(), logits, strict=True))

    def probabilities(self, images: PixelStore | Inputs) -> np.ndarray:
        """Calibrated, (cases, classes)."""
        return self.card.probabilities(self.logits(images))

    def features(self, images: PixelStore | Inputs) -> np.ndarray:
        return require_finite(case_features(self.network, self._inputs(images)))

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """Each case's label at the stored operating point."""
        return self.card.decide(probabilities)

    def require_weights(self, work: str) -> None:
        if self.card.architecture.backbone == ONNX:
            raise InputError(
                f"{work} needs a model's weights, and an ONNX file can only be run. Import the "
                "PyTorch weights, or set a threshold for the site with `medda calibrate`."
            )

    def as_imported(self) -> Headless:
        """A copy of an imported network, whose own last layer gives this model's probabilities."""
        card = self.card
        if self.encoder.imported is None or card.architecture.head != "linear":
            raise InputError(
                "Only an imported model under a linear head is a network of its own "
                "architecture. Export this one as onnx or as a bundle."
            )
        if card.architecture.translator:
            raise InputError(
                f"The imported architecture has no place for the translator of a {card.method} "
                "model. Export this one as onnx or as a bundle, or use the run's baseline."
            )
        temperature, shift = (torch.tensor(one).float() for one in card.logit_calibration)
        weight, bias = (one.cpu() for one in self.network.head.as_linear())
        return self.encoder.imported.with_classifier(
            card.labels, weight / temperature[..., None], bias / temperature + shift
        )

    def save(self, folder: Path, parent: Path | None = None) -> None:
        """`parent` is the folder of the model that this one was adapted from."""
        tensors = _saved_tensors(self.networks[self.card.sites[-1]], self.statistics)
        if broken := [name for name, value in tensors.items() if not value.isfinite().all()]:
            raise TrainingError(
                f"Training diverged: {broken[0]} is not finite, so the model is not saved. "
                f"{AGAINST_DIVERGENCE}"
            )
        content = save(
            # Cloned, since an imported network may hold one layer under two names.
            {name: value.cpu().contiguous().clone() for name, value in tensors.items()},
            metadata={"provenance": "SYNTHETIC"} if self.card.synthetic else None,
        )
        with atomically(folder / WEIGHTS_FILE) as scratch:
            scratch.write_bytes(content)
        if graph := Graph.of(folder, write_card(self.card, folder / WEIGHTS_FILE), parent):
            graph.save(folder)

    def _known_logits(self, inputs: Inputs) -> dict[int, np.ndarray]:
        return _scored.setdefault(self.network, WeakKeyDictionary()).setdefault(inputs, {})

    def _inputs(self, images: PixelStore | Inputs) -> Inputs:
        if isinstance(images, Inputs):
            return images
        return Inputs(self.encoder.samples_of(images), next(self.network.parameters()).device)


def load_model(
    path: str | Path, site: str | None = None, device: torch.device | None = None
) -> Model:
    """Open a saved model. Nothing is downloaded and nothing is unpickled."""
    folder = model_folder(path)
    card, weights = read_card(folder / CARD_FILE), folder / WEIGHTS_FILE
    tensors = {name: torch.from_numpy(one) for name, one in read_tensors(weights, card).items()}
    network = untrained_network(
        card.architecture, card.preprocessing.image_size, len(card.classes), ENLARGED in tensors
    )
    untrained = _saved_tensors(network, dict.fromkeys(card.sites, read_statistics(network)))
    check_weights(weights, card, tensors, untrained)
    network.load_state_dict({name: tensors[name] for name in network.state_dict()})
    statistics = {name: _under(f"{name}/", tensors) for name in card.sites}
    model = Model.of(card, network.to(device or best_device()), statistics)
    return model if site is None else model.at_site(site)


def untrained_network(
    architecture: Architecture, image_size: int, class_count: int, enlarged: bool
) -> Network:
    """What a saved model's weights are loaded into."""
    with torch.random.fork_rng(devices=[]):
        encoder = Encoder(
            architecture.backbone,
            image_size,
            architecture.freeze,
            Headless.blank(architecture) if architecture.imported else "random",
            may_enlarge=enlarged,
            arguments=architecture.arguments,
            optic_disc=architecture.optic_disc,
        ).with_pooling(architecture.pooling)
        network = Network(encoder, Head(encoder.width, architecture, class_count))
        if architecture.translator:
            network.translator = create_translator(architecture.translator).requires_grad_(False)
        if architecture.keeps_origin:
            network.origin = network.flat_weights()
        return network


def starting_encoder(
    backbone: str,
    image_size: int,
    freeze: Freeze,
    weights: str,
    *,
    optic_disc: bool = False,
    channels: int = 1,
) -> Encoder:
    """What training begins with. `weights` may be the folder of an imported model."""
    if weights in ("pretrained", "random") or not holds_model(weights):
        own = {"channels": channels} if backbone.startswith(VOLUMETRIC) else None
        encoder = Encoder(
            backbone, image_size, freeze, weights, arguments=own, optic_disc=optic_disc
        )
        for note in encoder.notes:
            log.warning(note)
        return encoder
    model = load_model(weights, device=torch.device("cpu"))
    model.require_weights("Training")
    encoder = Encoder(backbone, image_size, freeze, model.as_imported())
    encoder.normalise_by(model.encoder.mean, model.encoder.std)
    encoder.notes = (IMPORTED_START,)
    return encoder


def _saved_tensors(network: Network, statistics: dict[Site, Statistics]) -> dict[str, Tensor]:
    tensors = dict(network.state_dict())
    for site, values in statistics.items():
        tensors |= {f"{site}/{name}": value for name, value in values.items()}
    return tensors


def _under(prefix: str, tensors: Statistics) -> Statistics:
    return {
        name.removeprefix(prefix): value
        for name, value in tensors.items()
        if name.startswith(prefix)
    }
