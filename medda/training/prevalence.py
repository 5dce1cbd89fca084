"""Telling another prevalence from another scanner, and allowing for it, without target labels.

The source's images are not needed: the model holds the aggregates that stand for them.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch

from medda.drift.label_shift import class_means, reweight, share_explained_by_prevalence
from medda.drift.scores import information_maximisation
from medda.label_space import LabelSpace, Problem
from medda.models.encoder import Encoder
from medda.models.inference import batches, sample_logits, scoring
from medda.models.inputs import Inputs
from medda.models.model import Model
from medda.models.network import Network
from medda.models.statistics import (
    MOST_SAMPLES,
    Statistics,
    activations,
    batch_norms,
    channel_sample,
    measure_statistics,
    spread_sample,
)
from medda.runs.card import ModelCard
from medda.training.batches import over_classes
from medda.training.data import SourceData, TrainingData
from medda.training.hardware import Hardware
from medda.training.scanner_offset import scanner_offset

LEAST_CASES = 16
LEAST_AUC = 0.6
LABEL_SHIFT_SHARE = 1 / 4
CLEAR_LABEL_SHIFT_SHARE = 1 / 2
LEAST_GAIN = 1.02
CLEAR_GAIN = 1.25
RELIABLE_AUC = 0.95
MOST_DOUBT = 2.0
MOST_UNEXPLAINED_CHANGE = 0.15
LEAST_SEPARATION = 0.5  # On chest X-rays, a like prevalence gives 0.8 and a far lower one 0.35.
LEAST_REMIXED = 10
LEAST_EARLY_GAP = 0.2  # In deviations. On chest X-rays, prevalence gives 0.09 and scanners 0.28.
COMPARED_SAMPLES = 1024
PROFILED_SAMPLES = 512
MATCHING_ROUNDS = 2
MATCHING_GAP = 1  # A site's own statistics move its scores as a very unlike scanner would.
MATCHED_SAMPLES = MOST_SAMPLES // 2


class Evidence(NamedTuple):
    """Whether adapting to a site is safe, judged from the baseline before any adaptation."""

    explained_by_prevalence: float
    information_before: float
    """In the baseline's target predictions, with the source's statistics."""
    information_after: float
    """The same with the target's statistics; for a network that has none, at the source."""
    source_auc: float
    doubt: float = 1.0
    """How many times less sure the predictions are then than they were at the source."""
    cases: int = LEAST_CASES
    unexplained_change: float = 0.0
    """In the shares of the decisions, where nothing can show whether prevalence is its cause."""
    scanner_gap: float = 0.0
    """The mean squared distance between the sites' mean activations, in deviations, that no mix
    of classes explains. Zero without batch norm."""
    separation: float | None = None
    """For a model that knows nothing of its source: the share of the variance in the target's
    scores, under the target's statistics, that lies between the decisions. Zero without any."""
    finding: str | None = None
    """The one of several that this is about."""
    findings: tuple["Evidence", ...] = ()
    """Each one's, where this speaks for the weights that they share."""

    @property
    def by_problem(self) -> tuple["Evidence", ...]:
        return self.findings or (self,)

    def about(self, reason: str) -> str:
        return f"{reason} (judging by {self.finding})" if self.finding else reason

    @property
    def can_guide_training(self) -> bool:
        """The candidates learn from the baseline's predictions, and would learn its errors too."""
        return self.source_auc >= RELIABLE_AUC

    @property
    def _statistics_help(self) -> bool:
        gains = self.information_after > LEAST_GAIN * self.information_before
        return gains and self.can_guide_training and self.doubt <= MOST_DOUBT

    @property
    def change(self) -> str:
        return f"{self.information_before:.2f} to {self.information_after:.2f} nats"

    @property
    def futility(self) -> str | None:
        """Why there is nothing to adapt, or nothing to adapt to."""
        if self.cases < LEAST_CASES:
            return f"{self.cases} cases cannot stand for a site, which takes {LEAST_CASES} or more"
        if 0 < self.source_auc < LEAST_AUC:
            return (
                f"the model has nothing to transfer: its AUC at the source is {self.source_auc:.2f}"
            )
        return None

    @property
    def danger(self) -> str | None:
        """Why any method would take the target's mix of classes for a difference in scanners."""
        if self.cases < LEAST_CASES:
            return self.futility
        # A scanner that makes the healthy look ill passes, in part, for a higher prevalence.
        limit = CLEAR_LABEL_SHIFT_SHARE if self._statistics_help else LABEL_SHIFT_SHARE
        if (share := self.explained_by_prevalence) >= limit:
            return f"prevalence alone explains {share:.0%} of the difference between the sites"
        if (change := self.unexplained_change) > MOST_UNEXPLAINED_CHANGE:
            return (
                f"the predicted classes' shares are {100 * change:.0f} points from the source's, "
                "and a model without batch norm cannot tell whether prevalence is the cause"
            )
        # Statistics from another mix of classes put the commonest one astride the threshold.
        if self.separation is not None and self.separation < LEAST_SEPARATION:
            return (
                "prevalence may differ, and nothing rules that out for a model that was imported "
                "without --reference"
            )
        if self.doubt > MOST_DOUBT and self.information_after < self.information_before:
            return (
                f"the target's statistics leave the model {self.doubt:.1f} times as unsure as at "
                "the source, as they do where prevalence differs"
            )
        return None

    def objection(self, *, has_source: bool) -> str | None:
        """A danger, or else why adapting is unlikely to gain anything."""
        before, after = self.information_before, self.information_after
        if danger := self.futility or self.danger:
            return danger
        if after <= LEAST_GAIN * before:
            return f"the target's predictions have no information to regain ({self.change})"
        if after > CLEAR_GAIN * before:
            return None
        little = f"there is little information to regain ({self.change})"
        if not self.can_guide_training:
            unsure = f"the baseline is too unsure to guide it (source AUC {self.source_auc:.2f})"
            return f"{unsure}, and {little}"
        if self.doubt > MOST_DOUBT and not has_source:  # Training can mend what statistics cannot.
            return f"it would stay {self.doubt:.1f} times as unsure as at the source, and {little}"
        return None


