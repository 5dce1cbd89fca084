"""Backbones from a hub's folder, and LoRA. A saved model opens without the folder."""

import json
import shutil

import pandas as pd
import pytest
import timm
import torch
from numpy.testing import assert_allclose
from safetensors.torch import load_file, save_file

import medda
from medda import InputError
from medda.models.encoder import Encoder
from medda.recipe.schema import ModelSettings
from tests import toy


def save_transformers(folder):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "num_attention_heads": 1, "patch_size": 8, "image_size": 64}
    model = transformers.Dinov2Model(transformers.Dinov2Config(num_hidden_layers=3, **sizes))
    model.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text('{"image_mean": [0.25, 0.25, 0.25]}')
    return lambda images: model(images).last_hidden_state[:, 0]


def save_timm(folder):
    model = timm.create_model("test_resnet", num_classes=0).eval()
    own = model.pretrained_cfg | {"mean": [0.25] * 3, "std": [0.229, 0.224, 0.225]}
    config = {"architecture": "test_resnet", "num_classes": 0, "pretrained_cfg": own}
    (folder / "config.json").write_text(json.dumps(config))
    save_file(model.state_dict(), folder / "model.safetensors")
    return model


def save_open_clip(folder):
    open_clip = pytest.importorskip("open_clip")
    vision = {"image_size": 32, "layers": 2, "width": 64, "patch_size": 8}
    text = {"vocab_size": 4, "width": 8, "heads": 1, "layers": 1}
    config = {"embed_dim": 8, "vision_cfg": vision, "text_cfg": text}
    model = open_clip.CLIP(**config).eval()
    preprocess = {"mean": [0.25] * 3, "std": [0.229, 0.224, 0.225]}
    whole = {"model_cfg": config, "preprocess_cfg": preprocess}
    (folder / "open_clip_config.json").write_text(json.dumps(whole))
    save_file(model.state_dict(), folder / "open_clip_model.safetensors")
    return model.encode_image


@pytest.mark.parametrize("save", [save_transformers, save_timm, save_open_clip])
@torch.no_grad()
def test_features_are_the_librarys_own_and_it_is_rebuilt_offline(save, tmp_path):
    theirs, pixels = save(tmp_path), torch.rand(2, 3, 32, 32)
    encoder = Encoder("maker/model", 32, "all", str(tmp_path))
    own = theirs((pixels - 0.25) / torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1))
    assert_allclose(encoder(pixels)[:, : own.shape[1]], own, atol=1e-5)
    arguments = json.loads(encoder.architecture("linear", 1).model_dump_json())["arguments"]
    assert str(tmp_path) not in str(arguments)
    again = Encoder("maker/model", 32, "all", "random", arguments=arguments)
    again.load_state_dict(encoder.state_dict())
    assert_allclose(again(pixels), encoder(pixels))


def test_tuning_thaws_a_transformers_models_top(tmp_path):
    save_transformers(tmp_path)
    thawed = Encoder("maker/model", 32, "after_tuning", str(tmp_path)).thawed()
    blocks = thawed.backbone.network.encoder.layer
    assert [block.norm1.weight.requires_grad for block in blocks] == [False, False, True]


def test_lora_is_merged_into_a_plain_model(sites, tmp_path):
    (folder := tmp_path / "hub").mkdir()
    before = save_timm(folder).state_dict()
    settings = {"model.backbone": "maker/model", "model.weights": folder, "model.lora_rank": 2}
    run = medda.train(source=sites.source, overrides=toy.TINY | settings, out=tmp_path / "run")
    shutil.rmtree(folder)
    saved = load_file(run.model / "weights.safetensors")
    after = {key.removeprefix("encoder.backbone."): value for key, value in saved.items()}
    change = (after["conv1.0.weight"] - before["conv1.0.weight"]).flatten(1)
    assert torch.linalg.matrix_rank(change, rtol=1e-3) == 2
    assert after["bn1.weight"].equal(before["bn1.weight"])
    table = pd.read_csv(run.predictions)
    found = medda.predict(run, list(table["path"]))
    assert_allclose(found["prob_PNEUMONIA"], table["prob_PNEUMONIA"], atol=1e-4)


def test_a_hub_name_or_lora_is_one_line():
    for line in ({"backbone": "microsoft/rad-dino"}, {"backbone": "resnet50", "lora_rank": 8}):
        assert ModelSettings(**line).freeze == "after_tuning"
    with pytest.raises(ValueError, match="needs `freeze: after_tuning`"):
        ModelSettings(lora_rank=8, freeze="all")


def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(InputError, match="no model of timm, transformers or open_clip"):
        Encoder("maker/model", 32, "all", str(tmp_path))
