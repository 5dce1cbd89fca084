import numpy as np
import pandas as pd
import pytest

from medda.workflows.audit.shortcuts import find_shortcuts

COUNT = 1000
HALVES = np.repeat(["healthy", "ill"], COUNT // 2)


def shortcuts(**columns):
    neutral = {"label": HALVES, "set": "s", "site": "", "scanner": "", "view": ""}
    neutral |= {"height": 64, "width": 64, "person": range(COUNT), "picture": range(COUNT)}
    return {one.feature: one for one in find_shortcuts(pd.DataFrame(neutral | columns))}


def test_a_view_that_goes_with_the_label_scores_its_known_auc():
    # With one binary feature, the AUC is the mean of sensitivity (0.8) and specificity (0.7).
    found = shortcuts(view=np.repeat(["PA", "AP", "PA", "AP"], [350, 150, 100, 400]))
    assert list(found) == ["view"]
    assert (found["view"].auc, found["view"].predicts) == (0.75, True)


def test_sizes_that_are_all_different_still_tell_by_their_area():
    assert shortcuts(height=np.arange(COUNT) + 100)["image size"].auc > 0.95


def test_one_rare_class_from_one_site_is_named():
    labels = np.repeat(["a", "b", "rare"], [490, 490, 20])
    found = shortcuts(label=labels, site=np.where(labels == "rare", "north", "south"))["site"]
    assert (found.label, found.auc, found.predicts) == ("rare", 1, True)


@pytest.mark.parametrize("seed", range(5))
def test_chance_and_remembering_a_patient_are_no_shortcuts(seed):
    rng, person = np.random.default_rng(seed), np.arange(COUNT) // 20
    sites, heights = rng.choice(["north", "south"], 50), rng.permutation(50) + 100
    found = shortcuts(person=person, site=sites[person], height=heights[person])
    assert [one.predicts for one in found.values()] == [False, False]


def test_an_unknown_view_is_not_a_kind_of_view():
    assert shortcuts(view=np.where(HALVES == "ill", "AP", "")) == {}


def test_one_class_has_nothing_to_predict():
    assert shortcuts(label="ill", view=HALVES) == {}


def test_other_names_for_the_classes_are_no_shortcut_but_a_set_for_each_class_is():
    sets = np.tile(["north", "south"], COUNT // 2)
    labels = np.where((sets == "south") & (HALVES == "healthy"), "not ill", HALVES)
    assert list(shortcuts(set=sets, label=labels, view=HALVES)) == ["view"]
    assert shortcuts(set=HALVES)["site"].predicts