def gather_evidence(
    baseline: Model,
    data: TrainingData,
    untrained: Encoder,
    hardware: Hardware,
    source_aucs: Sequence[float | None],
) -> Evidence:
    """`source_aucs` has each problem's, if it is known."""
    seen = _look(baseline, data, untrained, hardware)
    parts = zip(baseline.card.at_source_prevalence().parts, source_aucs, strict=True)
    each = [_evidence(seen, problem, card, data, auc) for (problem, card), auc in parts]
    if data.labels.exclusive:
        return hardware.broadcast(each[0])
    named = [
        one._replace(finding=name) for one, name in zip(each, data.labels.classes, strict=True)
    ]
    return hardware.broadcast(_for_shared_weights(named))


class _Seen(NamedTuple):
    """What the baseline shows of the sites, whichever problem is asked about."""

    layers: list[np.ndarray] | None
    """The target's `activations`, if the network has statistics for each site."""
    before: np.ndarray
    after: np.ndarray
    """The logits behind the information before and after."""
    untrained: "_Untrained | None" = None


class _Untrained(NamedTuple):
    """Features from before training, in deviations. Fine-tuned ones hold little but the classes,
    so every shift would look like theirs."""

    source: np.ndarray
    labels: np.ndarray
    target: np.ndarray

    @classmethod
    def of(cls, encoder: Encoder, source: SourceData, target: Inputs, samples: np.ndarray) -> Self:
        def features(inputs: Inputs, samples: np.ndarray) -> np.ndarray:
            with scoring():
                rows = [encoder(inputs.take(part)) for part in batches(inputs, samples)]
            return torch.cat(rows).float().cpu().numpy()

        own = spread_sample(source.own_samples, COMPARED_SAMPLES)
        ours, theirs = features(source.train.inputs, own), features(target, samples)
        spread = ours.std(axis=0)
        spread += 0.1 * spread.mean() + 1e-12  # A feature that never fires must not dominate.
        return cls(ours / spread, source.train.sample_labels[own], theirs / spread)

    def explained_by(self, problem: Problem) -> float:
        labels = problem.labels_of(self.labels)
        means = class_means(self.source[labels >= 0], labels[labels >= 0])
        ours, theirs = self.source.mean(axis=0), self.target.mean(axis=0)
        return share_explained_by_prevalence(means, ours, theirs)


