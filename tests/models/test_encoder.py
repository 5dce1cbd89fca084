import pytest
import timm
import torch
from safetensors.torch import save_file

from medda import devices
from medda.errors import InputError
from medda.models.encoder import Encoder
from medda.models.inference import full_precision, scoring
from medda.models.model import load_model, starting_encoder
from tests.models.untrained import make_card, make_model


def test_early_freezing_of_a_resnet_ends_after_layer2():
    backbone = Encoder("resnet18", 32, "early", "random").backbone
    trained = {name.split(".")[0] for name, p in backbone.named_parameters() if p.requires_grad}
    assert trained == {"layer3", "layer4"}


@pytest.mark.parametrize(
    ("name", "last_frozen", "first_trained"),
    [
        ("poolformer_s12", "stages.1", "stages.2"),
        ("pit_ti_224", "transformers.0", "transformers.2"),
    ],
)
def test_early_freezing_where_timm_names_no_stages(name, last_frozen, first_trained):
    backbone = Encoder(name, 64, "early", "random").backbone
    assert not any(p.requires_grad for p in backbone.get_submodule(last_frozen).parameters())
    assert all(p.requires_grad for p in backbone.get_submodule(first_trained).parameters())
    assert not next(backbone.parameters()).requires_grad


@pytest.mark.parametrize(
    ("name", "size"), [("test_vit", 41), ("test_convnext", 34), ("visformer_tiny", 46)]
)
def test_no_pixel_is_left_out_of_the_patches(name, size):
    image = torch.rand(1, 1, size, size, requires_grad=True)
    encoder = Encoder(name, size, "none", "random")
    (encoder(image) * torch.randn(encoder.width)).sum().backward()
    assert image.grad.all()


def test_a_saved_model_enlarges_its_images_only_if_it_was_trained_so(tmp_path):
    card = make_card(backbone="test_convnext")
    card = card.model_copy(
        update={"preprocessing": card.preprocessing.model_copy(update={"image_size": 41})}
    )
    images = torch.rand(2, 1, 41, 41)
    for may_enlarge, side in ((True, 44), (False, 41)):
        model = make_model(card, may_enlarge=may_enlarge)
        model.save(tmp_path)
        network = load_model(tmp_path, device=torch.device("cpu")).network
        assert network.encoder.side == side
        torch.testing.assert_close(network(images), model.network(images))


def test_nothing_is_channels_last_on_mps(monkeypatch):
    monkeypatch.setattr(devices, "MPS", "meta")
    encoder, seen = Encoder("test_resnet", 32, "none", "random"), []
    assert not all(weight.is_contiguous() for weight in encoder.parameters())
    torch.nn.Sequential(encoder).to("meta")
    assert all(weight.is_contiguous() for weight in encoder.parameters())
    for layer in (encoder.backbone, encoder.backbone.bn1):
        layer.register_forward_pre_hook(lambda _, given: seen.append(given[0].is_contiguous()))
    encoder.backbone.bn1(torch.empty(2, 8, 8, 32, device="meta").movedim(3, 1))
    encoder(torch.empty(2, 3, 32, 32, device="meta"))
    assert seen == [True] * 3


@pytest.mark.parametrize("chosen", ["none", "ieee", "tf32", "bf16"])
def test_scoring_is_in_full_precision_whatever_the_user_chose(chosen):
    backends = torch.backends
    settings = (backends.cudnn.conv, backends.cuda.matmul, backends.mkldnn.conv)
    at_first = [setting.fp32_precision for setting in settings]
    with backends.flags(fp32_precision=chosen):
        before = [setting.fp32_precision for setting in settings]
        with full_precision():
            assert {setting.fp32_precision for setting in settings} == {"ieee"}
        assert [setting.fp32_precision for setting in settings] == before
    assert [setting.fp32_precision for setting in settings] == at_first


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


def test_timm_fits_a_familys_own_file_to_the_size(tmp_path, caplog):
    name, size = "eva02_tiny_patch14_224", 56
    state = timm.create_model(name).state_dict()
    save_file(state, tmp_path / "w.safetensors")
    backbone = starting_encoder(name, size, "none", str(tmp_path / "w.safetensors")).backbone
    key = next(key for key in reversed(state) if "mlp.fc2.weight" in key)
    assert torch.equal(backbone.state_dict()[key], state[key])
    assert "state_dict" not in backbone.pretrained_cfg
    assert "Any classifier in that file is not used" in caplog.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.pop("bn1.running_var"), "missing: bn1.running_var"),
        (lambda state: state.update({"layer1.1.bn1.bias": torch.ones(8)}), "has more layers"),
        (lambda state: state.update({"bn1.bias": torch.ones(1, 2)}), "size mismatch for bn1.bias"),
        (lambda state: state["bn1.bias"].fill_(torch.nan), "empty or damaged"),
    ],
)
def test_a_file_that_nearly_fits_is_refused(change, message, tmp_path):
    change(state := timm.create_model("test_resnet").state_dict())
    save_file(state, tmp_path / "w.safetensors")
    with pytest.raises(InputError, match=message):
        Encoder("test_resnet", 32, "none", str(tmp_path / "w.safetensors"))


def test_weights_of_another_network_or_a_pickle_are_refused(tmp_path):
    state = timm.create_model("test_vit").state_dict()
    save_file(state, tmp_path / "vit.safetensors")
    torch.save(state, tmp_path / "vit.pt")
    with pytest.raises(InputError, match="does not fit test_resnet"):
        Encoder("test_resnet", 32, "none", str(tmp_path / "vit.safetensors"))
    with pytest.raises(InputError, match="pickled files are never opened"):
        Encoder("test_vit", 32, "none", str(tmp_path / "vit.pt"))


@pytest.mark.parametrize("name", ["resnet18.tv_in1", "hf-hub:someone/model"])
def test_a_saved_model_cannot_name_an_unregistered_backbone(name):
    with pytest.raises(InputError, match="Unknown backbone"):
        Encoder(name, 32, "none", "random", arguments={})


def test_scoring_gives_a_transformers_ordinary_features():
    encoder, images = Encoder("test_vit", 48, "all", "random"), torch.rand(3, 1, 48, 48)
    with scoring():
        fast = encoder(images)
    torch.testing.assert_close(fast, encoder(images), rtol=1e-4, atol=1e-5)
