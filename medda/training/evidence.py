"""Whether adapting to a site is safe, judged before any adaptation and without its labels."""

from typing import NamedTuple

import numpy as np
import torch

from medda.drift.explained import share_explained_by_prevalence
from medda.drift.label_shift import reweight
from medda.drift.scores import information_maximisation
from medda.models.inference import batches, sample_logits, scoring
from medda.models.inputs import EncodedInputs, Inputs
from medda.models.model import Model
from medda.models.statistics import spread_sample
from medda.runs.card import Site
from medda.training.workbench import Workbench

LABEL_SHIFT_SHARE = 1 / 3
LEAST_GAIN = 1.02
CLEAR_GAIN = 1.25
RELIABLE_AUC = 0.95
COMPARED_SAMPLES = 1024


class Evidence(NamedTuple):
    explained_by_prevalence: float
    information_before: float
    """In the baseline's target predictions, with the source's statistics."""
    information_after: float
    """The same with the target's statistics; for a network that has none, at the source."""
    source_auc: float

    @property
    def is_label_shift(self) -> bool:
        """Alignment would take this difference in prevalence for one in scanners."""
        return self.explained_by_prevalence >= LABEL_SHIFT_SHARE

    @property
    def can_guide_training(self) -> bool:
        """The candidates learn from the baseline's guesses, and would learn its errors too."""
        return self.source_auc >= RELIABLE_AUC

    def objection(self) -> str | None:
        before, after = self.information_before, self.information_after
        change = f"{before:.2f} to {after:.2f} nats"
        if self.is_label_shift:
            share = self.explained_by_prevalence
            return f"prevalence alone explains {share:.0%} of the difference between the sites"
        if after <= LEAST_GAIN * before:
            return f"the target's predictions have no information to regain ({change})"
        if not self.can_guide_training and after <= CLEAR_GAIN * before:
            return (
                f"the baseline is too unsure to guide it (source AUC {self.source_auc:.2f}), and "
                f"there is little information to regain ({change})"
            )
        return None


def gather_evidence(bench: Workbench, baseline: Model, source_auc: float) -> Evidence:
    source, target = bench.data.require_source(), bench.data.target
    own = spread_sample(source.own_samples, COMPARED_SAMPLES)
    theirs = spread_sample(len(target), COMPARED_SAMPLES)

    def information(site: Site, inputs: Inputs, samples: np.ndarray) -> float:
        with baseline.at_site(site):
            logits = sample_logits(baseline.network, inputs, samples).cpu().numpy()
        card = baseline.card
        even = reweight(card.calibration.apply(logits), 1 / np.array(card.prevalence))
        return information_maximisation(even)

    with bench.hardware.autocast():
        explained = share_explained_by_prevalence(
            _untrained_features(bench, source.train.inputs, own),
            source.train.sample_labels[own],
            _untrained_features(bench, target, theirs),
        )
        before = information("source", target, theirs)
        if baseline.statistics["target"]:
            after = information("target", target, theirs)
        else:
            validation = source.validation.inputs
            after = information("source", validation, spread_sample(len(validation)))
    return bench.hardware.agree(Evidence(explained, before, after, source_auc))


def _untrained_features(bench: Workbench, inputs: Inputs, samples: np.ndarray) -> np.ndarray:
    """A fine-tuned backbone sees little but the classes, so every shift would look like theirs."""
    if isinstance(inputs, EncodedInputs):
        return inputs.features[samples]
    with scoring():
        rows = [bench.encoder(inputs.take(part)) for part in batches(inputs, samples)]
    return torch.cat(rows).float().cpu().numpy()
