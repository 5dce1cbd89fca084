"""`auto`: the safe way to adapt each kind of model, decided without the target's labels."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from medda.errors import TrainingError
from medda.methods import BASELINE, create_method
from medda.methods.base import Method, Needs
from medda.methods.restoration import Restoration, needed_restoration
from medda.methods.source_free import with_target_statistics
from medda.methods.translation import behind, translated
from medda.models.encoder import Encoder
from medda.models.model import Model
from medda.models.network import Network
from medda.models.statistics import batch_norms
from medda.recipe.schema import MethodSettings, Recipe, TrainSettings
from medda.runs.card import FROZEN, ModelCard
from medda.runs.record import Candidate, Choice
from medda.training.concentration import concentrate
from medda.training.data import TrainingData
from medda.training.trainer import CollapseError, Trainer
from medda.training.validation import Validation, collapse, validate

CONCENTRATED = (
    "Adapted, by teaching the classifier its own predictions on what varies among the target's "
    "images but not with their acquisition, and by allowing for the scanner's offset in the scores."
)
RESTORED = (
    "The target's volumes have more noise or shading than the source's. The model learnt to take "
    "that out, from the source's volumes under simulated scanners."
)
OFFSET = "Adapted, by allowing for the scanner's offset in each finding's scores."


class Auto(Method):
    """A linear head is adapted in closed form, with or without the source's images. For any other,
    it averages the sound candidates, of which without those images there is only AdaBN."""

    needs = Needs(source=False)
    serves_findings = True
    candidates = ("dsan", "consistency", "bnm")

    def fit(self, trainer: Trainer, data: TrainingData) -> Model:
        self.tried: list[Candidate] = []
        origin = trainer.require_baseline().model
        is_linear = origin.card.architecture.is_linear_on_frozen
        if origin.encoder.imported and not (data.source or batch_norms(origin.encoder)):
            is_linear = True  # Only its last layer can follow a site.
        if not is_linear:
            model, chosen, reason = self._choose(trainer, data)
        elif restoration := needed_restoration(trainer, data):
            model, chosen, reason = _restored(restoration, trainer, data)
        else:
            model, chosen, reason = _in_closed_form(trainer, data)
        trainer.log.choice = Choice(candidates=tuple(self.tried), chosen=chosen, reason=reason)
        trainer.log.notes.append(reason)
        return model

    def matches_by_default(self, settings: TrainSettings) -> bool:
        return settings.balance_classes

    def check_origin(self, card: ModelCard, recipe: Recipe, encoder: Encoder) -> None:
        if not encoder.imported:
            create_method(MethodSettings(name="adabn")).check_origin(card, recipe, encoder)

    def _choose(self, trainer: Trainer, data: TrainingData) -> tuple[Model, str, str]:
        """The model, the candidate that it is, and why."""
        baseline, hardware = trainer.require_baseline(), trainer.hardware
        origin, evidence, matched = baseline.model, baseline.evidence, trainer.matches_classes(data)

        def is_sound(name: str, validation: Validation) -> bool:
            cause = collapse(validation.diagnostics, [], baseline.diagnostics)
            self.tried.append(Candidate(name=name, scores=validation.scores, dropped=cause))
            return cause is None

        scores = {}
        if data.source:
            scores = validate(origin.network.copy(), data, hardware, adapted=False).scores
        self.tried.append(Candidate(name=BASELINE, scores=scores))
        adabn_is_sound = is_sound("adabn", baseline.with_target_statistics)
        if objection := evidence.objection(has_source=data.source is not None):
            return origin, BASELINE, f"Not adapted, because {evidence.about(objection)}."
        if data.source and evidence.can_guide_training and (trained := self._train(trainer, data)):
            average = _average(list(trained.values()), into=origin.network.copy())
            if is_sound("average", validate(average.copy(), data, hardware, adapted=True)):
                reason = f"Adapted, by averaging the weights of {', '.join(trained)}."
                return trainer.finish(average, data, matched=matched), "average", reason
        if not (adabn_is_sound and origin.has_site_statistics):
            return origin, BASELINE, "Not adapted, because no candidate was sound."
        if not data.source:
            gain = f"raise the information in its predictions from {evidence.change}"
            reason = f"Adapted with the target's statistics, which {gain}."
            return with_target_statistics(origin, "adabn"), "adabn", reason
        why = "no trained candidate could be used"
        if not evidence.can_guide_training:
            why = f"the baseline is too unsure to guide more (source AUC {evidence.source_auc:.2f})"
        reason = f"Adapted with the target's statistics alone, because {why}."
        return trainer.finish(origin.network.copy(), data, matched=matched), "adabn", reason

    def _train(self, trainer: Trainer, data: TrainingData) -> dict[str, Network]:
        """The candidates that stay sound."""
        data = trainer.with_pseudo_labels(data)
        trained = {name: self._train_one(name, trainer, data) for name in self.candidates}
        return {name: network for name, network in trained.items() if network}

    def _train_one(self, name: str, trainer: Trainer, data: TrainingData) -> Network | None:
        own = replace(trainer, recipe=_candidate_recipe(name, trainer.recipe), observer=None)
        network, result = trainer.require_baseline().model.network.copy(), None
        try:
            with own.hardware.own_randomness(own.recipe.seed):
                scores = own.train(create_method(own.recipe.method), network, data)
            result, candidate = network, Candidate(name=name, scores=scores)
        except CollapseError as error:
            candidate = Candidate(name=name, dropped=error.cause)
        except TrainingError:
            candidate = Candidate(name=name, dropped="it diverged")
        self.tried.append(candidate)
        history = trainer.log.history
        done = history[-1]["step"] if history else 0
        history += [row | {"step": done + row["step"]} for row in own.log.history]
        return result


def _restored(
    restoration: Restoration, trainer: Trainer, data: TrainingData
) -> tuple[Model, str, str]:
    """It is for the target alone, since its backbone is no longer the source's."""
    baseline, (restorer, network) = trainer.require_baseline(), restoration
    start = Model.of(baseline.model.card, network, baseline.model.statistics)
    seen = replace(data, target=translated(data.target, restorer, start.encoder))
    own = replace(trainer, baseline=replace(baseline, model=start, data=seen))
    model, chosen, reason = _in_closed_form(own, seen)
    if chosen == BASELINE:
        return baseline.model, chosen, reason
    restoring = behind(restorer, "restorer", model.adapted("auto", {"target": model.network}))
    cases = np.arange(len(data.target))
    restoring.remember(data.target, cases, model.sample_logits(seen.target, cases))
    return restoring, "restored", f"{RESTORED} {reason}"


