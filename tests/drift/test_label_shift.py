import numpy as np
import pytest
from scipy.special import softmax

from medda.drift.label_shift import bbse, confusion_counts, em, reweight
from tests.reference.vectors import assert_matches, for_each_case


@for_each_case("bbse")
def test_bbse_matches_the_reference(case):
    inputs = {name: np.array(values) for name, values in case["inputs"].items()}
    logits = inputs["validation_logits"]
    confusion = confusion_counts(inputs["validation_labels"], logits.argmax(1), logits.shape[1])
    ratios = bbse(confusion, inputs["target_logits"].argmax(1))
    assert_matches(ratios, case["output"]["ratios"], case)


@for_each_case("em")
def test_em_matches_the_reference(case):
    source, target = (
        softmax(case["inputs"][name], axis=1) for name in ("validation_logits", "target_logits")
    )
    assert_matches(em(source.mean(axis=0), target), case["output"]["ratios"], case)


@pytest.mark.parametrize("confusion", [[[50, 50], [49, 51]], [[9, 1], [0, 0]], [[9, 0], [5, 0]]])
def test_bbse_refuses_decisions_that_say_nothing(confusion):
    with pytest.raises(ValueError, match="singular"):
        bbse(np.array(confusion), np.array([0, 1]))


def test_reweighting_multiplies_the_odds():
    np.testing.assert_allclose(reweight(np.array([[0.5, 0.5]]), np.array([1, 3])), [[0.25, 0.75]])
