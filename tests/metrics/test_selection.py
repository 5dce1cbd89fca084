import numpy as np
import pytest
from scipy.special import expit

from medda.metrics.selection import pick_for_testing


@pytest.mark.parametrize("prevalence", [0.15, 0.5, 0.7])
def test_a_worklist_knows_the_auc_about_as_well_as_a_random_sample(prevalence):
    rng = np.random.default_rng(0)
    is_ill = rng.random(20_000) < prevalence
    scores = expit(2 * rng.normal(size=len(is_ill)) + 4 * (is_ill - 0.5))
    order = np.argsort(scores)
    is_ill, scores = is_ill[order], scores[order]
    below = np.cumsum(~is_ill) / np.sum(~is_ill)
    above = 1 - np.cumsum(is_ill) / np.sum(is_ill)
    auc = below[is_ill].mean()
    influence = np.where(is_ill, (below - auc) / prevalence, (above - auc) / (1 - prevalence))

    def draw(count):
        return pick_for_testing((scores > 0.5).astype(int), abs(scores - 0.5), 1, count, seed=0)

    everyone, short = draw(len(scores)), draw(100)
    variance = sum(
        (size / len(scores)) ** 2 * influence[everyone.chosen[everyone.strata == at]].var() / taken
        for at, (size, taken) in enumerate(zip(short.sizes, np.bincount(short.strata), strict=True))
    )
    assert variance < 1.1 * influence.var() / 100


def test_a_longer_worklist_holds_every_shorter_one():
    scores = np.random.default_rng(0).random(300) ** 3
    lists = [
        set(pick_for_testing((scores > 0.5).astype(int), abs(scores - 0.5), 1, count, 0).chosen)
        for count in range(48, 301)
    ]
    assert [len(one) for one in lists] == list(range(48, 301))
    assert all(map(set.issubset, lists, lists[1:]))
