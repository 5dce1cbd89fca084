"""Each form that a model is held in gives its own probabilities, or is refused with the cause."""

import argparse
import json
import os
import re
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from monai.networks import nets
from numpy.testing import assert_allclose
from PIL import Image
from safetensors.torch import save_file
from torch import nn
from torchvision import transforms as T

import medda
from medda import InputError, trust
from medda.imaging.framing import Frame
from medda.models.imported import architectures
from medda.models.imported.fitting import Fit
from medda.models.imported.processors import of_image_processor
from medda.models.imported.readers import XRV_FINDINGS
from medda.runs.card import LIBRARIES
from medda.workflows.importing.options import own_preprocessing
from tests.workflows.importing import makers
from tests.workflows.importing.makers import batch, probabilities, responsive

RESNET = "timm:test_resnet"
FACTORY = "tests.workflows.importing.makers:OwnNet"
GREY = T.Compose([T.Grayscale(), T.Resize((32, 32)), T.ToTensor(), T.Normalize(0.449, 0.226)])


def prefixed(prefix, network):
    return {prefix + key: value for key, value in network.state_dict().items()}


def lightning(network):
    settings = argparse.Namespace(data=Path("images"), best=np.float64(0.9))
    state = prefixed("model._orig_mod.", network) | {"criterion.weight": torch.ones(2)}
    return {"epoch": 3, "state_dict": state, "hyper_parameters": {"args": settings}}


def separate_head(network):
    state = prefixed("backbone.", network)
    return {key.replace("backbone.fc", "head"): value for key, value in state.items()}


def with_optimiser(network):
    optimiser = torch.optim.Adam(network.parameters()).state_dict()
    return {"model": network.state_dict(), "optimizer": optimiser, "loss": torch.tensor(0.1)}


def compiled_and_averaged(network):
    average = torch.optim.swa_utils.AveragedModel(network)
    return {"run": {"ema": prefixed("_orig_mod.", average)}}


@pytest.mark.parametrize(
    "saved",
    [
        lambda network: prefixed("module.", network),
        lightning,
        separate_head,
        with_optimiser,
        compiled_and_averaged,
    ],
)
def test_a_checkpoint_gives_its_own_probabilities(saved, resnet, imported, scores, photos):
    found = scores(imported(saved(resnet), RESNET))
    assert_allclose(found, probabilities(resnet, batch(photos)), atol=1e-4)
    assert found.std() > 0.1


@pytest.mark.parametrize("precision", [torch.float16, torch.bfloat16])
def test_half_precision_weights_are_run_in_full(precision, resnet, imported, scores, photos):
    half = deepcopy(resnet).to(precision)
    found = scores(imported(half.state_dict(), RESNET))
    assert_allclose(found, probabilities(half.float(), batch(photos)), atol=1e-4)


def test_the_command_reads_safetensors_and_says_that_it_is_unchecked(resnet, cli, fresh, scores):
    save_file(resnet.state_dict(), weights := fresh(".safetensors"))
    options = ["--classes", "cat, dog", "--positive-class", "cat", "--threshold", 0.2]
    done = cli("import", weights, "--architecture", RESNET, *options, "--out", out := fresh())
    assert done.status == 0
    assert "NOT checked" in done.out
    assert "cat against dog, at a threshold of 0.2" in done.out
    assert "--image-size 160" in done.out
    assert len(scores(out)) == 6


def test_torchvision_with_one_channel_one_logit_and_a_new_head(imported, scores, photos, fresh):
    network, images = torchvision.models.resnet18(), batch(photos, GREY)
    network.conv1 = nn.Conv2d(1, 64, 7, 2, 3)
    network.fc = nn.Sequential(nn.Linear(512, 8), nn.ReLU(), nn.Dropout(), nn.Linear(8, 1))
    own = probabilities(responsive(network, images), images)
    with pytest.raises(InputError, match="Add --check"):
        imported(network.state_dict(), "torchvision:resnet18")
    check = makers.write_scores(fresh(".csv"), photos, own)
    model = imported(network.state_dict(), "torchvision:resnet18", check=check)
    assert_allclose(scores(model), own, atol=1e-4)


def two_layers(width):
    return nn.Linear(width, 8), nn.ReLU(), nn.Linear(8, 2)