def _in_closed_form(trainer: Trainer, data: TrainingData) -> tuple[Model, str, str]:
    return (_concentrated if data.labels.exclusive else _offset_by_finding)(trainer, data)


def _concentrated(trainer: Trainer, data: TrainingData) -> tuple[Model, str, str]:
    baseline = trainer.require_baseline()
    origin, evidence = baseline.model, baseline.evidence
    if evidence.futility:
        return origin, BASELINE, f"Not adapted, because {evidence.futility}."
    changes = trainer.acquisition_changes(origin, data)
    network = concentrate(origin, data.target, changes, evidence.scanner_gap, data.prevalence)
    model = origin.with_last_layer_of(network, "auto")
    if data.prevalence is None:  # Otherwise the trainer does it, as for every method.
        model = trainer.without_scanner_offset(model, data, [0])
    return model, "concentrated", CONCENTRATED


def _offset_by_finding(trainer: Trainer, data: TrainingData) -> tuple[Model, str, str]:
    """Their classifiers are fitted so tightly that concentrating them only loses.

    Findings go together, so sicker patients would pass for a scanner in the scores of every one.
    """
    baseline = trainer.require_baseline()
    origin, evidence = baseline.model, baseline.evidence
    if objection := evidence.futility or evidence.danger:
        return origin, BASELINE, f"Not adapted, because {evidence.about(objection)}."
    moved = [
        place
        for place, problem in enumerate(data.labels.problems)
        if not (evidence.findings[place].futility or problem.shares_of(data.prevalence))
    ]
    kept = (
        f" {one.finding} was not, because {one.futility}."
        for one in evidence.findings
        if one.futility
    )
    return trainer.without_scanner_offset(origin, data, moved), "offset", OFFSET + "".join(kept)


def _candidate_recipe(name: str, recipe: Recipe) -> Recipe:
    """It goes on from the baseline, with batches of its own."""
    own = recipe.model_copy(update={"method": MethodSettings(name=name), "seed": recipe.seed + 1})
    if recipe.model.freeze in FROZEN:  # Steps cost next to nothing.
        return own
    return own.changed("train", steps=math.ceil((recipe.train.steps or 0) / 2))


@torch.no_grad()
def _average(networks: Sequence[Network], into: Network) -> Network:
    """They all began as one network, so the mean of their weights is a network too."""
    for name, weight in into.named_parameters():
        if weight.requires_grad:
            weight.copy_(torch.stack([one.get_parameter(name) for one in networks]).mean(dim=0))
    return into
