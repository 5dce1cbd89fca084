"""`method: auto`: decide whether to adapt, train the candidates, and average the sound ones."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch

from medda.errors import TrainingError
from medda.methods import BASELINE
from medda.methods.auto import Auto
from medda.models.model import Model
from medda.models.network import Network
from medda.runs.record import Candidate, Choice
from medda.training.checkup import Checkup, examine
from medda.training.evidence import gather_evidence
from medda.training.finishing import finish, inherit
from medda.training.fitting import Fitted, train, with_guesses
from medda.training.guard import collapse
from medda.training.loop import History
from medda.training.plan import Plan
from medda.training.selection import Selector
from medda.training.workbench import Workbench


@dataclass
class Search:
    bench: Workbench
    plan: Plan
    baseline: Model
    checkpoints: Path
    candidates: list[Candidate] = field(default_factory=list)
    history: History = field(default_factory=list)

    def run(self) -> Fitted:
        self.unadapted, adabn = self.bench.reference(self.baseline)
        self._note(BASELINE, self._examine(self.baseline.network, adapted=False))
        adabn_is_sound = self._is_sound("adabn", adabn)
        evidence = gather_evidence(self.bench, self.baseline)
        has_source = self.bench.data.source is not None
        if objection := evidence.objection(has_source=has_source):
            return self._decline(objection)
        if has_source and evidence.can_guide_training and (trained := self._train_candidates()):
            average = _average(list(trained.values()), into=self.bench.copy(self.baseline.network))
            if self._is_sound("average", self._examine(average, adapted=True)):
                reason = f"Adapted, by averaging the weights of {', '.join(trained)}."
                return self._conclude("average", finish(self.bench, self.plan, average, {}), reason)
        if not (adabn_is_sound and self.baseline.statistics["target"]):
            return self._decline("no candidate was sound")
        network = self.bench.copy(self.baseline.network)
        if not has_source:
            model = inherit(self.bench, self.plan.candidate("adabn"), network, self.baseline)
            gain = f"raise the information in its predictions from {evidence.change}"
            reason = f"Adapted with the target's statistics, which {gain}."
            return self._conclude("adabn", model, reason)
        model = finish(self.bench, self.plan, network, {})
        why = "no trained candidate could be used"
        if not evidence.can_guide_training:
            why = f"the baseline is too unsure to guide more (source AUC {evidence.source_auc:.2f})"
        reason = f"Adapted with the target's statistics alone, because {why}."
        return self._conclude("adabn", model, reason)

    def _train_candidates(self) -> dict[str, Network]:
        bench, sound = self.bench, {}
        if self.plan.matches_classes:
            bench = with_guesses(bench, self.baseline)
        deadline, longest = time.monotonic() + 60 * (self.plan.recipe.method.minutes or 0), 0.0
        for name in Auto.candidates:
            started, checkpoint = time.monotonic(), self.checkpoints / f"{name}.pt"
            if not bench.hardware.agree(checkpoint.exists() or started + longest < deadline):
                self.candidates.append(Candidate(name=name, dropped="the time budget was spent"))
            elif network := self._train(bench, name, checkpoint):
                sound[name] = network
            longest = max(longest, time.monotonic() - started)
        return sound

    def _train(self, bench: Workbench, name: str, checkpoint: Path) -> Network | None:
        plan, network = self.plan.candidate(name), bench.copy(self.baseline.network)
        selector = Selector(plan.recipe.train, self.unadapted)
        try:
            with bench.hardware.own_randomness(plan.recipe.seed):
                history = train(bench, plan, network, selector, checkpoint)
        except TrainingError:
            self.candidates.append(Candidate(name=name, dropped="it diverged"))
            return None
        done = self.history[-1]["step"] if self.history else 0
        self.history += [row | {"step": done + row["step"]} for row in history]
        if selector.weights is None:
            self.candidates.append(Candidate(name=name, dropped=selector.latest_collapse))
            return None
        network.trainable_part().load_state_dict(selector.weights)
        self.candidates.append(Candidate(name=name, scores=selector.scores))
        return network

    def _examine(self, network: Network, *, adapted: bool) -> Checkup:
        with self.bench.hardware.autocast():
            checkup = examine(self.bench.copy(network), self.bench.data, adapted=adapted)
        return self.bench.hardware.agree(checkup)

    def _is_sound(self, name: str, checkup: Checkup) -> bool:
        cause = collapse(checkup.vitals, [], self.unadapted)
        self._note(name, checkup, cause)
        return cause is None

    def _note(self, name: str, checkup: Checkup, dropped: str | None = None) -> None:
        self.candidates.append(Candidate(name=name, scores=checkup.scores, dropped=dropped))

    def _decline(self, objection: str) -> Fitted:
        model = self.bench.copy_model(self.baseline)
        return self._conclude(BASELINE, model, f"Not adapted, because {objection}.")

    def _conclude(self, chosen: str, model: Model, reason: str) -> Fitted:
        choice = Choice(candidates=tuple(self.candidates), chosen=chosen, reason=reason)
        return Fitted(model, self.plan.recipe.method.name, self.history, [reason], choice)


@torch.no_grad()
def _average(networks: Sequence[Network], into: Network) -> Network:
    """They all began as one network, so the mean of their weights is a network too."""
    for name, weight in into.named_parameters():
        if weight.requires_grad:
            weight.copy_(torch.stack([one.get_parameter(name) for one in networks]).mean(dim=0))
    return into
