import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from medda.models.inputs import Inputs
from medda.training.batches import Batches, Sampler, source_sampler
from medda.training.data import Labelled, SourceData
from tests.training.arrays import ArrayPixels, image_task, tiny_recipe


def source_with(labels, own=None):
    inputs = Inputs(ArrayPixels(np.zeros((len(labels), 1))), torch.device("cpu"))
    train = Labelled(inputs, np.array(labels))
    return SourceData(train, own or len(labels), train, 0)


def draws(sampler):
    return np.concatenate([sampler.draw(16, np.random.default_rng(step)) for step in range(200)])


@given(st.lists(st.floats(0.01, 1), min_size=1, max_size=8), st.integers(2, 64), st.integers(0, 99))
def test_each_group_gets_its_share_to_within_one(shares, count, seed):
    groups = [np.arange(100) + 100 * group for group in range(len(shares))]
    drawn = Sampler(groups, shares).draw(count, np.random.default_rng(seed))
    counts = np.bincount(drawn // 100, minlength=len(shares))
    assert len(set(drawn)) == count
    assert np.abs(counts - count * np.divide(shares, sum(shares))).max() < 1 + 1e-9


def test_a_rare_class_is_drawn_as_often_as_a_common_one_unless_told_otherwise():
    source = source_with([0] * 95 + [1] * 5)
    assert np.mean(draws(source_sampler(source, True)) >= 95) == 0.5
    assert 0.04 < np.mean(draws(source_sampler(source, False)) >= 95) < 0.06


def test_a_few_labelled_target_images_fill_a_quarter_of_the_batch():
    source = source_with([0, 1] * 102, own=200)
    assert np.mean(draws(source_sampler(source, True)) >= 200) == 0.25


def test_a_batch_depends_on_its_step_alone_and_the_baseline_sees_the_same_source():
    recipe = tiny_recipe(train__corruptions=["gaussian_noise"])
    task = image_task(recipe)
    both, alone = (
        Batches(recipe, task.data, sites, task.hardware)
        for sites in (["source", "target"], ["source"])
    )
    later, earlier = both[5], both[2]
    torch.testing.assert_close(tuple(both[5]), tuple(later), rtol=0, atol=0)
    assert not torch.equal(earlier.source, later.source)
    assert torch.equal(alone[5].source, later.source)
    assert len(alone[5].target) == 0


def test_a_process_reads_only_its_own_rows_of_the_batch(monkeypatch):
    recipe = tiny_recipe(train__corruptions=["gaussian_noise"])
    task = image_task(recipe)
    batches, pixels = (
        Batches(recipe, task.data, ["source", "target"], task.hardware),
        task.data.target.pixels,
    )
    whole, asked = batches[3], []
    monkeypatch.setattr(pixels, "take", lambda rows: asked.extend(rows) or pixels.array[rows])
    batches.part, batches.parts = 2, 4
    torch.testing.assert_close(batches[3][:4], tuple(rows[4:6] for rows in whole[:4]))
    assert asked == whole.target_samples[4:6].tolist()
