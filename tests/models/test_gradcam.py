import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.optim.swa_utils import update_bn

from medda.errors import InputError
from medda.models.encoder import Encoder
from medda.models.gradcam import heat_map, log_odds
from medda.models.network import Head, Network
from medda.runs.card import Architecture

SIZE = 64
CORNERS = [(slice(top, top + 16), slice(left, left + 16)) for top in (0, 48) for left in (0, 48)]


def network_of(backbone, freeze="none"):
    torch.manual_seed(0)
    encoder = Encoder(backbone, SIZE, freeze, weights="random")
    shape = Architecture(backbone=backbone, freeze=freeze, head="plain", width=16)
    return Network(encoder, Head(encoder.width, shape, 2))


def images_with_spots():
    """Four dark images, then one with a bright square in each corner in turn."""
    images = 0.2 * torch.rand(8, 1, SIZE, SIZE)
    for image, corner in zip(images[4:, 0], CORNERS, strict=True):
        image[corner] = 1
    return images


@pytest.mark.parametrize("freeze", ["none", "all"])
@pytest.mark.parametrize("backbone", ["test_resnet", "test_vit"])
def test_the_heat_lies_on_the_finding(backbone, freeze):
    network = network_of(backbone, freeze).train()
    optimiser = torch.optim.Adam(network.parameters(), lr=0.002)
    for _ in range(30):
        optimiser.zero_grad()
        F.cross_entropy(network(images_with_spots()), torch.arange(8) // 4).backward()
        optimiser.step()
    update_bn([images := images_with_spots()], network)
    assert network.eval()(images).argmax(1).tolist() == [0] * 4 + [1] * 4

    for place, image in enumerate(images[4:]):
        heat = heat_map(network, image, class_index=1)
        assert (heat.shape, heat.max()) == ((SIZE, SIZE), 1)
        assert heat.min() >= 0
        assert np.argmax([heat[corner].mean() for corner in CORNERS]) == place


def test_the_network_is_left_as_it_was():
    network, image = network_of("test_resnet").eval(), torch.rand(1, SIZE, SIZE)
    before = network(image[None])
    with torch.no_grad():
        heat_map(network, image, 0)
    assert torch.equal(network(image[None]), before)
    assert not any(module.training or module._forward_hooks for module in network.modules())
    assert all(parameter.grad is None for parameter in network.parameters())


def test_no_evidence_gives_an_empty_map():
    network = network_of("test_resnet").eval()
    torch.nn.init.zeros_(network.head.classifier.weight)
    assert not heat_map(network, torch.rand(1, SIZE, SIZE), 0).any()


def test_a_backbone_without_one_feature_map_is_refused():
    with pytest.raises(InputError, match="Grad-CAM needs one feature map"):
        heat_map(network_of("pit_ti_224").eval(), torch.rand(1, SIZE, SIZE), 0)


def test_log_odds_are_those_of_the_probabilities():
    logits = torch.tensor([[1.0, 3.0, -2.0]])
    torch.testing.assert_close(log_odds(logits), logits.softmax(1).logit())
