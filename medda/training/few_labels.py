"""Spending a few labels of the target: the last layer is refitted, close to what it was."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from medda.models.inference import sample_outputs
from medda.models.inputs import Inputs
from medda.models.model import Model
from medda.models.network import Network
from medda.models.statistics import read_statistics, spread_sample
from medda.runs.card import ModelCard
from medda.training.data import FewLabels

# How far each part is expected to change: the deviation of its prior, in calibrated logits.
CANDIDATES = (0.5, 1.4, 4.0)
"""For the weights. Cross-validation weighs them."""
BIAS_CHANGE = 0.5
SCALE_CHANGE = 0.3
STEADY_VARIANCE = 1e-3
"""A share of the features' total. Weights are the harder to change in a direction, the more than
this an image's acquisition moves them there."""

FOLDS = 5


class Change(NamedTuple):
    """What is added to calibrated logits, as a linear map of centred features."""

    weights: np.ndarray
    bias: np.ndarray

    def of(self, features: np.ndarray) -> np.ndarray:
        return features @ self.weights + self.bias


class Prior(NamedTuple):
    old: np.ndarray
    """The weights, which may be scaled."""
    spread: Callable[[np.ndarray], np.ndarray]
    """Multiplies rows by the root of the covariance of the weights' change."""


class Rows(NamedTuple):
    """Labelled cases."""

    features: np.ndarray
    spread: np.ndarray
    """The features under the prior's `spread`."""
    logits: np.ndarray
    labels: np.ndarray

    def where(self, mask: np.ndarray) -> "Rows":
        return Rows._make(one[mask] for one in self)


def refit(
    model: Model, given: FewLabels, target: Inputs, changes: np.ndarray, method: str
) -> Model:
    """A model for the target alone, with a threshold that is set on out-of-fold scores.

    `changes` are the model's `acquisition_changes`.
    """
    network, space = model.network.copy(), model.card.labels
    last = network.head.last_layer
    at_large = _last_inputs(network, target, spread_sample(len(target))).cpu().double().numpy()
    centre, spread = at_large.mean(axis=0), _spread(at_large, changes)
    features = given.inputs.pool(_last_inputs(network, given.inputs, np.arange(len(given.inputs))))
    old, bias = (one.detach().cpu().double().numpy().T for one in (last.weight, last.bias))

    centred, cards, steps = features - centre, [], []
    under_prior = spread(centred)
    for problem, card in model.card.parts:
        labels, temperature = problem.labels_of(given.labels), card.calibration.temperature
        known, own = labels >= 0, problem.logits_of(old)
        change = Change(0 * own, 0 * own[0])
        if len(set(labels[known])) > 1:  # Otherwise the finding stays as it is.
            probabilities = card.probabilities(problem.logits_of(features @ old + bias))
            logits = np.log(probabilities.clip(1e-300) / card.prevalence)  # As if equally common.
            prior, patients = Prior(own / temperature, spread), given.patients[known]
            rows = Rows(centred, under_prior, logits, labels)
            change, out_of_fold = _cross_validated(rows.where(known), patients, prior)
            card = _with_threshold(card, out_of_fold, labels[known])
        cards.append(card.model_copy(update={"method": method}))
        steps.append((temperature * change.weights, temperature * change.bias))

    weights, shift = map(space.joined_logits, zip(*steps, strict=True))
    with torch.no_grad():
        last.weight.add_(torch.from_numpy(weights.T).to(last.weight))
        last.bias.add_(torch.from_numpy(shift - centre @ weights).to(last.bias))
    return Model.of(model.card.with_parts(cards), network, {"target": read_statistics(network)})


