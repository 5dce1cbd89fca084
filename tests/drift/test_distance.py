import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import norm

from medda.drift import distance
from medda.drift.distance import fourier_features, mmd_test, separability


def look_alike_images(rng, patients=40, images=5, width=6):
    patient_of = np.repeat(np.arange(patients), images)
    features = rng.standard_normal((patients, width))[patient_of]
    return features + 0.1 * rng.standard_normal(features.shape), patient_of % 2 == 1, patient_of


@pytest.fixture
def few_permutations(monkeypatch):
    monkeypatch.setattr(distance, "PERMUTATIONS", 99)


@pytest.mark.usefixtures("few_permutations")
def test_halves_of_one_site_are_rejected_at_the_nominal_rate():
    rng = np.random.default_rng(0)
    p_values = np.array([mmd_test(*look_alike_images(rng), seed).p_value for seed in range(200)])
    assert 0.02 <= np.mean(p_values <= 0.05) <= 0.085


@pytest.mark.usefixtures("few_permutations")
def test_more_images_per_patient_at_one_site_are_no_difference():
    rng = np.random.default_rng(0)
    patients = np.concatenate([np.repeat(np.arange(50), 4), 50 + np.arange(15)])
    tests = [
        mmd_test(rng.standard_normal((215, 6)), patients >= 50, patients, s) for s in range(100)
    ]
    assert np.mean([test.p_value <= 0.05 for test in tests]) <= 0.1


def test_the_mmd_is_that_of_the_full_kernel():
    features = np.random.default_rng(0).standard_normal((130, 4))
    is_target = np.arange(130) >= 80
    features[is_target] += 1
    squared = cdist(features, features, "sqeuclidean") / features.var(axis=0).sum()
    kernel = np.mean([np.exp(-squared / (2 * scale**2)) for scale in distance.BANDWIDTHS], axis=0)
    np.fill_diagonal(kernel, np.nan)
    within = sum(np.nanmean(kernel[np.ix_(side, side)]) for side in (is_target, ~is_target))
    exact = within - 2 * kernel[np.ix_(is_target, ~is_target)].mean()
    test = mmd_test(features, is_target, np.arange(130), 0)
    assert test.mmd == pytest.approx(exact, rel=0.25)
    assert test.p_value == 1 / 2000


def test_identical_features_give_no_evidence():
    features, patients = np.ones((20, 3)), np.arange(20)
    assert np.isfinite(fourier_features(features, np.random.default_rng(0))).all()
    assert mmd_test(features, patients >= 10, patients, 0).p_value == 1
    assert separability(features, patients >= 10, patients, 0).a_distance == 0


def test_the_classifier_reaches_the_known_auc_and_distance():
    is_target = np.arange(1000) >= 700
    features = np.random.default_rng(0).standard_normal((1000, 1)) + 1.5 * is_target[:, None]
    found = separability(features, is_target, np.arange(1000), 0)
    assert found.auc.low < norm.cdf(1.5 / np.sqrt(2)) < found.auc.high
    assert found.a_distance == pytest.approx(2 * (1 - 2 * norm.cdf(-0.75)), abs=0.15)


def test_the_classifier_cannot_win_by_recognising_patients():
    features, is_target, patients = look_alike_images(np.random.default_rng(0), width=30)
    assert separability(features, is_target, patients, 0).auc.low < 0.5
    assert separability(features, is_target, np.arange(len(patients)), 0).auc.value > 0.9