@pytest.mark.parametrize(
    ("name", "head"),
    [
        ("efficientnet_b0", lambda own: (own[0], *two_layers(1280))),
        ("convnext_tiny", lambda own: (*own[:2], *two_layers(768))),
        ("convnext_tiny", lambda own: (nn.Flatten(), nn.Dropout(), nn.Linear(768, 2))),
        ("mobilenet_v3_small", lambda own: (*own[:3], nn.Linear(1024, 2))),
    ],
)
def test_a_stack_of_layers_is_exchanged_as_far_as_it_differs(name, head):
    with torch.device("meta"):
        theirs, ours = (torchvision.models.get_model(name) for _ in range(2))
        theirs.classifier = nn.Sequential(*head(theirs.classifier))
        assert not Fit.of(ours, theirs.state_dict()).misfits
    kinds = [
        [type(one) for one in network.classifier if not isinstance(one, nn.Flatten | nn.Dropout)]
        for network in (ours, theirs)
    ]
    assert kinds[0] == kinds[1]
    assert ours(torch.zeros(2, 3, 32, 32, device="meta")).shape == (2, 2)


def test_a_densenet_of_old_torchvision_fits():
    with torch.device("meta"):
        network = torchvision.models.densenet121()
        state = prefixed("module.densenet121.", network)
        old = {re.sub(r"(layer\d+\.[a-z]+)([12])", r"\1.\2", k): t for k, t in state.items()}
        assert old.keys() != state.keys()
        assert not Fit.of(network, old).misfits


def test_an_inception_must_say_whether_it_rescales(imported, scores, photos):
    own = {"aux_logits": False, "transform_input": True, "init_weights": False}
    network = responsive(
        torchvision.models.googlenet(num_classes=2, **own), images := batch(photos)
    )
    with pytest.raises(InputError, match="transform_input=true"):
        imported(network.state_dict(), "torchvision:googlenet")
    model = imported(network)
    assert model.card.architecture.backbone == "torchvision:googlenet"
    assert_allclose(scores(model), probabilities(network, images), atol=1e-4)


def test_monai_with_its_own_transforms(imported, scores, photos):
    from monai import transforms as M

    steps = M.Compose(
        [M.LoadImage(ensure_channel_first=True), M.ScaleIntensity(), M.Resize((32, 32))]
    )
    images = torch.stack([steps(path).as_tensor() for path in photos])
    arguments = {"block_config": [1, 1], "growth_rate": 4, "init_features": 8}
    network = responsive(nets.DenseNet(2, 3, 2, **arguments), images)
    own = {"scaling": "minmax", "interpolation": "area", "transpose": True, "mean": 0, "std": 1}
    model = imported(network.state_dict(), "monai:DenseNet", arguments=arguments, **own)
    assert_allclose(scores(model), probabilities(network, images), atol=1e-3)


def test_torchxrayvision_gives_one_finding_at_its_threshold(imported, fresh):
    network = torchvision.models.densenet121(num_classes=len(XRV_FINDINGS))
    network.features.conv0 = nn.Conv2d(1, 64, 7, 2, 3, bias=False)
    state = network.state_dict() | {"op_threshs": torch.tensor([torch.nan] + [0.125] * 17)}
    options = {"architecture": "torchxrayvision:densenet121", "classes": None}
    model = imported(state, positive_class="effusion", **options)
    exported = torch.load(medda.export(model, "state_dict", fresh(".pt")).path)
    assert_allclose(exported["op_threshs"], state["op_threshs"])
    card = model.card
    assert (card.classes, card.decision.threshold) == (("No Effusion", "Effusion"), 0.125)
    with pytest.raises(InputError, match="not trained for Atelectasis"):
        imported(state, positive_class="Atelectasis", **options)


def test_one_of_several_findings(imported, scores, photos):
    network = makers.tiny("test_resnet", images := batch(photos), num_classes=3)
    model = imported(network, classes=None, findings="a,b,c", positive_class="b")
    assert_allclose(scores(model), network(images).sigmoid()[:, 1].detach(), atol=1e-4)


def test_sigmoids_are_not_taken_for_a_softmax(resnet, imported):
    with pytest.raises(InputError, match="Name them with --findings"):
        imported(nn.Sequential(resnet, nn.Sigmoid()))
    within = deepcopy(resnet)
    within.fc = nn.Sequential(within.fc, nn.Sigmoid())
    with pytest.raises(InputError, match="Name them with --findings"):
        imported(within)
    with pytest.raises(InputError, match="share a softmax"):
        imported(nn.Sequential(resnet, nn.Softmax(1)), classes=None, findings="a,b")


def test_several_classes_keep_the_likeliest(imported, photos):
    network = makers.tiny("test_resnet", images := batch(photos), num_classes=3)
    table = medda.predict(imported(network, classes="z,x,y"), photos)
    assert list(table["prediction"]) == ["zxy"[label] for label in network(images).argmax(1)]


