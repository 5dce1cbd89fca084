import pytest
import timm
import torch
from safetensors.torch import save_file

from medda.errors import InputError
from medda.models.encoder import Encoder
from medda.models.inference import scoring


def test_early_freezing_of_a_resnet_ends_after_layer2():
    backbone = Encoder("resnet18", 32, "early", "random").backbone
    trained = {name.split(".")[0] for name, p in backbone.named_parameters() if p.requires_grad}
    assert trained == {"layer3", "layer4"}


def test_alexnet_gives_its_last_hidden_layer():
    encoder = Encoder("alexnet", 64, "early", "random")
    assert encoder.width == 4096
    assert not encoder.backbone.features[0].weight.requires_grad


def test_a_backbone_brings_its_own_normalisation():
    vit = Encoder("vit_tiny_patch16_224.augreg_in21k_ft_in1k", 32, "all", "random")
    assert vit.mean.flatten().tolist() == [0.5] * 3
    assert vit.width == 2 * 192
    assert not vit.train().backbone.training


@pytest.mark.parametrize("name", ["test_resnet", "test_vit"])
def test_a_local_file_gives_the_weights_at_any_image_size(name, tmp_path):
    state = timm.create_model(name).state_dict()
    save_file(state, tmp_path / "w.safetensors")
    loaded = Encoder(name, 64, "none", str(tmp_path / "w.safetensors")).backbone.state_dict()
    for key in loaded.keys() - {"pos_embed"}:
        assert torch.equal(loaded[key], state[key])


def test_weights_of_another_network_or_a_pickle_are_refused(tmp_path):
    state = timm.create_model("test_vit").state_dict()
    save_file(state, tmp_path / "vit.safetensors")
    torch.save(state, tmp_path / "vit.pt")
    with pytest.raises(InputError, match="does not fit test_resnet"):
        Encoder("test_resnet", 32, "none", str(tmp_path / "vit.safetensors"))
    with pytest.raises(InputError, match="pickled files are never opened"):
        Encoder("test_vit", 32, "none", str(tmp_path / "vit.pt"))


@pytest.mark.parametrize("name", ["resnet18.tv_in1", "hf-hub:someone/model"])
def test_an_unregistered_backbone_is_refused(name):
    with pytest.raises(InputError, match="Unknown backbone"):
        Encoder(name, 32, "none", "random")


def test_scoring_gives_a_transformers_ordinary_features():
    encoder, images = Encoder("test_vit", 48, "all", "random"), torch.rand(3, 1, 48, 48)
    with scoring():
        fast = encoder(images)
    torch.testing.assert_close(fast, encoder(images), rtol=1e-4, atol=1e-5)
