"""Inputs and results of the published implementations that each case in the JSON file names."""

import json
from pathlib import Path

import numpy as np
import pytest

CASES = json.loads(Path(__file__).with_name("loss_vectors.json").read_text())["cases"]


def for_each_case(*functions):
    """Parametrise a test's `case` over the reference cases of these functions."""
    cases = [case for case in CASES if case["function"] in functions]
    assert {case["function"] for case in cases} == set(functions)
    return pytest.mark.parametrize("case", cases, ids=lambda case: case["id"])


def assert_matches(actual, expected, case):
    np.testing.assert_allclose(actual, expected, rtol=case["rtol"], atol=case["atol"])
