"""From a plan to a finished model, whatever the kind of method."""

import logging
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch

from medda.errors import TrainingError
from medda.methods.base import ClosedForm, FixedFeatures, Method, Setup
from medda.models.inputs import Inputs
from medda.models.model import Model
from medda.models.network import Network
from medda.models.statistics import use_statistics
from medda.runs.card import Site
from medda.runs.record import Choice
from medda.training.checkpoint import Checkpoint
from medda.training.checkup import assess, view_target, view_validation
from medda.training.evidence import gather_evidence
from medda.training.finishing import SiteStates, finish, inherit
from medda.training.loop import History, Observer, Trainer
from medda.training.plan import Plan
from medda.training.selection import Selector
from medda.training.workbench import Workbench

log = logging.getLogger(__name__)


@dataclass
class Fitted:
    model: Model
    method: str
    """What was asked for. Where the baseline was kept, the model's card names another."""
    history: History = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    choice: Choice | None = None


def fit(
    bench: Workbench,
    plan: Plan,
    baseline: Model | None,
    checkpoint: Path,
    observer: Observer | None = None,
) -> Fitted:
    """A danger or a collapse falls back on `baseline`, and a source-free method starts from it."""
    name = plan.recipe.method.name
    if baseline and plan.minds_prevalence and (danger := gather_evidence(bench, baseline).danger()):
        kept = _keep_baseline(bench, name, baseline, f"{name} was not applied, because {danger}.")
        log.info("To apply it all the same, add --set train.match_classes=false.")
        return kept
    origin = None if plan.strategy.needs.source else baseline
    selector = Selector(plan.recipe.train, bench.reference(baseline).vitals if baseline else None)
    notes = []
    if baseline and plan.matches_classes:
        bench = with_guesses(bench, baseline)
        notes.append(f"{name} matched the target's predicted classes to the source's mix.")
    states: SiteStates = {}
    with bench.hardware.own_randomness(plan.recipe.seed):
        network = bench.copy(origin.network) if origin else bench.new_network(plan)
        if issubclass(plan.strategy, Method):
            history = train(bench, plan, network, selector, checkpoint, observer)
        else:
            states = _fit_closed_form(bench, plan, network)
            history = _check_once(bench, network, states, selector)
    if selector.weights is None:
        return _fall_back(bench, plan, baseline, history, selector)
    network.trainable_part().load_state_dict(selector.weights)
    model = (
        inherit(bench, plan, network, origin) if origin else finish(bench, plan, network, states)
    )
    return Fitted(model, name, history, notes + _selection_notes(plan, selector))


def with_guesses(bench: Workbench, baseline: Model) -> Workbench:
    """The target's batches then hold every class equally, as the source's do."""
    return replace(bench, data=replace(bench.data, target_guesses=bench.guess_classes(baseline)))


def train(
    bench: Workbench,
    plan: Plan,
    network: Network,
    selector: Selector,
    checkpoint: Path,
    observer: Observer | None = None,
) -> History:
    assert issubclass(plan.strategy, Method)
    data, hardware, options = bench.data, bench.hardware, plan.recipe.method.options
    method = plan.strategy(Setup(network.trainable_part(), plan.steps, len(data.target), options))
    saved = Checkpoint(checkpoint, hardware)
    trainer = Trainer(plan, method, data, hardware, selector, saved, observer)
    trainer.run()
    return trainer.history


@torch.no_grad()
def _fit_closed_form(bench: Workbench, plan: Plan, network: Network) -> SiteStates:
    if not issubclass(plan.strategy, ClosedForm):
        return {}

    def standardised(site: Site, inputs: Inputs) -> np.ndarray:
        bench.measure(network, site)
        rows: torch.Tensor = network.head.standardise(inputs.take(np.arange(len(inputs))))
        return rows.cpu().numpy()

    labelled = bench.data.require_source().train
    source, target = (
        standardised("source", labelled.inputs),
        standardised("target", bench.data.target),
    )
    method = plan.strategy()
    method.configure(plan.recipe.method.options)
    states = method.fit(network, FixedFeatures(source, labelled.sample_labels, target))
    return {"source": states[0], "target": states[1]}


def _check_once(
    bench: Workbench, network: Network, states: SiteStates, selector: Selector
) -> History:
    validation, labels = None, np.empty(0)
    with bench.hardware.autocast():
        if bench.data.source:
            use_statistics(network, states.get("source", {}))
            bench.measure(network, "source")
            validation, labels = view_validation(network, bench.data.source)
        use_statistics(network, states.get("target", {}))
        checkup = assess(validation, view_target(network, bench.data.target), labels)
    selector.offer(0, bench.hardware.agree(checkup), network.trainable_part())
    return [{"step": 0, **checkup.scores}]


def _fall_back(
    bench: Workbench, plan: Plan, baseline: Model | None, history: History, selector: Selector
) -> Fitted:
    collapse = f"{plan.recipe.method.name} collapsed: {selector.latest_collapse}."
    if baseline is None:
        raise TrainingError(
            f"{collapse} No checkup was sound and there is no baseline to return to. "
            "Lower train.learning_rate or method.weight."
        )
    cause = f"{collapse} No checkup was sound."
    return replace(_keep_baseline(bench, plan.recipe.method.name, baseline, cause), history=history)


def _keep_baseline(bench: Workbench, method: str, baseline: Model, cause: str) -> Fitted:
    note = f"{cause} This run's model is the unadapted baseline."
    log.warning(note)
    return Fitted(bench.copy_model(baseline), method, notes=[note])


def _selection_notes(plan: Plan, selector: Selector) -> list[str]:
    name, kept = plan.recipe.method.name, f"step {selector.step} of {plan.steps}"
    if selector.latest_collapse:
        note = f"{name} collapsed: {selector.latest_collapse}. The run returned to {kept}."
        log.warning(note)
        return [note]
    if selector.policy != "last" and issubclass(plan.strategy, Method):
        return [f"{name}: the {selector.policy} score chose {kept}."]
    return []
