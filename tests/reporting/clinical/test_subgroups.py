import pandas as pd

from medda.reporting.clinical.subgroups import MOST_GROUPS, divide


def groups(asked=(), **columns):
    divided = divide(pd.DataFrame(columns, dtype=str), asked)
    return {
        title: {name: list(cases) for name, cases in each.items()}
        for title, each in divided.items()
    }


def test_usual_columns_are_used_when_they_vary_and_others_when_asked_for():
    columns = {"site": ["A"] * 4, "Patient Gender": ["M", "m", "M", ""], "ward": list("xxxy")}
    assert groups(**columns) == {"Sex": {"M": [0, 1, 2], "not recorded": [3]}}
    assert groups(["Ward"], **columns)["ward"] == {"x": [0, 1, 2], "y": [3]}


def test_ages_are_banded_however_they_are_written():
    assert groups(age=["17.9", "018Y", "006M", "39,5", "80", "adult", "NA"])["Age"] == {
        "0 to <18": [0, 2],
        "18 to <40": [1, 3],
        "80 and over": [4],
        "adult": [5],
        "not recorded": [6],
    }


def test_a_measurement_is_cut_into_quarters():
    divided = groups(["kvp"], kvp=[str(number) for number in range(12)])["kvp"]
    assert list(divided) == ["0 to <3", "3 to <6", "6 to <9", "9 and over"]
    assert divided["3 to <6"] == [3, 4, 5]


def test_the_smallest_of_very_many_groups_are_pooled_not_dropped():
    divided = groups(site=[f"site {number}" for number in range(40)] + ["site 9"])["Site"]
    assert len(divided) == MOST_GROUPS
    assert divided["site 9"] == [9, 40]
    assert len(divided["11 smaller groups"]) == 11
