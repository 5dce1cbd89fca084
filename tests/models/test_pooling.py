import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from sklearn.metrics import roc_auc_score

from medda.errors import InputError
from medda.findings import Findings
from medda.imaging.augmentation import augment
from medda.label_space import LabelSpace
from medda.models.encoder import Encoder
from medda.models.features import FeatureCache, ImageFeatures
from medda.models.inference import case_logits
from medda.models.inputs import Bags, EncodedInputs, Inputs
from medda.models.model import starting_encoder
from medda.models.network import Head, Network
from medda.models.pooling import Attention
from medda.runs.card import BagPooling
from medda.training.attention import SHARPNESS, fit_attention
from tests.training.arrays import ArrayPixels, frozen_encoder, squares

CPU = torch.device("cpu")
CASE_OF = [0, 0, 0, 1, 2, 2, 2, 2, 2]
YES_OR_NO = LabelSpace(("no", "yes"), "yes")


@pytest.mark.parametrize("kind", ["attention", "mean", "max"])
def test_a_case_scores_alike_alone_in_company_in_any_order_and_from_the_cache(kind):
    encoder = frozen_encoder().with_pooling(BagPooling(kind=kind, channels=1, findings=2))
    for queries in encoder.pooling.parameters():
        queries.normal_(0, 10)
    head = Head(encoder.width, encoder.architecture("plain", 8), 2)
    network, images = Network(encoder, head).eval(), squares(9, seed=0)[0].array
    bags = Bags(ArrayPixels(images, CASE_OF))
    together = case_logits(network, Inputs(bags, CPU))
    for case in range(3):
        stacked = torch.from_numpy(images[bags.members(case)[::-1]]).flatten(0, 1)[None] / 255
        np.testing.assert_allclose(network(stacked).detach()[0], together[case], atol=1e-5)
    cache = FeatureCache(encoder)
    cached = EncodedInputs(bags, CPU, cache.features(bags))
    np.testing.assert_allclose(case_logits(network, cached), together, atol=1e-5)
    assert cache.store.folder == FeatureCache(frozen_encoder()).store.folder


def test_a_bag_is_spread_evenly_over_any_count():
    bags = Bags(ArrayPixels(np.arange(9), CASE_OF))
    assert bags.spread(np.arange(3), 3).tolist() == [[0, 1, 2], [3, 3, 3], [4, 6, 8]]
    assert bags.spread(np.array([2, 2]), 2, [0, 0.99]).tolist() == [[4, 6], [6, 8]]


def test_all_images_of_a_bag_are_varied_alike():
    images = torch.rand(4, 3, 16, 16)
    alone = augment(images, "fundus", np.random.default_rng(0))
    stacked = augment(images.repeat(1, 5, 1, 1), "fundus", np.random.default_rng(0), images=5)
    torch.testing.assert_close(stacked, alone.repeat(1, 5, 1, 1))


def hidden_findings(count, seed):
    """Bags of 20 rows around a level of their own. Each finding raises two rows, in its way."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 2, (count, 2))
    rows = rng.normal(size=(count, 20, 30)) + 0.5 * rng.normal(size=(count, 1, 30))
    for finding in (0, 1):
        rows[:, 2 * finding : 2 * finding + 2, finding] += 5 * labels[:, [finding]]
    return rows.astype(np.float32), labels


def fitted(rows, labels, space=YES_OR_NO):
    flat = np.concatenate(rows)
    bags = Bags(ArrayPixels(flat, np.arange(len(rows)).repeat(list(map(len, rows)))))
    attention = Attention(30, sum(len(one.labels.findings) for one in space.problems))
    fit_attention(attention, ImageFeatures(bags, flat, CPU), labels, space)
    return attention.requires_grad_(False)


def test_attention_finds_each_findings_few_images():
    rows, labels = hidden_findings(120, seed=0)
    labels[:20, 1] = -1
    attention = fitted(rows, labels, Findings(("a", "b")))
    rows, labels = hidden_findings(200, seed=1)
    pooled, shares = attention(torch.from_numpy(rows)), attention.shares(torch.from_numpy(rows))
    for finding, has_it in enumerate(labels.T == 1):
        assert shares[has_it, 2 * finding : 2 * finding + 2].sum(dim=1).mean() > 0.4
        mean = roc_auc_score(has_it, rows.mean(axis=1)[:, finding])
        assert roc_auc_score(has_it, pooled[:, finding]) > mean + 0.1


def test_a_single_positive_case_leaves_the_mean():
    rows, _ = hidden_findings(12, seed=0)
    labels = (np.arange(12) == 0).astype(int)
    assert not fitted(rows, labels).queries.any()


@pytest.mark.parametrize("seed", range(5))
def test_a_finding_that_both_eyes_show_alike_leaves_the_mean(seed):
    rng, labels = np.random.default_rng(seed), np.arange(600) % 2
    rows = rng.normal(size=(600, 2, 30)) + 0.08 * labels[:, None, None]
    cases = [one[: 2 if at < 20 else 1] for at, one in enumerate(rows.astype(np.float32))]
    assert not fitted(cases, labels).queries.any()


def test_cases_of_one_image_do_not_sharpen_the_others_attention():
    rows, labels = hidden_findings(300, seed=0)
    cases = [one if at % 3 == 0 else one[:1] for at, one in enumerate(rows)]
    scores = rows[::3] @ fitted(cases, labels[:, 0]).queries.numpy()
    assert scores.var(axis=1).mean() ** 0.5 == pytest.approx(SHARPNESS, rel=0.1)


def test_a_3d_densenet_takes_any_depth_and_its_own_weights(tmp_path):
    encoder = starting_encoder("monai:densenet121", 32, "early", "random", channels=4).eval()
    volumes = torch.rand(1, 16, 4, 32, 32)
    twice = volumes.repeat_interleave(2, dim=1).flatten(1, 2)
    with torch.no_grad():
        torch.testing.assert_close(encoder(volumes.flatten(1, 2)), encoder(twice))
    assert {weight.requires_grad for weight in encoder.parameters()} == {False, True}
    state = {
        key: value.contiguous() for key, value in encoder.backbone.network.state_dict().items()
    }
    save_file(state, file := tmp_path / "own.safetensors")
    loaded = Encoder("monai:densenet121", 32, "all", str(file), arguments={"channels": 4})
    torch.testing.assert_close(loaded.state_dict(), encoder.state_dict())
    for name, weights, message in (
        ("monai:resnet10", str(file), "does not fit"),
        ("monai:resnet10", "pretrained", "no pretrained"),
        ("monai:resnet19", "random", "Did you mean"),
    ):
        with pytest.raises(InputError, match=message):
            starting_encoder(name, 32, "none", weights)
