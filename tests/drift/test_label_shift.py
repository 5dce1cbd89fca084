import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import softmax

from medda.drift.label_shift import bbse, em, reweight
from medda.metrics.decisions import confusion_counts
from tests.drift.simulated import scored_site
from tests.reference.vectors import assert_matches, for_each_case


@for_each_case("bbse")
def test_bbse_matches_the_reference(case):
    inputs = {name: np.array(values) for name, values in case["inputs"].items()}
    logits = inputs["validation_logits"]
    confusion = confusion_counts(inputs["validation_labels"], logits.argmax(1), logits.shape[1])
    ratios = bbse(confusion, inputs["target_logits"].argmax(1))
    assert_matches(ratios, case["output"]["ratios"], case)


@for_each_case("em")
def test_em_ends_where_the_reference_is_heading(case):
    source, target = (
        softmax(case["inputs"][name], axis=1) for name in ("validation_logits", "target_logits")
    )
    mean, ratios = source.mean(axis=0), np.array(case["output"]["ratios"])
    for _ in range(2000):  # The reference gives up after 100 of these updates.
        ratios = reweight(target, ratios).mean(axis=0) / mean
    np.testing.assert_allclose(em(mean, target), ratios, atol=1e-6)


@pytest.mark.parametrize("gap", [0.2, 0.5, 2.5])
def test_em_finds_the_maximum_for_a_weak_model_and_a_rare_class(gap):
    _, probabilities = scored_site(np.random.default_rng(1), 20_000, 0.08, gap=gap)
    well, ill = probabilities.T
    best = brentq(lambda share: np.sum((ill - well) / (well + share * (ill - well))), 1e-9, 0.9)
    assert em(np.array([0.5, 0.5]), probabilities)[1] / 2 == pytest.approx(best, abs=1e-6)


@pytest.mark.parametrize("confusion", [[[50, 50], [49, 51]], [[9, 1], [0, 0]], [[9, 0], [5, 0]]])
def test_bbse_refuses_decisions_that_say_nothing(confusion):
    with pytest.raises(ValueError, match="singular"):
        bbse(np.array(confusion), np.array([0, 1]))


def test_reweighting_multiplies_the_odds():
    np.testing.assert_allclose(reweight(np.array([[0.5, 0.5]]), np.array([1, 3])), [[0.25, 0.75]])
