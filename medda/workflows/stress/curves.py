"""Scoring models on corrupted images: each metric against the severity of each generator."""

import logging
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from medda.data.cases import Cases
from medda.data.pixels import stream_pixels
from medda.metrics.estimate import Estimate
from medda.metrics.summary import summarise
from medda.progress import track
from medda.scanner.virtual import VirtualScanner
from medda.workflows.scoring import SavedModel

log = logging.getLogger(__name__)

METRICS = ("auc", "sensitivity", "specificity")
CLEAN = 0
"""The severity of the images as they are."""

Metrics = dict[str, Estimate]


@dataclass(frozen=True)
class Curves:
    """One model's metrics against severity."""

    name: str
    """Its part in the command: `model` or `against`."""
    method: str
    site: str
    """Whose normalisation statistics it used."""
    clean: Metrics
    corrupted: dict[str, dict[int, Metrics]]
    """By generator, then by rising severity."""

    def curve(self, corruption: str, metric: str) -> dict[int, Estimate]:
        points = {CLEAN: self.clean, **self.corrupted[corruption]}
        return {severity: metrics[metric] for severity, metrics in points.items()}

    def first_below(self, corruption: str, metric: str, floor: float) -> int | None:
        """The lowest severity tested at which the estimate is under the floor."""
        for severity, estimate in self.curve(corruption, metric).items():
            if estimate.value is not None and estimate.value < floor:
                return severity
        return None


def measure_curves(
    models: list[SavedModel],
    cases: Cases,
    clean: list[np.ndarray],
    severities: dict[str, list[int]],
    seed: int,
) -> list[Curves]:
    """`clean` holds each model's probabilities for the images as they are."""
    curves = [
        Curves(
            name,
            one.card.method,
            one.site,
            _metrics(one, cases, scores, seed),
            {name: {} for name in severities},
        )
        for name, one, scores in zip(("model", "against"), models, clean, strict=False)
    ]
    conditions = [(name, severity) for name in severities for severity in severities[name]]
    log.info("Scoring %s cases in %d ways.", len(cases), len(conditions))
    for name, severity in track(conditions, "Stress test", total=len(conditions)):
        scanner = VirtualScanner(f"{name}:{severity}", seed)
        for one, metrics in zip(curves, _score(models, cases, scanner, seed), strict=True):
            one.corrupted[name][severity] = metrics
    return curves


def _score(
    models: list[SavedModel], cases: Cases, scanner: VirtualScanner, seed: int
) -> list[Metrics]:
    """Each model's metrics. Models that prepare images alike share the work."""
    chunks = defaultdict(list)
    for preprocessing in {model.card.preprocessing for model in models}:
        # Past the cache, which dozens of corrupted copies would fill.
        for pixels in stream_pixels(cases.refs, preprocessing, scanner):
            for place, model in enumerate(models):
                if model.card.preprocessing == preprocessing:
                    chunks[place].append(model.probabilities(pixels))
    return [
        _metrics(model, cases, np.concatenate(chunks[place]), seed)
        for place, model in enumerate(models)
    ]


def _metrics(model: SavedModel, cases: Cases, probabilities: np.ndarray, seed: int) -> Metrics:
    labels = model.card.labels
    return summarise(
        labels.encode(cases.table["label"]),
        probabilities,
        model.card.decide(probabilities),
        cases.table["patient"].to_numpy(),
        labels.positive,
        seed=seed,
    )
