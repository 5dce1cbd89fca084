"""A source whose labels are partly wrong, or whose sites have unlike mixes of classes."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from medda.data.cohort import Cohort
from medda.data.study import Study
from medda.errors import InputError
from medda.methods import create_method
from medda.recipe.data import DataSettings
from medda.training.source_sites import across_sites
from tests import toy
from tests.training.arrays import feature_task, fit, frozen_encoder, tiny_recipe, with_data

FROZEN = {"model__freeze": "all", "train__batch_size": 64, "train__checkups": 1}


def cases(count, seed, flipped=0.0):
    rng, labels = np.random.default_rng(seed), np.arange(count) % 2
    features = rng.normal(size=(count, frozen_encoder().width))
    features[:, :16] += labels[:, None]
    return features, labels ^ (rng.random(count) < flipped)


def accuracy(task, recipe, truth, folder):
    model = fit(task, recipe, folder).model
    return np.mean(model.probabilities(task.data.target).argmax(axis=1) == truth)


@pytest.mark.parametrize("head", ["plain", "linear"])
def test_allowing_for_noisy_labels_resists_them(head, tmp_path):
    sets, scores = (cases(300, 0, flipped=0.3), cases(100, 1), cases(400, 2)), []
    for noisy in (False, True):
        settings = {"model__head": head, "train__steps": 150, "train__noisy_labels": noisy}
        recipe = tiny_recipe("source_only", **FROZEN, **settings)
        task = feature_task(recipe, *sets)
        scores.append(accuracy(task, recipe, sets[2][1], tmp_path / str(noisy)))
    assert scores[1] > scores[0] + 0.03, scores


@pytest.mark.parametrize("setting", ["train__noisy_labels", "data__sites_apart"])
def test_a_closed_form_method_refuses_what_it_would_ignore(setting):
    recipe = tiny_recipe("jpda", **{setting: True})
    with pytest.raises(InputError, match=setting.replace("__", ".")):
        create_method(recipe.method).check(recipe, frozen_encoder())


@pytest.mark.parametrize(("method", "head"), [("source_only", "linear"), ("dann", "plain")])
def test_sites_kept_apart_are_no_shortcut_to_the_class(method, head, tmp_path):
    """Nine in ten of a class come from one site, whose scanner marks its images."""
    (features, labels), (target, truth) = cases(600, 0), cases(400, 2)
    sites = labels ^ (np.arange(600) % 20 < 2)
    features[:, 16:32] += 3 * sites[:, None]
    target[:, 16:32] += 3 * (np.arange(400) // 2 % 2)[:, None]
    settings = {"model__head": head, "train__steps": 40, "train__match_classes": False}
    recipe = tiny_recipe(method, **FROZEN, **settings)
    pooled = feature_task(recipe, (features, labels), (features, labels), (target, truth))
    apart = with_data(pooled, source=replace(pooled.data.source, sites=sites))
    before = accuracy(pooled, recipe, truth, tmp_path / "pooled")
    assert accuracy(apart, recipe, truth, tmp_path / "apart") > before + 0.03, before


def test_a_sites_few_cases_of_a_class_are_oversampled_only_so_far():
    sites, everyone = np.repeat([0, 1, 2], [100, 100, 200]), np.arange(400)
    (_, common), (rare, share) = across_sites(np.arange(101), everyone, sites)
    assert rare.tolist() == [100]
    assert share / common == pytest.approx(10 / 101 / 0.25)


def study_of(**data):
    settings = DataSettings(sites_apart=True, **data)
    return Study.assemble(Cohort(settings), tiny_recipe().pipeline, seed=0)


def test_a_site_is_an_entry_of_the_source_and_labelled_target_cases_come_last(sites, tmp_path):
    other = toy.write_site(tmp_path / "other", 20, seed=7)
    pool = [sites.source, other]
    source = study_of(source=pool, target=sites.target, labelled_target_fraction=0.25).source
    is_other = source.train.cases.table["path"].str.contains("other_")
    own, borrowed = np.split(source.sites, [len(is_other)])
    assert own.tolist() == pd.factorize(is_other)[0].tolist()
    assert borrowed.tolist() == [2] * len(source.labelled_target.cases)


def test_a_manifest_names_its_sites_and_one_site_is_refused(sites, tmp_path):
    paths = sorted(sites.source.rglob("*.png"))
    names = np.resize(["North", "north", "South", "East"], len(paths))
    table = pd.DataFrame({"path": paths, "label": [p.parent.name for p in paths], "site": names})
    table.to_csv(manifest := tmp_path / "source.csv", index=False)
    assert set(study_of(source=manifest).source.sites) == {0, 1, 2}
    with pytest.raises(InputError, match="two or more sites"):
        study_of(source=sites.source)