def _with_threshold(card: ModelCard, out_of_fold: np.ndarray, labels: np.ndarray) -> ModelCard:
    probabilities = softmax(out_of_fold + np.log(card.prevalence), axis=1)
    rule, wanted = card.decision.rule, card.decision.wanted
    decision = card.decision
    if rule == "given":
        rule, decision = "youden", decision.model_copy(update={"rule": "balanced_argmax"})
    if rule != "balanced_argmax":
        decision = card.labels.fit_decision(probabilities, labels, rule, wanted)
        decision = card.labels.steady_decision(decision, np.array(card.prevalence))
    origin = (
        f"It was set with {len(labels):,} labelled cases of this site, which were not "
        "scored. They were too few, or too chosen, to guarantee a sensitivity or specificity."
    )
    return card.model_copy(update={"decision": decision.model_copy(update={"origin": origin})})


def _spread(at_large: np.ndarray, changes: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Scaled so that a change of usual size moves the site's logits by one."""
    _, sizes, directions = np.linalg.svd(changes / len(changes) ** 0.5, full_matrices=False)
    steady = max(STEADY_VARIANCE * at_large.var(axis=0).sum(), 1e-24)
    discounts = 1 - (1 + sizes**2 / steady) ** -0.5

    def discounted(rows: np.ndarray) -> np.ndarray:
        return rows - rows @ directions.T * discounts @ directions

    size = max(np.sqrt(discounted(at_large).var(axis=0).sum()), 1e-12)
    return lambda rows: discounted(rows) / size


def _cross_validated(rows: Rows, patients: np.ndarray, prior: Prior) -> tuple[Change, np.ndarray]:
    """The candidates' mean, each weighed by how well it foretells labels that it has not seen.
    With it come each case's logits from the fits that left its patient out."""
    (features, _, logits, labels), folds = rows, patients % FOLDS
    held_out = np.tile(logits, (len(CANDIDATES), 1, 1))
    for fold in np.unique(folds):
        if (is_seen := folds != fold).any():
            for place, freedom in enumerate(CANDIDATES):
                change = _fit(rows.where(is_seen), prior, freedom)
                held_out[place, ~is_seen] += change.of(features[~is_seen])
    log_likelihoods = log_softmax(held_out + _log_counts(labels, logits), axis=2)
    shares = softmax(log_likelihoods[:, np.arange(len(labels)), labels].sum(axis=1))
    fits = [_fit(rows, prior, freedom) for freedom in CANDIDATES]
    mean = Change(*(np.tensordot(shares, parts, 1) for parts in zip(*fits, strict=True)))
    return mean, np.tensordot(shares, held_out, 1)


def _fit(rows: Rows, prior: Prior, freedom: float) -> Change:
    """The likeliest change, under a normal prior on the weights, the biases and the old scale."""
    features, spread, logits, labels = rows
    design = np.column_stack([freedom * spread, np.full(len(labels), BIAS_CHANGE)])
    along_old = SCALE_CHANGE * features @ prior.old
    start, truth = logits + _log_counts(labels, logits), np.eye(logits.shape[1])[labels]

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        moved = start + values[0] * along_old + design @ values[1:].reshape(design.shape[1], -1)
        surprise = -log_softmax(moved, axis=1)
        errors = np.exp(-surprise) - truth
        gradient = np.append((errors * along_old).sum(), design.T @ errors)
        return (truth * surprise).sum() + values @ values / 2, gradient + values

    count = 1 + design.shape[1] * truth.shape[1]
    scale, *rest = minimize(loss_and_gradient, np.zeros(count), jac=True, method="L-BFGS-B").x
    values = np.reshape(rest, (design.shape[1], -1))
    weights = SCALE_CHANGE * scale * prior.old + freedom * prior.spread(values[:-1].T).T
    return Change(weights, BIAS_CHANGE * values[-1])


def _log_counts(labels: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """Added to even logits, so that a class gains nothing from being common among the labels."""
    return np.log(np.bincount(labels, minlength=logits.shape[1]) + 0.5)


def _last_inputs(network: Network, inputs: Inputs, samples: np.ndarray) -> torch.Tensor:
    return network.head.last_inputs(sample_outputs(network, inputs, samples).features)
