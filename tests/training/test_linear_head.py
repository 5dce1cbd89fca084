"""The closed-form steps on cached features: fitting, concentrating, the offset and a few labels."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.utils.class_weight import compute_sample_weight

from medda.models.inference import case_logits
from medda.training.data import FewLabels
from medda.training.few_labels import refit
from medda.training.linear_head import RIDGE, concentrate
from medda.training.scanner_offset import STATED_PULL, scanner_offset
from tests.training.arrays import feature_task, fit, frozen_encoder, tiny_recipe


def site(count, seed, prevalence=0.3, finding=slice(0, 16)):
    rng, labels = np.random.default_rng(seed), (np.arange(count) < prevalence * count).astype(int)
    features = rng.normal(size=(count, frozen_encoder().width))
    features[:, finding] += labels[:, None]
    return features, labels


def fitted(folder, target, train=None, **overrides):
    recipe = tiny_recipe("source_only", model__freeze="all", model__head="linear", **overrides)
    task = feature_task(recipe, train or site(300, 1), site(200, 2), target)
    return fit(task, recipe, folder).model, task.data.target


def test_the_head_is_scikit_learns_balanced_ridge(tmp_path):
    train = site(300, 1)
    model, target = fitted(tmp_path, train)
    features, weights = model.features(target), compute_sample_weight("balanced", train[1]) / 300
    ridge = Ridge(RIDGE * features.shape[1]).fit(features, np.eye(2)[train[1]], weights)
    assert_allclose(model.logits(target), ridge.predict(features), atol=1e-4)


def test_concentrating_drops_what_a_small_source_taught_by_chance(tmp_path):
    features, labels = site(600, 3)
    model, target = fitted(tmp_path, (features, labels), train=site(100, 1))
    network = model.network.copy()
    concentrate(network, target, torch.zeros(1, network.head.width).double())
    before, after = (np.diff(case_logits(one, target))[:, 0] for one in (model.network, network))
    assert roc_auc_score(labels, after) > roc_auc_score(labels, before) + 0.005
    assert_allclose([after.mean(), after.std()], [before.mean(), before.std()], atol=1e-4)


def test_concentrating_drops_what_the_targets_acquisition_changes(tmp_path):
    features, labels = site(600, 3)
    lamp = np.zeros(features.shape[1])
    lamp[:8] = 2  # At the source, these features held nothing but the finding.
    rng = np.random.default_rng(4)
    model, target = fitted(tmp_path, (features + rng.normal(size=(600, 1)) * lamp, labels))
    changes, aucs = torch.from_numpy(rng.normal(size=(100, 1)) * lamp), []
    for known in (0 * changes, changes):
        concentrate(network := model.network.copy(), target, known)
        aucs.append(roc_auc_score(labels, np.diff(case_logits(network, target))[:, 0]))
    assert aucs[1] > aucs[0] + 0.1


@pytest.mark.parametrize(
    ("low", "high", "stated", "threshold"),
    [(-2, 8, None, 3), (-2, 8, [0.8, 0.2], 3), (-9, -2, None, 0), (2, 9, None, 0)],
)
def test_the_threshold_goes_between_two_clear_groups_unless_both_are_of_one_class(
    low, high, stated, threshold, tmp_path
):
    card = fitted(tmp_path, site(20, 3))[0].card
    calibration = card.at_prevalence([0.5, 0.5]).calibration
    log_odds = np.random.default_rng(0).normal(np.repeat([low, high], 500), 1)
    logits = (np.outer(log_odds, [0, 1]) - calibration.bias) * calibration.temperature
    offset = scanner_offset(card, logits, 0, stated)
    assert -np.diff(offset)[0] == pytest.approx(threshold, abs=0.2)


def test_the_threshold_lies_nearer_to_the_tighter_group(tmp_path):
    card = fitted(tmp_path, site(20, 3))[0].card
    calibration = card.at_prevalence([0.5, 0.5]).calibration
    log_odds = np.random.default_rng(0).normal(
        *np.repeat([[-4, 4], [0.3, 0.9]], [900, 100], axis=1)
    )
    logits = (np.outer(log_odds, [0, 1]) - calibration.bias) * calibration.temperature
    assert -np.diff(scanner_offset(card, logits, 0, None))[0] == pytest.approx(-2, abs=0.2)


def test_the_offset_is_nil_for_a_like_site_bounded_for_any_and_whole_for_a_very_unlike_one(
    tmp_path,
):
    model, target = fitted(tmp_path, site(400, 3, prevalence=0.5))
    card, logits = model.card, model.logits(target)
    logits = np.random.default_rng(0).normal(logits.mean(axis=0), logits.std(axis=0), (4000, 2))
    raised = logits + np.array([0, 6]) * card.calibration.temperature
    assert not scanner_offset(card, raised, 0, None).any()
    bounded = scanner_offset(card, logits + np.array([0, 99]), 1e-9, [0.5, 0.5])
    deviation = np.diff(logits).std() / card.calibration.temperature
    assert np.diff(bounded)[0] == pytest.approx(-STATED_PULL * deviation / 2, abs=0.01)
    moves = [np.diff(scanner_offset(card, one, 1e4, None))[0] for one in (logits, raised)]
    assert moves[1] - moves[0] == pytest.approx(-6, abs=0.01)


@pytest.mark.parametrize("wanted", [None, 0.95])
def test_a_few_labels_teach_a_finding_that_looks_otherwise_at_the_target(wanted, tmp_path):
    features, labels = site(600, 3, prevalence=0.5, finding=slice(12, 40))
    rule = {"decision__rule": "sensitivity", "decision__wanted": wanted} if wanted else {}
    model, target = fitted(tmp_path, (features, labels), **rule)
    given = np.arange(600) % 10 == 0
    inputs = fitted(tmp_path, (features[given], labels[given]))[1]
    few, steady = FewLabels(inputs, labels[given], np.arange(60)), torch.zeros(1, features.shape[1])
    refitted = refit(model, few, target, steady.double(), "auto")
    before, after = (one.decide(one.probabilities(target))[~given] for one in (model, refitted))
    truth = labels[~given]
    assert balanced_accuracy_score(truth, after) > balanced_accuracy_score(truth, before) + 0.1
    assert (after[truth == 1].mean() > 0.9) == bool(wanted)
    assert "60 labelled cases" in refitted.card.decision.origin
