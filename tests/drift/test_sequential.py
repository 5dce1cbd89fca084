import numpy as np
import pytest
from scipy.stats import binomtest

from medda.drift.sequential import effective_size, first_rise, upper_limit


@pytest.mark.parametrize("mean", [0.02, 0.5])
def test_values_at_the_limit_alarm_no_more_often_than_stated(mean):
    streams = np.random.default_rng(0).random((100, 3000)) < mean
    assert np.mean([first_rise(values, mean, alpha=0.1) is not None for values in streams]) <= 0.1


@pytest.mark.parametrize("quiet", [0, 500, 100_000])
def test_a_change_is_found_soon_and_placed_however_late(quiet):
    values = np.random.default_rng(0).random(quiet + 500) < np.repeat([0.1, 0.5], [quiet, 500])
    found, began = first_rise(values, limit=0.12, alpha=0.01)
    assert quiet < found < quiet + 80
    assert abs(began - quiet) < 15


def test_the_limit_is_clopper_pearsons():
    exact = binomtest(7, 50).proportion_ci(0.98)
    assert upper_limit(7 / 50, 50, alpha=0.01) == pytest.approx(exact.high)


def test_repeating_each_patient_adds_nothing():
    values, patients = np.arange(100) % 4 == 0, np.arange(100)
    assert effective_size(np.repeat(values, 5), np.repeat(patients, 5)) == pytest.approx(99)
