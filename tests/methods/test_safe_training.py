import json

import pytest

from medda.methods.ssrt import SafeTraining
from tests.reference.vectors import assert_matches, for_each_case


def collapses(schedule, diversities):
    return [step for step, diversity in enumerate(diversities) if schedule.record(step, diversity)]


@pytest.mark.parametrize("resume_each_step", [False, True])
@for_each_case("safe_training")
def test_strengths_and_collapses_match_the_reference(case, resume_each_step):
    schedule = SafeTraining(**case["params"])
    strengths, collapse_steps = [], []
    for step, diversity in enumerate(case["inputs"]["diversity"]):
        if resume_each_step:
            saved = json.dumps(schedule.state_dict())
            schedule = SafeTraining(**case["params"])
            schedule.load_state_dict(json.loads(saved))
        strengths.append(schedule.strength(step))
        if schedule.record(step, diversity):
            collapse_steps.append(step)
    assert collapse_steps == case["output"]["collapse_steps"]
    assert_matches(strengths, case["output"]["r"], case)


@pytest.mark.parametrize(("drop", "expected"), [(1.0, []), (0.5, [7])])
def test_two_classes_collapse_only_under_a_smaller_drop(drop, expected):
    assert collapses(SafeTraining(interval=4, depth=1, drop=drop), [2] * 4 + [1] * 4) == expected


@pytest.mark.filterwarnings("error")
def test_a_short_interval_is_cut_no_finer_than_single_steps():
    assert collapses(SafeTraining(interval=2, depth=4), [5, 5, 5, 3]) == [3]


def test_a_saved_state_does_not_change_with_later_steps():
    schedule = SafeTraining(interval=4)
    schedule.record(0, 3)
    saved = schedule.state_dict()
    schedule.record(1, 2)
    assert saved["diversities"] == [3]
