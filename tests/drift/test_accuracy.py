import numpy as np
import pytest
from scipy.special import entr, softmax

from medda.drift.accuracy import atc, atc_threshold, atc_threshold_from_quantiles
from tests.reference.vectors import assert_matches, for_each_case

CONFIDENCE = {"max": lambda p: p.max(axis=1), "negative_entropy": lambda p: -entr(p).sum(axis=1)}


@for_each_case("atc")
def test_atc_matches_the_reference(case):
    inputs, confidence = case["inputs"], CONFIDENCE[case["params"]["confidence"]]
    source, target = (softmax(inputs[n], axis=1) for n in ("validation_logits", "target_logits"))
    threshold = atc_threshold(confidence(source), source.argmax(1) == inputs["validation_labels"])
    assert_matches(threshold, case["output"]["threshold"], case)
    assert_matches(atc(threshold, confidence(target)), case["output"]["accuracy"], case)


@pytest.mark.parametrize("errors", [0, 1, 17, 101])
def test_percentiles_give_the_threshold_of_the_cases_themselves(errors):
    confidences = np.random.default_rng(0).random(101)
    from_quantiles = atc_threshold_from_quantiles(
        np.percentile(confidences, range(101)), errors, 101
    )
    assert from_quantiles == pytest.approx(atc_threshold(confidences, np.arange(101) >= errors))
