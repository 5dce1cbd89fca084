"""Scoring in bf16, and again in float32 wherever that could change a decision."""

import logging
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from medda.data.pixels import Pixels
from medda.runs.card import ModelCard

FIRST_CHECKED = 32
"""Cases that are scored in both, to learn how far this model's two precisions lie apart."""
SAFETY = 3
"""A case is scored again if so many times the largest difference yet seen could change its fate."""
MOST_DIFFERENCE = 0.05
"""In a probability. Beyond it, the rest of the job is scored in float32."""
MOST_RESCORED = 1 / 3
"""Beyond this share, float32 alone is quicker."""

log = logging.getLogger(__name__)


class Scores(NamedTuple):
    logits: np.ndarray
    """Cases × classes."""
    margins: np.ndarray
    """Below zero, a case is not for the model. A volume has the mean of its slices'."""


Pending = Callable[[], Scores]
"""Waits for the scores."""
Score = Callable[[Pixels], Pending]


class Rescoring:
    def __init__(self, card: ModelCard, rough: Score, exact: Score) -> None:
        self.card, self.rough, self.exact = card, rough, exact
        self.scored = self.rescored = 0
        self.logit_errors = np.zeros(len(card.parts))
        """For each problem, the largest yet in the difference of two logits."""
        self.margin_error = self.probability_error = 0.0
        log.info("Scoring in bf16, and in float32 near a threshold. --precision float32 is slower.")

    def __call__(self, pixels: Pixels) -> Pending:
        if self._has_failed:
            return self.exact(pixels)
        return partial(self._settled, pixels, self.rough(pixels))

    def _settled(self, pixels: Pixels, rough: Pending) -> Scores:
        if self._has_failed:  # On the chunk before this one.
            return self.exact(pixels)()
        scores, is_exact = rough(), np.zeros(pixels.case_count, bool)
        wanted = self.scored + np.arange(pixels.case_count) < FIRST_CHECKED
        self.scored += pixels.case_count
        while (wanted := (wanted | self._are_in_doubt(scores)) & ~is_exact).any():
            exact = self.exact(pixels.select(wanted))()
            self._compare(Scores(scores.logits[wanted], scores.margins[wanted]), exact)
            scores.logits[wanted], scores.margins[wanted] = exact
            is_exact |= wanted
        self.rescored += int(is_exact.sum())
        if self._has_failed:
            log.info("bf16 does not suit this model, so the other cases are scored in float32.")
        return scores

    @property
    def _is_too_rough(self) -> bool:
        return not self.probability_error <= MOST_DIFFERENCE

    @property
    def _has_failed(self) -> bool:
        return self._is_too_rough or self.rescored > 2 * FIRST_CHECKED + MOST_RESCORED * self.scored

    def _compare(self, rough: Scores, exact: Scores) -> None:
        errors = rough.logits - exact.logits
        gaps = [np.ptp(problem.logits_of(errors), axis=1).max() for problem, _ in self.card.parts]
        self.logit_errors = np.maximum(self.logit_errors, gaps)
        self.margin_error = abs(rough.margins - exact.margins).max(initial=self.margin_error)
        differences = self.card.probabilities(rough.logits) - self.card.probabilities(exact.logits)
        self.probability_error = abs(differences).max(initial=self.probability_error)

    def _are_in_doubt(self, scores: Scores) -> np.ndarray:
        in_doubt = abs(scores.margins) < SAFETY * self.margin_error
        in_doubt |= self._is_too_rough | ~np.isfinite(scores.logits).all(axis=1)
        for (problem, card), error in zip(self.card.parts, self.logit_errors, strict=True):
            logits = problem.logits_of(scores.logits)
            lifts = SAFETY * error * np.eye(logits.shape[1])
            decided = [card.decide(card.probabilities(logits + lift)) for lift in lifts]
            in_doubt |= np.ptp(decided, axis=0) > 0
        return in_doubt
