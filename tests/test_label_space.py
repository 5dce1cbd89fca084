import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax

from medda.errors import InputError
from medda.label_space import Calibration, Decision, LabelSpace
from medda.metrics.decisions import best_threshold


def test_calibration_recovers_a_known_temperature_and_bias():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 4, (20_000, 3))
    truth = softmax(logits / 2.5 + [1, 0, -1], axis=1)
    labels = (rng.random((len(truth), 1)) > truth.cumsum(axis=1)).sum(axis=1)
    calibration = Calibration.fit(logits, labels)
    assert calibration.temperature == pytest.approx(2.5, rel=0.05)
    np.testing.assert_allclose(calibration.apply(logits), truth, atol=0.03)


def test_a_perfectly_classified_validation_set_gives_no_certainties():
    labels = np.repeat([0, 1], 8)
    logits = np.eye(2)[labels] * 3
    assert Calibration.fit(logits, labels).apply(logits).max() == pytest.approx(0.9, abs=1e-3)


def test_youden_takes_the_middle_of_the_gap_on_the_logit_scale():
    scores, truth = expit(np.array([-5, -1, 4, 6])), np.array([False, False, True, True])
    assert best_threshold(scores, truth, "youden") == pytest.approx(expit(1.5))


@given(st.integers(0, 999), st.sampled_from(["sensitivity", "specificity"]), st.floats(0.5, 1))
def test_a_wanted_rate_is_reached_at_the_least_cost_to_the_other(seed, rule, wanted):
    truth = np.arange(40) % 2 == 0
    scores = expit(np.round(np.random.default_rng(seed).normal(truth), 1))

    def rates(threshold):
        pair = np.mean(scores[truth] >= threshold), np.mean(scores[~truth] < threshold)
        return pair if rule == "sensitivity" else pair[::-1]

    held, other = rates(best_threshold(scores, truth, rule, wanted))
    assert held >= wanted
    assert other == max(b for a, b in map(rates, [*scores, 1]) if a >= wanted)


def test_the_positive_class_may_come_first():
    probabilities, labels = np.array([[0.4, 0.6], [0.1, 0.9]]), np.array([0, 1])
    space = LabelSpace(("ill", "well"), "ill")
    decision = space.fit_decision(probabilities, labels)
    assert space.decide(probabilities, decision, (0.5, 0.5)).tolist() == [0, 1]


def test_among_several_classes_a_rare_one_can_win():
    space, decision = LabelSpace(("a", "b", "c"), None), Decision(rule="balanced_argmax")
    assert space.decide(np.array([[0.7, 0.2, 0.1]]), decision, (0.8, 0.18, 0.02)).tolist() == [2]


def test_the_loss_has_the_gradient_of_torchs_cross_entropy():
    logits = torch.randn(7, 3, generator=torch.Generator().manual_seed(0), requires_grad=True)
    labels = torch.arange(7) % 3
    losses = LabelSpace(("a", "b", "c"), None).loss(logits, labels), F.cross_entropy(logits, labels)
    ours, theirs = (torch.autograd.grad(loss, logits)[0] for loss in losses)
    assert torch.equal(ours, theirs)


@pytest.mark.parametrize("stated", [0.1, {"a": 0.5, "b": 0.5}, {"a": 0.5, "b": 0.4, "c": 0.4}])
def test_a_prevalence_that_does_not_cover_the_classes_is_refused(stated):
    with pytest.raises(InputError, match="a share for each of a, b, c"):
        LabelSpace(("a", "b", "c"), None).shares(stated)


def test_the_likeliest_finding_of_two_classes_is_always_the_positive_one():
    scores = np.array([[0.2, 0.8], [0.9, 0.1]])
    findings, highest = LabelSpace(("ill", "well"), "ill").likeliest_finding(scores)
    assert (list(findings), list(highest)) == ([0, 0], [0.2, 0.9])
    findings, highest = LabelSpace(("a", "b", "c"), None).likeliest_finding(np.eye(3)[[2, 1]] / 2)
    assert (list(findings), list(highest)) == ([2, 1], [0.5, 0.5])


def test_only_two_classes_follow_from_one_score():
    given = {1: np.array([0.25])}
    assert LabelSpace(("ill", "well"), "ill").all_scores(given).tolist() == [[0.75, 0.25]]
    assert LabelSpace(("a", "b", "c"), None).all_scores(given) is None
