"""Agreement with published values: pROC's aSAH data, Newcombe's intervals and dcurves' data."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, ndtri

from medda.metrics.comparison import compare_with_baseline
from medda.metrics.decisions import net_benefit, net_benefit_estimates
from medda.metrics.estimate import wilson
from medda.metrics.ranking import delong_variance
from medda.metrics.resampling import Bootstrap
from medda.metrics.summary import Extras, assess
from tests.metrics.samples import binary


@pytest.fixture(scope="module")
def asah(real_data):
    return pd.read_csv(real_data.parent / "reference" / "aSAH.csv").eval("poor = outcome == 'Poor'")


@pytest.fixture(scope="module")
def cancer(real_data):
    return pd.read_csv(real_data.parent / "reference" / "dcurves_df_binary.csv")


def independent(truth):
    return Bootstrap(np.arange(len(truth)), resamples=200)


def assessed(truth, scores, threshold=0.5):
    return assess(binary(truth, scores, threshold), independent(truth), Extras())


def numbers(estimate):
    return estimate.value, estimate.low, estimate.high


@pytest.mark.parametrize(
    ("marker", "variance", "expected"),
    [
        ("s100b", 0.00266868245717244, (0.7313685637, 0.6301182118, 0.8326189156)),
        ("ndka", 0.0031908105493913, (0.6119579946, 0.5012449993, 0.7226709899)),
        ("wfns", 0.00146991470882363, (0.8236788618, 0.7485348878, 0.8988228358)),
    ],
)
def test_auc_and_delong(asah, marker, variance, expected):
    auc = assessed(asah.poor, asah[marker]).metrics["auc"]
    assert numbers(auc) == pytest.approx(expected, abs=1e-10)
    assert auc.method == "DeLong"
    assert delong_variance(asah.poor.to_numpy(), asah[marker].to_numpy()) == pytest.approx(variance)


@pytest.mark.parametrize(
    ("first", "second", "z", "p"),
    [
        ("wfns", "s100b", 2.20898359144091, 0.0271757822291882),
        ("wfns", "ndka", 2.79777591868904, 0.00514557970691098),
        ("ndka", "s100b", -1.39077002573558, 0.164295175223054),
    ],
)
def test_paired_delong(asah, first, second, z, p):
    model, baseline = (assessed(asah.poor, asah[marker]) for marker in (first, second))
    found = compare_with_baseline(baseline, {first: model}, independent(asah))[first]["auc"]
    assert found.p == pytest.approx(p, rel=1e-10)
    assert found.value / (found.high - found.value) * ndtri(0.975) == pytest.approx(z, rel=1e-10)


def test_auc_among_women(asah):
    women = asah[asah.gender == "Female"]
    auc = assessed(women.poor, women.ndka).metrics["auc"]
    assert numbers(auc) == pytest.approx((0.6671428571, 0.5261398281, 0.8081458862), abs=1e-10)


def test_rates_at_a_threshold(asah):
    metrics = assessed(asah.poor, asah.s100b, threshold=0.205).metrics
    assert numbers(metrics["sensitivity"]) == pytest.approx((26 / 41, 0.4812, 0.7641), abs=5e-5)
    assert numbers(metrics["specificity"]) == pytest.approx((58 / 72, 0.6997, 0.8805), abs=5e-5)


@pytest.mark.parametrize(
    ("successes", "trials", "low", "high"),
    [
        (81, 263, 0.2553, 0.3662),
        (15, 148, 0.0624, 0.1605),
        (0, 20, 0, 0.1611),
        (1, 29, 0.0061, 0.1718),
    ],
)
def test_wilson(successes, trials, low, high):
    assert numbers(wilson(successes, trials))[1:] == pytest.approx((low, high), abs=5e-5)


@pytest.mark.parametrize(
    ("marker", "expected"),
    [
        ("everyone", (0.0947368421, 0.0444444444, -0.075)),
        ("famhistory", (0.0256140351, 0.0185185185, 0.0016666667)),
        ("cancerpredmarker", (0.1055438596, 0.0874074074, 0.0673333333)),
    ],
)
def test_net_benefit(cancer, marker, expected):
    risk = cancer.assign(everyone=1)[marker].to_numpy(float)
    arguments = cancer.cancer.to_numpy(), risk, np.array([0.05, 0.1, 0.2])
    assert net_benefit(*arguments) == pytest.approx(expected, abs=1e-10)
    estimates = net_benefit_estimates(independent(cancer), *arguments)
    assert [estimate.value for estimate in estimates] == pytest.approx(expected, abs=1e-10)


def test_calibration(cancer):
    metrics = assessed(cancer.cancer, cancer.cancerpredmarker).metrics
    assert metrics["auc"].value == pytest.approx(0.8606275378, abs=1e-10)
    assert metrics["brier"].value == pytest.approx(0.0849290978, abs=1e-10)
    assert metrics["calibration_slope"].value == pytest.approx(1, abs=1e-6)
    assert metrics["calibration_intercept"].value == pytest.approx(0, abs=1e-6)
    doubled = assessed(cancer.cancer, expit(2 * logit(cancer.cancerpredmarker))).metrics
    assert doubled["calibration_slope"].value == pytest.approx(0.5, abs=1e-6)