def _look(baseline: Model, data: TrainingData, untrained: Encoder, hardware: Hardware) -> _Seen:
    """The target is scored in float32, so that the run's predictions need not score it again."""
    at_source, at_target = (baseline.at_site(site) for site in ("source", "target"))
    target, samples = data.target, spread_sample(len(data.target), COMPARED_SAMPLES)
    if baseline.has_site_statistics:
        layers, logits = activations(at_source.network, target, samples)
        at_source.remember(target, samples, before := logits.cpu().numpy())
        return _Seen(layers, before, at_target.sample_logits(target, samples))
    before = at_source.sample_logits(target, samples)
    if not data.source:
        return _Seen(None, before, before)
    validation = data.source.validation.inputs
    with hardware.autocast():
        after = sample_logits(at_source.network, validation, spread_sample(len(validation)))
        features = _Untrained.of(untrained, data.source, target, samples)
    return _Seen(None, before, after.cpu().numpy(), features)


def _evidence(
    seen: _Seen, problem: Problem, card: ModelCard, data: TrainingData, source_auc: float | None
) -> Evidence:
    def information(probabilities: np.ndarray) -> float:
        even = reweight(probabilities, 1 / np.array(card.source.prevalence))
        return information_maximisation(even)

    before, after = (
        card.probabilities(problem.logits_of(one)) for one in (seen.before, seen.after)
    )
    predicted, explained, change, gap = card.decide(before), 0.0, 0.0, 0.0
    if seen.layers:
        explained = _explained_at_batch_norms(card, seen.layers, predicted)
        gap = (1 - explained) * float(np.mean(channel_sample(seen.layers).mean(axis=0) ** 2))
    elif seen.untrained:
        explained = seen.untrained.explained_by(problem)
    elif card.source.is_known:
        change = _change_in_shares(card, predicted)
    separation = None
    if not (data.source or card.source.is_known):
        separation = _separation(after, card.decide(after)) if seen.layers else 0
    doubt, quantiles = 1 - after.max(axis=1).mean(), card.source.confidence_quantiles
    # A model that its user has in service is trusted, where nothing tells how good it is.
    unknown_auc = RELIABLE_AUC if card.imported else 0
    return Evidence(
        explained,
        information(before),
        information(after),
        source_auc or card.source.test_metrics.get("auc") or unknown_auc,
        doubt=float(doubt / max(1 - np.mean(quantiles), 1e-9)) if quantiles else 1.0,
        cases=len(set(data.target.pixels.keys)),
        unexplained_change=change,
        scanner_gap=gap,
        separation=separation,
    )


def _for_shared_weights(findings: Sequence[Evidence]) -> Evidence:
    """A danger to any finding that the model can tell speaks for all, and failing that a gain."""
    told = [one for one in findings if not one.futility] or findings
    least = min(one.source_auc for one in told)  # Every finding's predictions guide training.
    told = [one._replace(source_auc=least) for one in told]
    speaker = max(told, key=lambda one: (bool(one.danger), not one.objection(has_source=True)))
    return speaker._replace(findings=tuple(findings))


def class_activations(
    network: Network, source: SourceData, space: LabelSpace, hardware: Hardware
) -> list[list[list[float]]]:
    """What the card keeps of each problem's classes, for a network with the source's statistics."""
    if not batch_norms(network.trainable_part()):
        return [[] for _ in space.problems]
    labels = [
        one.labels_of(source.train.sample_labels)[: source.own_samples] for one in space.problems
    ]
    drawn = [
        known[np.unique(over_classes(own[known]).draw(PROFILED_SAMPLES, np.random.default_rng(0)))]
        for own in labels
        for known in [np.flatnonzero(own >= 0)]
    ]
    samples = np.unique(np.concatenate(drawn))
    with hardware.autocast():
        rows = channel_sample(activations(network, source.train.inputs, samples)[0])
    return [
        class_means(rows[np.isin(samples, some)], own[some]).astype(float).round(3).tolist()
        for own, some in zip(labels, drawn, strict=True)
    ]


