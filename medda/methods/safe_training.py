"""SSRT's safe training: notice a collapse onto fewer classes, and start gently again.

Sun et al., "Safe Self-Refinement for Transformer-based Domain Adaptation".
"""

import math
from itertools import pairwise
from typing import Any

import numpy as np


class SafeTraining:
    """The strength r of self-refinement, and the detector that resets it. It holds no weights.

    Each `interval` of steps is cut into 1, 2, 4 … 2^`depth` pieces. Training has collapsed if r is
    above `minimum_r` and some piece's mean diversity is more than `drop` below the one before.
    """

    def __init__(
        self, interval: int = 1000, depth: int = 4, drop: float = 1.0, minimum_r: float = 0.1
    ) -> None:
        self.interval = interval
        self.drop = drop
        self.minimum_r = minimum_r
        self._piece_counts = [2**level for level in range(depth + 1) if 2**level <= interval]
        self._period = interval
        self._ramp_start = 0
        self._restored_at = 0
        self._diversities: list[float] = []
        self._healthy_means: list[float] = []

    def strength(self, step: int) -> float:
        """r: a quarter of a sine wave from 0 to 1, begun again at each collapse."""
        return math.sin(math.pi / 2 * min((step - self._ramp_start) / self._period, 1))

    def record(self, step: int, diversity: float) -> bool:
        """Note how many classes the step's target batch predicted. Call it once for every step.

        True means collapse: restore the weights from this interval's start before the next step.
        """
        self._diversities.append(float(diversity))
        if (step + 1) % self.interval:
            return False
        levels = [
            [float(piece.mean()) for piece in np.array_split(self._diversities, count)]
            for count in self._piece_counts
        ]
        self._diversities = []
        if self.strength(step) > self.minimum_r and self._fell(levels):
            if step - self._restored_at <= self._period:
                self._period *= 2
            self._ramp_start, self._restored_at = step, step + 1
            return True
        self._healthy_means = [means[-1] for means in levels]
        return False

    def _fell(self, levels: list[list[float]]) -> bool:
        """Each level's means continue from the last interval that did not collapse, if any."""
        return any(
            before - after > self.drop
            for level, means in enumerate(levels)
            for before, after in pairwise(self._healthy_means[level : level + 1] + means)
        )

    def state_dict(self) -> dict[str, Any]:
        return {
            "period": self._period,
            "ramp_start": self._ramp_start,
            "restored_at": self._restored_at,
            "diversities": list(self._diversities),
            "healthy_means": list(self._healthy_means),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._period = state["period"]
        self._ramp_start = state["ramp_start"]
        self._restored_at = state["restored_at"]
        self._diversities = list(state["diversities"])
        self._healthy_means = list(state["healthy_means"])
