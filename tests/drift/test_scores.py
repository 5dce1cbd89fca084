import numpy as np
import pytest

from medda.drift import scores


def outputs(rng, count=90):
    labels = np.arange(count) % 3
    features = rng.standard_normal((count, 8)) + 8 * np.eye(8)[labels]
    return features, features[:, :3], labels


def test_a_sound_network_outscores_a_collapsed_one_and_repeats():
    rng = np.random.default_rng(0)
    validation, (features, logits, _) = outputs(rng), outputs(rng)
    sound = scores.label_free_scores(*validation, features, logits, 0)
    constant = np.tile([9.0, 0, 0], (90, 1))
    collapsed = scores.label_free_scores(
        0 * features, constant, validation[2], 0 * features, constant, 0
    )
    assert sound == scores.label_free_scores(*validation, features, logits, 0)
    assert all(sound[name] > collapsed[name] for name in sound)
    assert (sound["source_validation"], sound["class_ami"]) == (1, 1)
    assert (collapsed["source_validation"], collapsed["class_ami"]) == (pytest.approx(1 / 3), 0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("fill", [0, 1e30, np.inf, np.nan])
@pytest.mark.parametrize("count", [1, 3, 30])
def test_scores_are_always_finite(fill, count):
    features, logits, labels = outputs(np.random.default_rng(0), count)
    with np.errstate(invalid="ignore"):
        found = scores.label_free_scores(
            fill * features, fill * logits, labels, features, logits, 0
        )
    assert len(found) == 6
    assert np.isfinite(list(found.values())).all()


def test_weights_follow_the_density_ratio():
    rng = np.random.default_rng(0)
    source, target = rng.standard_normal((4000, 1)), rng.standard_normal((2000, 1)) + 0.5
    weights = scores.importance_weights(source, target)
    assert weights.mean() == pytest.approx(1)
    assert np.mean(weights * source[:, 0]) == pytest.approx(0.5, abs=0.08)


def test_scores_by_hand():
    losses, weights, certain = np.array([1.0, 3.0]), np.array([0.5, 1.5]), np.eye(2)[[0, 0, 1, 1]]
    assert scores.balanced_accuracy(
        np.array([0, 0, 0, 2]), np.array([0, 0, 1, 2])
    ) == pytest.approx(5 / 6)
    assert scores.importance_weighted(losses, weights) == -2.5
    assert scores.dev(losses, weights) == pytest.approx(-(2 / 3 + 3 * 4 / 3) / 2)
    assert scores.information_maximisation(certain) == pytest.approx(np.log(2))
    assert scores.bnm(certain) == pytest.approx(np.sqrt(2) / 2)
