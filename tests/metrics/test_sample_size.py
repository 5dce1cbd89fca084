"""Against epiR, pmvalsampsize and the tables of the Neyman-Pearson umbrella."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from medda.metrics import sample_size
from medda.metrics.resampling import Bootstrap
from medda.metrics.thresholds import guaranteed_threshold


def test_buderers_formula():
    assert sample_size.cases_for_rate(0.80, 0.07, 0.10) == 1255
    assert sample_size.cases_for_rate(0.95, 0.10, 0.0022) == 8295


def test_rileys_formula():
    assert sample_size.cases_for_auc(0.8, 0.1, 0.018) == 4252


@pytest.mark.parametrize(
    ("rate", "floor", "positives"),
    [(0.9, 0.8, 82), (0.95, 0.85, 59), (0.95, 0.9, 179), (1, 0.9, 29)],
)
def test_the_exact_tests_size(rate, floor, positives):
    assert sample_size.trials_to_show(rate, floor) == positives


def rank_of_threshold(wanted, positives):
    scores = np.arange(1.0, positives + 1)
    truth, bootstrap = np.ones(positives, bool), Bootstrap(scores)
    return guaranteed_threshold("sensitivity", wanted, truth, scores, bootstrap)


@pytest.mark.parametrize(
    ("wanted", "least", "ranks"),
    [
        (0.95, 59, [None, None, 2, 5, 17]),
        (0.9, 29, [1, 2, 5, 13, 39]),
        (0.8, 14, [3, 6, 14, 31, 85]),
    ],
)
def test_the_guaranteed_threshold_is_the_tabled_order_statistic(wanted, least, ranks):
    assert [rank_of_threshold(wanted, n) for n in (30, 50, 100, 200, 500)] == ranks
    assert sample_size.trials_without_error(wanted) == least
    assert (rank_of_threshold(wanted, least - 1), rank_of_threshold(wanted, least)) == (None, 1)


@given(st.integers(1, 200_000), st.floats(0.01, 0.999))
def test_no_further_error_could_be_allowed(trials, floor):
    errors = sample_size.allowed_errors(np.array(trials), floor)
    assert binom.cdf(errors, trials, 1 - floor) <= 0.05 < binom.cdf(errors + 1, trials, 1 - floor)


def test_a_patient_counts_once_and_specificity_mirrors_sensitivity():
    scores, patients = np.arange(100.0).repeat(3), np.arange(100).repeat(3)
    truth, bootstrap = np.zeros(300, bool), Bootstrap(patients)
    threshold = guaranteed_threshold("specificity", 0.9, truth, scores, bootstrap)
    assert len(set(patients[scores >= threshold])) == 4
