import numpy as np
import pytest

from medda.drift.estimates import TargetOutputs, estimate
from medda.drift.trust import auc_from_prevalence, find_doubts
from medda.metrics.estimate import Estimate
from tests.drift.simulated import card_of, scored_site, summary_of


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def source(rng):
    return summary_of(*scored_site(rng, 1000, 0.5))


def width(found):
    return found.high - found.low


def failed_checks(source, target, site_auc=None, **card):
    doubts = find_doubts(card_of(source, **card), target, estimate(source, target), site_auc)
    return {doubt.check for doubt in doubts}


def test_the_aggregates_alone_recover_a_changed_prevalence(rng, source):
    labels, target = scored_site(rng, 1000, 0.15)
    found = estimate(source, target)
    truths = labels.mean(), labels.mean(), np.mean(labels == target.decisions)
    for one, truth in zip((found.bbse[1], found.em[1], found.atc), truths, strict=True):
        assert one.low < truth < one.high
        assert width(one) < 0.12


def test_more_images_of_the_same_patients_do_not_narrow_the_interval(rng, source):
    _, target = scored_site(rng, 60, 0.4)
    repeated = TargetOutputs(*(np.repeat(field, 8, axis=0) for field in target))
    once, often = estimate(source, target), estimate(source, repeated)
    assert width(often.bbse[1]) == pytest.approx(width(once.bbse[1]))
    assert width(often.em[1]) == pytest.approx(width(once.em[1]))
    assert width(often.atc) == pytest.approx(width(once.atc))


def test_few_source_patients_widen_the_interval(rng, source):
    _, target = scored_site(rng, 1000, 0.4)
    many = estimate(source, target)
    few = estimate(source.model_copy(update={"validation_units": 30}), target)
    assert width(few.bbse[1]) > 2 * width(many.bbse[1])
    assert width(few.em[1]) > 2 * width(many.em[1])
    assert width(few.atc) > 2 * width(many.atc)


def test_a_class_that_is_never_predicted_is_not_ruled_out(rng, source):
    _, target = scored_site(rng, 40, 0.5, moved=-9)
    found = estimate(source, target).bbse[1]
    assert (found.value, found.high) == (0, pytest.approx(0.088, abs=0.001))


def test_a_change_of_prevalence_alone_passes_every_check(rng, source):
    _, target = scored_site(rng, 500, 0.15)
    assert failed_checks(source, target, Estimate(0.66, 0.62, 0.70, "")) == set()


def test_images_that_differ_beyond_prevalence_and_adaptation_are_doubted(rng, source):
    _, target = scored_site(rng, 300, 0.5)
    site_auc = Estimate(0.9, 0.87, 0.93, "")
    found = failed_checks(source, target, site_auc, sites=("source", "target"))
    assert found == {"appearance", "adapted"}


@pytest.mark.parametrize(
    ("site", "check"),
    [
        ({"cases": 300, "prevalence": 0.1, "moved": -1.5}, "impossible"),
        ({"cases": 100, "prevalence": 0.5, "moved": 9}, "constant"),
        ({"cases": 20, "prevalence": 0.5}, "few_patients"),
        ({"cases": 20, "prevalence": 0.5}, "wide_interval"),
    ],
)
def test_a_faulty_target_is_named(rng, source, site, check):
    assert check in failed_checks(source, scored_site(rng, **site)[1])


def test_a_small_faultless_validation_set_is_named(rng):
    source = summary_of(*scored_site(rng, 16, 0.5, gap=9))
    assert {"rare_class", "few_errors"} <= failed_checks(source, scored_site(rng, 99, 0.5)[1])


def test_decisions_far_from_the_likeliest_class_are_named(rng, source):
    _, target = scored_site(rng, 300, 0.5)
    cautious = target._replace(decisions=(target.probabilities[:, 1] > 0.03).astype(int))
    assert {"operating_point", "disagreement"} <= failed_checks(source, cautious)


def test_a_model_that_guesses_has_no_bbse(rng, source):
    guessing = source.model_copy(update={"confusion": ((250, 250), (250, 250))})
    _, target = scored_site(rng, 50, 0.5)
    assert [one.value for one in estimate(guessing, target).bbse] == [None, None]
    assert "weak_model" in failed_checks(guessing, target)


def test_the_auc_that_prevalence_can_explain():
    assert auc_from_prevalence(np.array([0.5, 0.5]), np.array([0.9, 0.1])) == pytest.approx(0.7)
    assert auc_from_prevalence(np.array([0.2, 0.8]), np.array([0.2, 0.8])) == pytest.approx(0.5)
