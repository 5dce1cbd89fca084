import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics as sk
from statsmodels.api import GLM, add_constant, families
from statsmodels.stats.proportion import proportion_confint

from medda.metrics.goals import judge_goal
from medda.metrics.resampling import Bootstrap
from medda.metrics.selection import pick_for_testing
from medda.metrics.summary import Extras, Scored, assess
from medda.metrics.weighting import Sampling, WeightedBootstrap


def scored(labels, scores):
    return Scored(labels * 1, np.column_stack([1 - scores, scores]), (scores >= 0.5) * 1, 1)


def judged(goal, found, positives, images_each=1):
    patients = np.arange(positives).repeat(images_each)
    bootstrap = Bootstrap(patients, 400)
    model = assess(scored(patients >= 0, np.where(patients < found, 0.9, 0.1)), bootstrap)
    return judge_goal(goal, "sensitivity", model, bootstrap)


def test_independent_cases_get_the_exact_bounds():
    one = judged(0.8, 45, 50)
    assert (one.low, one.high) == pytest.approx(proportion_confint(45, 50, 0.1, "beta"))


@pytest.mark.parametrize(
    ("found", "positives", "verdict"), [(29, 29, "met"), (28, 28, "undecided"), (20, 30, "missed")]
)
@pytest.mark.parametrize("images_each", [1, 5])
def test_a_verdict_rests_on_patients_and_not_on_images(found, positives, verdict, images_each):
    assert judged(0.9, found, positives, images_each).verdict == verdict


def test_undecided_says_how_many_more():
    assert judged(0.8, 27, 30).more_labels == 82 - 30
    assert judged(0.9, 27, 30).more_labels is None


@pytest.fixture(scope="module")
def site():
    logits = np.random.default_rng(0).normal(0, 4, 6000)
    return np.random.default_rng(1).random(6000) < expit(logits + 1), expit(logits)


def worklist(site, count, seed, resamples=200):
    labels, scores = site
    draw = pick_for_testing(scores >= 0.5, abs(scores - 0.5), 1, count, seed)
    sampling = Sampling.of_strata(draw.strata, draw.sizes, draw.chosen, draw.chosen >= 0)
    bootstrap = WeightedBootstrap(draw.chosen, sampling, resamples, seed)
    return scored(labels[draw.chosen], scores[draw.chosen]), bootstrap


def test_weighted_metrics_agree_with_other_libraries(site):
    sample, bootstrap = worklist(site, 200, 0)
    truth, called, scores = sample.against_rest(1)
    weights = bootstrap.case_weights
    design = add_constant(np.log(scores / (1 - scores)))
    expected = {
        "auc": sk.roc_auc_score(truth, scores, sample_weight=weights),
        "average_precision": sk.average_precision_score(truth, scores, sample_weight=weights),
        "sensitivity": sk.recall_score(truth, called, sample_weight=weights),
        "brier": sk.brier_score_loss(truth, scores, sample_weight=weights),
        "calibration_slope": GLM(truth, design, families.Binomial(), var_weights=weights)
        .fit()
        .params[1],
    }
    found = assess(sample, bootstrap, Extras()).metrics
    assert {name: found[name].value for name in expected} == pytest.approx(expected)


def test_a_worklists_intervals_cover_the_sites_sensitivity(site):
    truth = np.mean(site[1][site[0]] >= 0.5)
    found = [assess(*worklist(site, 60, seed)).metrics["sensitivity"] for seed in range(150)]
    assert np.mean([one.low <= truth <= one.high for one in found]) >= 0.93
    assert np.mean([one.value for one in found]) == pytest.approx(truth, abs=0.01)


@pytest.mark.parametrize("count", [10, 37, 100, 6000])
def test_every_part_of_a_worklist_serves_every_stratum(site, count):
    draw = pick_for_testing(site[1] >= 0.5, abs(site[1] - 0.5), 1, count, 0)
    assert (len(set(draw.chosen)), draw.sizes.sum()) == (count, 6000)
    assert len(set(draw.strata[: max(count // 4, 4)])) == len(draw.sizes)
