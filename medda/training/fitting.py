"""From a plan to a finished model, whatever the kind of method."""

import logging
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch

from medda.errors import TrainingError
from medda.methods.base import ClosedForm, FixedFeatures, Method, Setup
from medda.models.encoder import Encoder
from medda.models.inference import case_logits
from medda.models.inputs import Inputs
from medda.models.model import Model
from medda.models.network import Head, Network
from medda.models.statistics import Statistics, measure_statistics, spread_sample, use_statistics
from medda.runs.card import ModelCard, Site
from medda.training.checkpoint import Checkpoint
from medda.training.checkup import assess, examine, minority_share, view_target, view_validation
from medda.training.data import TrainingData
from medda.training.guard import Vitals
from medda.training.hardware import Hardware
from medda.training.loop import History, Observer, Trainer
from medda.training.operating_point import fit_calibration, fit_decision, summarise_source
from medda.training.plan import Plan
from medda.training.selection import Selector

log = logging.getLogger(__name__)


@dataclass
class Fitted:
    model: Model
    method: str
    """What was asked for. After a collapse, the model's card names another."""
    history: History = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass
class Fitter:
    """Makes models for one task, each from the same starting backbone."""

    encoder: Encoder
    data: TrainingData
    hardware: Hardware
    synthetic: bool

    def fit(
        self, plan: Plan, baseline: Model | None, checkpoint: Path, observer: Observer | None = None
    ) -> Fitted:
        """A collapse falls back on `baseline`, and a source-free method starts from it."""
        origin = None if plan.strategy.needs.source else baseline
        selector = Selector(plan.recipe.train, self._vitals(baseline) if baseline else None)
        own_state: tuple[Statistics, Statistics] = {}, {}
        with self.hardware.own_randomness(plan.recipe.seed):
            network = self._copy(origin.network) if origin else self._new_network(plan)
            if issubclass(plan.strategy, Method):
                history = self._train(plan, network, selector, checkpoint, observer)
            else:
                own_state, history = self._fit_at_once(plan, network, selector)
        if selector.weights is None:
            return self._fall_back(plan, baseline, history, selector)
        network.trainable_part().load_state_dict(selector.weights)
        model = (
            self._inherit(plan, network, origin)
            if origin
            else self._finish(plan, network, *own_state)
        )
        return Fitted(model, plan.recipe.method.name, history, _selection_notes(plan, selector))

    def _new_network(self, plan: Plan) -> Network:
        architecture = plan.architecture(self.encoder.width)
        head = Head(self.encoder.width, architecture, len(self.data.classes))
        return self._copy(Network(self.encoder, head)).to(self.hardware.device)

    def _copy(self, network: Network) -> Network:
        encoder = self.encoder if self.encoder.frozen else deepcopy(network.encoder)
        return Network(encoder, deepcopy(network.head))

    def _train(
        self,
        plan: Plan,
        network: Network,
        selector: Selector,
        checkpoint: Path,
        observer: Observer | None,
    ) -> History:
        assert issubclass(plan.strategy, Method)
        options = plan.recipe.method.options
        setup = Setup(network.trainable_part(), plan.steps, len(self.data.target), options)
        saved = Checkpoint(checkpoint, self.hardware)
        method = plan.strategy(setup)
        trainer = Trainer(plan, method, self.data, self.hardware, selector, saved, observer)
        trainer.run()
        return trainer.history

    def _fit_at_once(
        self, plan: Plan, network: Network, selector: Selector
    ) -> tuple[tuple[Statistics, Statistics], History]:
        source_state, target_state = self._closed_form_state(plan, network)
        validation, labels = None, np.empty(0)
        with self.hardware.autocast():
            if self.data.source:
                self._measure(network, "source", source_state)
                validation, labels = view_validation(network, self.data.source)
            use_statistics(network, target_state)
            checkup = assess(validation, view_target(network, self.data.target), labels)
        selector.offer(0, self.hardware.agree(checkup), network.trainable_part())
        return (source_state, target_state), [{"step": 0, **checkup.scores}]

    @torch.no_grad()
    def _closed_form_state(self, plan: Plan, network: Network) -> tuple[Statistics, Statistics]:
        if not issubclass(plan.strategy, ClosedForm):
            return {}, {}

        def standardised(site: Site, inputs: Inputs) -> np.ndarray:
            self._measure(network, site, {})
            rows: torch.Tensor = network.head.standardise(inputs.take(np.arange(len(inputs))))
            return rows.cpu().numpy()

        train = self.data.require_source().train
        source = standardised("source", train.inputs)
        features = FixedFeatures(
            source, train.sample_labels, standardised("target", self.data.target)
        )
        method = plan.strategy()
        method.configure(plan.recipe.method.options)
        return method.fit(network, features)

    def _measure(self, network: Network, site: Site, own_state: Statistics) -> Statistics:
        inputs, count = self.data.target, len(self.data.target)
        if site == "source":
            source = self.data.require_source()
            inputs, count = source.train.inputs, source.own_samples
        use_statistics(network, own_state)
        with self.hardware.autocast():
            return measure_statistics(network, inputs, spread_sample(count))

    def _finish(
        self, plan: Plan, network: Network, source_state: Statistics, target_state: Statistics
    ) -> Model:
        """Give the network each site's statistics, a calibration and an operating point."""
        source, classes, recipe = self.data.require_source(), self.data.classes, plan.recipe
        statistics: dict[Site, Statistics] = {
            "target": self._measure(network, "target", target_state),
            "source": self._measure(network, "source", source_state),
        }
        logits, labels = case_logits(network, source.validation.inputs), source.validation.labels
        calibration = fit_calibration(logits, labels)
        probabilities = calibration.apply(logits)
        decision = fit_decision(
            probabilities, labels, classes, self.data.positive_class, recipe.decision
        )
        card = ModelCard(
            classes=classes,
            method=recipe.method.name,
            synthetic=self.synthetic,
            preprocessing=recipe.pipeline,
            architecture=plan.architecture(self.encoder.width),
            sites=("source", "target") if plan.strategy.needs.target else ("target", "source"),
            calibration=calibration,
            decision=decision,
            source=summarise_source(
                probabilities, labels, classes, decision, source.validation_units
            ),
        )
        return Model(card, network, statistics)

    def _inherit(self, plan: Plan, network: Network, origin: Model) -> Model:
        """With no source images, calibration and threshold stay those of the source model."""
        statistics: dict[Site, Statistics] = {}
        if "source" in origin.statistics and not issubclass(plan.strategy, Method):
            statistics["source"] = origin.statistics["source"]  # The weights have not moved.
        statistics["target"] = self._measure(network, "target", {})
        changes = {"method": plan.recipe.method.name, "sites": tuple(statistics)}
        return Model(origin.card.model_copy(update=changes), network, statistics)

    def _vitals(self, baseline: Model) -> Vitals:
        network = self._copy(baseline.network)
        with self.hardware.autocast():
            unadapted = view_target(network, self.data.target, own_statistics=False)
            vitals = examine(network, self.data, adapted=True).vitals
        return self.hardware.agree(vitals._replace(minority_share=minority_share(unadapted.logits)))

    def _fall_back(
        self, plan: Plan, baseline: Model | None, history: History, selector: Selector
    ) -> Fitted:
        collapse = f"{plan.recipe.method.name} collapsed: {selector.latest_collapse}."
        if baseline is None:
            raise TrainingError(
                f"{collapse} No checkup was sound and there is no baseline to return to. "
                "Lower train.learning_rate or method.weight."
            )
        note = f"{collapse} No checkup was sound, so this run's model is the unadapted baseline."
        log.warning(note)
        model = Model(baseline.card, self._copy(baseline.network), baseline.statistics)
        return Fitted(model, plan.recipe.method.name, history, [note])


def _selection_notes(plan: Plan, selector: Selector) -> list[str]:
    name, kept = plan.recipe.method.name, f"step {selector.step} of {plan.steps}"
    if selector.latest_collapse:
        note = f"{name} collapsed: {selector.latest_collapse}. The run returned to {kept}."
        log.warning(note)
        return [note]
    if selector.policy != "last" and issubclass(plan.strategy, Method):
        return [f"{name}: the {selector.policy} score chose {kept}."]
    return []