def test_a_transformers_folder_needs_no_options(fresh, photos, scores):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1, "patch_size": 8}
    config = transformers.ViTConfig(
        image_size=32, num_hidden_layers=2, id2label=dict(enumerate(makers.CLASSES)), **sizes
    )
    processor = transformers.CLIPImageProcessor(size={"shortest_edge": 35}, crop_size=32)
    images = batch(photos, lambda image: processor(image, return_tensors="pt").pixel_values[0])
    network = responsive(transformers.ViTForImageClassification(config), images)
    network.save_pretrained(folder := fresh())
    processor.save_pretrained(folder)
    model = medda.import_model(folder, out=fresh())
    assert_allclose(scores(model), probabilities(network, images), atol=1e-4)

    network.classifier = nn.Linear(8, 1)  # Of which its configuration knows nothing.
    model = medda.import_model(network, classes=makers.CLASSES, out=fresh())
    assert model.card.architecture.backbone == "transformers:vit"
    assert_allclose(scores(model), probabilities(network, batch(photos)), atol=1e-4)

    network.vit.save_pretrained(folder)
    with pytest.raises(InputError, match=r"would be random: classifier\.bias"):
        medda.import_model(folder, out=fresh())
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": {}}))
    with pytest.raises(InputError, match="runs no code"):
        medda.import_model(folder, out=fresh())


@pytest.mark.parametrize(
    "name",
    ["ViT", "DeiT", "Bit", "ConvNext", "EfficientNet", "Levit", "PoolFormer"],
)
def test_an_image_processors_steps_are_repeated(name, photos):
    processor = getattr(pytest.importorskip("transformers"), f"{name}ImageProcessor")()
    own = own_preprocessing(of_image_processor(json.loads(processor.to_json_string())), {})
    image = Image.open(photos[0]).resize((301, 421), Image.Resampling.BICUBIC)
    mean, std = np.reshape(own.normalisation, (2, 3, 1, 1))
    ours = (Frame(own).apply(T.ToTensor()(image).numpy()) - mean) / std
    theirs = processor(image, return_tensors="pt").pixel_values[0]
    assert_allclose(ours[::-1] if own.bgr else ours, theirs, atol=1e-4)


def test_an_onnx_file_in_half_precision_with_channels_last(imported, scores, photos, fresh):
    """Its batch is fixed at one, and strong inputs overflow its softmax."""
    onnx = pytest.importorskip("onnx")
    text = """<ir_version: 9, opset_import: ["": 17]>
        g (float16[1, 32, 32, 3] x) => (float16[1, 3] y) {
            means = ReduceMean<axes = [1, 2], keepdims = 0>(x)
            logits = Cosh(means)
            y = Softmax(logits)
        }"""
    onnx.save(onnx.parser.parse_model(text), path := fresh(".onnx"))
    own = batch(photos).mean(dim=(2, 3)).cosh().softmax(1)[:, -1]
    assert_allclose(scores(imported(path, classes="a,b,c", image_size=None)), own, atol=1e-3)


def test_onnx_scores_and_cannot_be_adapted(imported, scores, photos, fresh, sites):
    images = batch(photos, GREY)
    network = responsive(makers.OwnNet(), images)
    torch.onnx.export(network, (images[:4],), path := fresh(".onnx"), verbose=False)
    model = imported(path, image_size=None, reference=sites.source)
    assert_allclose(scores(model), probabilities(network, images), atol=1e-4)
    assert medda.evaluate(model, sites.target, out=fresh()).results["metrics"]
    with pytest.raises(InputError, match="an ONNX file can only be run"):
        medda.adapt(model, sites.target, out=fresh())


def test_a_factory_needs_consent_at_each_use(imported, photos, scores, cli, fresh):
    network = responsive(makers.OwnNet(6), images := batch(photos, GREY))
    model = imported(network.state_dict(), FACTORY, arguments=["width=6"])
    with medda.trusting(FACTORY):
        assert_allclose(scores(model), probabilities(network, images), atol=1e-4)
    assert cli("--trust", FACTORY, "predict", model, photos[0], "--out", fresh()).status == 0
    makers.BUILT.clear()
    refused = cli("--trust", "other:net", "predict", model, photos[0], "--out", fresh())
    assert (refused.status, makers.BUILT) == (2, [])
    assert f"--trust {FACTORY}" in refused.err


def test_a_module_of_an_own_class_opens_later_with_an_instance(imported, photos, scores):
    network = responsive(makers.OwnNet(), images := batch(photos, GREY))
    model = imported(nn.DataParallel(network))
    assert_allclose(first := scores(model), probabilities(network, images), atol=1e-4)
    trust._kept.clear()  # As in another process.
    with pytest.raises(InputError, match=r"medda\.trusting\(network\)"):
        scores(model)
    with medda.trusting(makers.OwnNet().half()):
        assert_allclose(scores(model), first)


