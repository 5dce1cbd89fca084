import pytest

from medda.metrics.comparison import Difference
from medda.metrics.summary import HEADLINE
from medda.reporting.clinical.verdict import Goal, judge

UP, DOWN, GOAL = (0.1, 0.01), (-0.1, 0.01), Goal("sensitivity", 0.9, met=False)
TRADE = {"sensitivity": (-0.02, 0.01), "specificity": (0.3, 0.01), "balanced_accuracy": UP}


@pytest.mark.parametrize(
    ("changes", "primary", "missed", "expected"),
    [
        ({"auc": UP}, "auc", None, "helped"),
        ({"auc": (0.1, 0.06)}, "auc", None, "inconclusive"),
        ({"auc": (-0.1, 0.06)}, "auc", None, "harmed"),  # Its own p is 0.03.
        ({"balanced_accuracy": UP}, "auc", None, "inconclusive"),
        ({"auc": UP, "balanced_accuracy": DOWN}, "auc", None, "harmed"),
        ({"sensitivity": UP, "auc": DOWN}, "sensitivity", None, "harmed"),
        ({"sensitivity": DOWN}, "auc", None, "harmed"),
        ({"specificity": DOWN}, "auc", None, "harmed"),
        ({"auc": UP, "specificity": DOWN}, "auc", None, "mixed"),
        (TRADE, "auc", None, "mixed"),
        (TRADE | {"balanced_accuracy": (-0.01, 0.9)}, "auc", None, "harmed"),
        (TRADE, "sensitivity", None, "harmed"),
        (TRADE, "auc", GOAL, "harmed"),
        ({"auc": UP}, "auc", GOAL, "mixed"),
        ({}, "auc", GOAL, "missed"),
    ],
)
def test_verdict(changes, primary, missed, expected):
    differences = {
        name: Difference(value, None, None, "", p=p / 2, adjusted_p=p)
        for name, (value, p) in (dict.fromkeys(HEADLINE, (0, 1)) | changes).items()
    }
    assert judge(differences, {}, primary, missed).outcome == expected
