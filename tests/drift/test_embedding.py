import numpy as np
import pytest
from sklearn.metrics import silhouette_score

from medda.drift.embedding import embed


def test_groups_are_sampled_evenly_and_stay_apart():
    groups = np.repeat(["large", "small"], [300, 30])
    features = (
        np.random.default_rng(0).standard_normal((330, 70)) + 3 * (groups == "small")[:, None]
    )
    rows, points = embed(features, groups, most=60)
    assert np.unique(groups[rows], return_counts=True)[1].tolist() == [30, 30]
    assert silhouette_score(points, groups[rows]) > 0.5
    np.testing.assert_array_equal(points, embed(features, groups, most=60).points)


@pytest.mark.parametrize("features", [np.zeros((6, 4)), np.eye(2), np.arange(5.0)[:, None]])
def test_degenerate_features_still_have_places(features):
    points = embed(features, np.zeros(len(features))).points
    assert points.shape == (len(features), 2)
    assert np.isfinite(points).all()
