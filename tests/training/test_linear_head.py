"""The closed-form steps on cached features: fitting, concentrating, the offset and a few labels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm
from sklearn.linear_model import Ridge
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.utils.class_weight import compute_sample_weight

from medda.models.encoder import Encoder
from medda.models.inference import case_logits
from medda.training.concentration import concentrate
from medda.training.data import FewLabels
from medda.training.few_labels import refit
from medda.training.linear_head import RIDGE
from medda.training.scanner_offset import STATED_PULL, even_logits, scanner_offset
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


def concentrated(model, target, changes=None):
    changes = np.zeros((1, model.network.head.width)) if changes is None else changes
    return case_logits(concentrate(model, target, changes, 0, None), target)


def test_concentrating_drops_what_a_small_source_taught_by_chance(tmp_path):
    features, labels = site(600, 3)
    model, target = fitted(tmp_path, (features, labels), train=site(100, 1))
    before, after = np.diff([model.logits(target), concentrated(model, target)])[..., 0]
    assert roc_auc_score(labels, after) > roc_auc_score(labels, before) + 0.005
    assert_allclose([after.mean(), after.std()], [before.mean(), before.std()], atol=1e-4)


def test_concentrating_drops_what_the_targets_acquisition_changes(tmp_path):
    features, labels = site(600, 3)
    lamp = np.zeros(features.shape[1])
    lamp[:8] = 2  # At the source, these features held nothing but the finding.
    rng = np.random.default_rng(4)
    model, target = fitted(tmp_path, (features + rng.normal(size=(600, 1)) * lamp, labels))
    blind, told = (
        roc_auc_score(labels, np.diff(concentrated(model, target, changes))[:, 0])
        for changes in (None, rng.normal(size=(100, 1)) * lamp)
    )
    assert told > blind + 0.1


def test_one_view_teaches_another_what_the_finding_looks_like_at_the_target(tmp_path, monkeypatch):
    features, labels = site(600, 3, prevalence=0.5, finding=np.r_[0:4, 40:56])
    train = site(300, 1, finding=np.r_[0:4, 32:36])
    model, target = fitted(tmp_path, (features, labels), train=train)
    monkeypatch.setattr(Encoder, "views", [slice(32), slice(32, None)])
    before, after = np.diff([model.logits(target), concentrated(model, target)])[..., 0]
    assert roc_auc_score(labels, after) > roc_auc_score(labels, before) + 0.1


def test_a_class_that_the_target_lacks_can_still_be_told(tmp_path):
    def three_classes(count, seed, classes):
        labels = np.arange(count) % classes
        features = np.random.default_rng(seed).normal(size=(count, frozen_encoder().width))
        features[:, :24] += 2.5 * np.eye(3)[labels].repeat(8, axis=1)
        return features, labels

    recipe = tiny_recipe("source_only", model__freeze="all", model__head="linear")
    source = three_classes(300, 1, 3), three_classes(150, 2, 3)
    lacking, whole = (feature_task(recipe, *source, three_classes(600, 3, n)) for n in (2, 3))
    model = fit(lacking, recipe, tmp_path).model
    changes = np.zeros((1, model.network.head.width))
    network = concentrate(model, lacking.data.target, changes, 0, None)
    assert np.mean(case_logits(network, whole.data.target)[2::3].argmax(axis=1) == 2) > 0.9


def logits_with(log_odds, card):
    """These are above the card's threshold."""
    at_zero = even_logits(card, np.zeros((1, 2)))
    return (np.outer(log_odds, [0, 1]) - at_zero) * card.calibration.temperature


def test_scores_that_lie_evenly_about_the_threshold_are_not_moved(tmp_path):
    card = fitted(tmp_path, site(20, 3))[0].card
    card = card.model_copy(update={"decision": card.decision.model_copy(update={"threshold": 0.9})})
    logits = logits_with(norm.ppf(np.linspace(0.005, 0.995, 100)), card)
    assert card.decide(card.probabilities(logits)).mean() == 0.5
    assert_allclose(scanner_offset(card, logits, 1, None), 0, atol=1e-6)


@pytest.mark.parametrize(
    ("low", "high", "stated", "threshold"),
    [(-2, 8, None, 3), (-2, 8, [0.8, 0.2], 3), (-9, -2, None, 0), (2, 9, None, 0)],
)
def test_the_threshold_goes_between_two_clear_groups_unless_both_are_of_one_class(
    low, high, stated, threshold, tmp_path
):
    card = fitted(tmp_path, site(20, 3))[0].card
    log_odds = np.random.default_rng(0).normal(np.repeat([low, high], 500), 1)
    logits = logits_with(log_odds, card)
    offset = scanner_offset(card, logits, 0, stated)
    assert -np.diff(offset)[0] == pytest.approx(threshold, abs=0.2)


def test_the_threshold_lies_nearer_to_the_tighter_group(tmp_path):
    card = fitted(tmp_path, site(20, 3))[0].card
    log_odds = np.random.default_rng(0).normal(
        *np.repeat([[-4, 4], [0.3, 0.9]], [900, 100], axis=1)
    )
    logits = logits_with(log_odds, card)
    gap = log_odds[:900].max(), log_odds[900:].min()
    threshold = -np.diff(scanner_offset(card, logits, 0, None))[0]
    assert threshold == pytest.approx(np.mean(gap), abs=0.4)
    assert threshold < -0.5


def test_the_threshold_does_not_move_into_a_large_and_broad_group(tmp_path):
    card, rng = fitted(tmp_path, site(20, 3))[0].card, np.random.default_rng(0)
    log_odds = np.r_[rng.normal(-2, 0.7, 150), 7 - rng.gamma(2, 1.2, 1500)]
    assert -np.diff(scanner_offset(card, logits_with(log_odds, card), 0, None))[0] < 0.3


def test_a_rare_disease_that_is_understated_by_half_loses_few_cases(tmp_path):
    card, rng = fitted(tmp_path, site(20, 3))[0].card, np.random.default_rng(0)
    log_odds = np.r_[rng.normal(-4, 1, 1800), rng.normal(2, 2, 200)]
    offset = np.diff(scanner_offset(card, logits_with(log_odds, card), 0.05, [0.95, 0.05]))[0]
    assert np.mean(log_odds[1800:] + offset > 0) >= np.mean(log_odds[1800:] > 0) - 0.01


def test_a_misstated_prevalence_hardly_moves_a_threshold_between_clear_groups(tmp_path):
    card, rng = fitted(tmp_path, site(20, 3))[0].card, np.random.default_rng(0)
    logits = logits_with(np.r_[rng.normal(-4, 1, 1300), 8 - rng.gamma(3, 1, 3900)], card)
    plain, misstated = (scanner_offset(card, logits, 0.005, one) for one in (None, [0.62, 0.38]))
    assert np.diff(misstated - plain)[0] == pytest.approx(0, abs=0.25)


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
    few, steady = FewLabels(inputs, labels[given], np.arange(60)), np.zeros((1, features.shape[1]))
    refitted = refit(model, few, target, steady, "auto")
    before, after = (one.decide(one.probabilities(target))[~given] for one in (model, refitted))
    truth = labels[~given]
    assert balanced_accuracy_score(truth, after) > balanced_accuracy_score(truth, before) + 0.1
    assert (after[truth == 1].mean() > 0.9) == bool(wanted)
    assert "60 labelled cases" in refitted.card.decision.origin