def test_a_librarys_module_needs_no_consent(imported, resnet):
    assert imported(resnet).card.architecture.backbone == RESNET


@pytest.mark.parametrize(
    "change",
    [
        {"arguments": {"checkpoint_path": "other.pt"}},
        {"backbone": "timm:hf-hub:someone/else"},
        {"backbone": "monai:Identity"},
    ],
)
def test_a_saved_model_cannot_name_other_sources(change, imported, resnet, scores):
    path = imported(resnet).folder / "model.json"
    card = json.loads(path.read_text())
    path.write_text(json.dumps(card | {"architecture": card["architecture"] | change}))
    with pytest.raises(InputError, match=r"could load other weights|Unknown (timm|MONAI)"):
        scores(path.parent)


@pytest.mark.parametrize("is_zipped", [True, False])
def test_a_pickle_that_would_run_code_is_refused(is_zipped, resnet, imported, fresh):
    marker = fresh()

    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(marker),)

    content = {"state_dict": resnet.state_dict(), "extra": Payload()}
    torch.save(content, path := fresh(".pt"), _use_new_zipfile_serialization=is_zipped)
    with pytest.raises(InputError, match=r"would run code: \w+\.mkdir"):
        imported(path, RESNET)
    assert not marker.exists()


def test_a_mismatch_names_the_keys_and_the_likely_architecture(imported, tmp_path):
    state = prefixed("module.", torchvision.models.resnet18(num_classes=2))
    with pytest.raises(
        InputError, match=r"(?s)missing: layer1\.2\.conv1.*like torchvision:resnet18"
    ):
        imported(state, "torchvision:resnet34")
    assert [path.suffix for path in tmp_path.iterdir()] == [".pt"]


@pytest.mark.parametrize(
    ("saved", "prefix"),
    [
        (lambda ours, other: {"model": other, "ema": ours}, "ema"),
        (lambda ours, other: {"state_dict": {"net": other, "ema": {"module": ours}}}, "ema"),
        (lambda ours, other: {"model": ours | {f"ema.{k}": t for k, t in other.items()}}, "model"),
    ],
)
def test_a_file_with_two_networks_needs_a_prefix(saved, prefix, resnet, imported, scores, photos):
    ours = resnet.state_dict()
    content = saved(ours, ours | {"fc.bias": torch.tensor([9.0, 0.0])})
    with pytest.raises(InputError, match=r"more than once: under .*ema\."):
        imported(content, RESNET)
    found = scores(imported(content, RESNET, prefix=prefix))
    assert_allclose(found, probabilities(resnet, batch(photos)), atol=1e-4)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"mean": torch.zeros(3)}, {}, "1 not used: mean"),
        ({"fc.bias": torch.full((2,), torch.nan)}, {}, "fc.bias is not finite"),
        ({}, {"architecture": None}, "Give --architecture"),
        ({}, {"architecture": "test_resnet"}, "say whose it is"),
        ({}, {"architecture": "torchvision:resnet81"}, "Did you mean 'resnet18'"),
        ({}, {"architecture": f"{RESNET}.in1k"}, "Unknown timm model"),
        ({}, {"prefix": "ema"}, "no tensor's name has it"),
        ({}, {"channels": 2}, "1 channel or 3"),
        ({}, {"classes": "a,b,c"}, r"2 output\(s\), and 3 names"),
        ({}, {"classes": "a,A"}, "a name of its own"),
        ({}, {"classes": "a,b"}, "--positive-class"),
        ({}, {"threshold": 50}, "between 0 and 1"),
        ({}, {"mean": "0.1,0.2"}, "mean has 2 numbers"),
        ({}, {"std": 0}, "std: Input should be greater"),
        ({}, {"resize": "corp"}, "Did you mean 'crop'"),
        ({}, {"image_size": "big"}, "ROWSxCOLUMNS"),
        ({}, {"channels": 1}, "cannot take images of 1 × 32 × 32"),
    ],
)
def test_bad_input_is_named(change, options, message, resnet, imported):
    with pytest.raises(InputError, match=message):
        imported(resnet.state_dict() | change, **{"architecture": RESNET} | options)


@pytest.mark.parametrize("content", [b"", b"PK\x03\x04cut", b"version https://git-lfs.example"])
def test_a_damaged_file_is_named(content, imported, fresh):
    (path := fresh(".pth")).write_bytes(content)
    with pytest.raises(InputError, match=r"is damaged|Git LFS pointer"):
        imported(path, RESNET)


def test_every_library_that_a_card_trusts_has_a_builder():
    assert set(architectures._BUILDERS) == set(LIBRARIES)