def matched_statistics(
    network: Network, card: ModelCard, data: TrainingData, hardware: Hardware
) -> Statistics:
    """Give the network the statistics that the target would have with the source's mix of classes.

    Both mixes are of the model's decisions, so its errors count alike at both sites.
    """
    statistics = data.measure(network, "target", hardware)
    samples = spread_sample(len(data.target))
    count = min(MATCHED_SAMPLES, 2 * len(samples))
    at_source = np.sum(card.source.confusion, axis=0) + 1
    for _ in range(MATCHING_ROUNDS if statistics else 0):
        with hardware.autocast():
            decided = card.decide(_at_target(network, card, data, samples))
            remixed = over_classes(decided, at_source).draw(count, np.random.default_rng(0))
            statistics = measure_statistics(network, data.target, samples[remixed])
    return statistics


def pseudo_labels(baseline: Model, data: TrainingData, hardware: Hardware) -> np.ndarray:
    """The likeliest class of each target sample, were all classes equally common."""
    network, card = baseline.network.copy(), baseline.card
    matched_statistics(network, card, data, hardware)
    with hardware.autocast():
        probabilities = _at_target(network, card, data, np.arange(len(data.target)))
    return hardware.broadcast((probabilities / card.prevalence).argmax(axis=1))


def _at_target(
    network: Network, card: ModelCard, data: TrainingData, samples: np.ndarray
) -> np.ndarray:
    """Probabilities that allow for the target's prevalence, if it is stated."""
    logits = sample_logits(network, data.target, samples).cpu().numpy()
    if data.prevalence:
        offset = scanner_offset(card, logits, MATCHING_GAP, data.prevalence)
        logits = logits + card.calibration.temperature * offset
    return card.calibration.apply(logits)


def _explained_at_batch_norms(
    card: ModelCard, layers: list[np.ndarray], predicted: np.ndarray
) -> float:
    """Each batch norm holds the source's mean, which is therefore zero in `activations`."""
    rows = channel_sample(layers)
    theirs, ours = rows.mean(axis=0), np.zeros(rows.shape[1])
    if saved := card.source.class_activations:
        return share_explained_by_prevalence(np.array(saved), ours, theirs)
    # A model of format 1 does not know its classes' means, so remix the target's instead.
    # Where it sees hardly a second class, that says too little.
    others = len(predicted) - np.bincount(predicted).max()
    if others < max(LEAST_REMIXED, len(predicted) / 10) and not _shows_a_scanner(layers):
        return 1.0
    return share_explained_by_prevalence(class_means(rows, predicted), theirs, ours)


def _shows_a_scanner(layers: list[np.ndarray]) -> bool:
    """A scanner moves a network's first layers, which a finding hardly does."""
    early = [layer.mean(axis=0) for layer in layers[: len(layers) // 4]]
    return bool(early) and np.sqrt(np.mean(np.concatenate(early) ** 2)) >= LEAST_EARLY_GAP


def _separation(probabilities: np.ndarray, decided: np.ndarray) -> float:
    scores = np.log(probabilities.clip(1e-12))
    scores -= scores.mean(axis=1, keepdims=True)
    means = class_means(scores, decided)[np.unique(decided, return_inverse=True)[1]]
    return float(means.var(axis=0).sum() / max(scores.var(axis=0).sum(), 1e-12))


def _change_in_shares(card: ModelCard, predicted: np.ndarray) -> float:
    at_source = np.sum(card.source.confusion, axis=0) / np.sum(card.source.confusion)
    at_target = np.bincount(predicted, minlength=len(at_source)) / len(predicted)
    return float(np.abs(at_target - at_source).sum() / 2)
