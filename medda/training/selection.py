"""Which of a run's checkups becomes the model."""

import math
from typing import Any

from torch import Tensor, nn

from medda.recipe.schema import TrainSettings
from medda.training.checkup import Checkup
from medda.training.guard import Vitals, collapse


class Selector:
    """Keeps the weights of the best sound checkup so far, by the recipe's policy."""

    def __init__(self, settings: TrainSettings, unadapted: Vitals | None) -> None:
        self.policy, self.guarded, self.unadapted = settings.selection, settings.guard, unadapted
        self.sound: list[Vitals] = []
        self.latest_collapse: str | None = None
        self.weights: dict[str, Tensor] | None = None
        self.step = 0
        self.score = -math.inf
        self.scores: dict[str, float] = {}

    def offer(self, step: int, checkup: Checkup, network: nn.Module) -> None:
        if self.guarded:
            self.latest_collapse = collapse(checkup.vitals, self.sound, self.unadapted)
            if self.latest_collapse:
                return
        self.sound.append(checkup.vitals)
        score = step if self.policy == "last" else checkup.scores[self.policy]
        if score >= self.score:
            self.step, self.score, self.scores = step, score, checkup.scores
            self.weights = {name: value.clone() for name, value in network.state_dict().items()}

    def state_dict(self) -> dict[str, Any]:
        names = ("latest_collapse", "weights", "step", "score", "scores")
        kept = {name: getattr(self, name) for name in names}
        return {**kept, "sound": [tuple(vitals) for vitals in self.sound]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state, sound=[Vitals(*vitals) for vitals in state["sound"]])
