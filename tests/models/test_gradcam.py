import numpy as np
import pytest
import torch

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


@torch.no_grad()
def keep_evidence_in_place(encoder):
    """Black gives the same activations everywhere, and only a ViT's last block mixes patches."""
    encoder.mean.zero_()
    if encoder.has_tokens:
        encoder.backbone.pos_embed.zero_()
        for block in encoder.backbone.blocks[:-1]:
            block.attn.proj.weight.zero_()


@pytest.mark.parametrize("freeze", ["none", "all"])
@pytest.mark.parametrize("backbone", ["test_resnet", "test_vit"])
def test_the_heat_lies_on_the_spot_that_raises_a_class(backbone, freeze):
    network = network_of(backbone, freeze).eval()
    keep_evidence_in_place(network.encoder)
    black = torch.zeros(1, SIZE, SIZE)

    for place, corner in enumerate(CORNERS):
        image = black.clone()
        image[0][corner] = 1e-3  # So faint that the gradient tells its whole effect.
        with_spot, without = network(torch.stack([image, black]))
        raised = int((with_spot - without).argmax())

        heat, against = (heat_map(network, image, index) for index in (raised, 1 - raised))

        assert (heat.shape, heat.min(), heat.max()) == ((SIZE, SIZE), 0, 1)
        assert np.argmax([heat[each].mean() for each in CORNERS]) == place
        assert np.argmin([against[each].mean() for each in CORNERS]) == place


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
