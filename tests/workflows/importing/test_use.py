"""An imported model is adapted, trained further and exported like any other."""

import json

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from monai import bundle
from numpy.testing import assert_allclose
from safetensors.torch import load_file

import medda
from benchmarks.serve.studies import radiograph
from medda import InputError
from medda.models.gradcam import heat_map
from medda.models.model import load_model
from medda.workflows.explain import confident_errors
from tests.workflows.importing import makers
from tests.workflows.importing.makers import batch, probabilities

QUICK = {"train.batch_size": 8, "train.checkups": 1, "train.precision": "float32"}
QUICK |= {"report.resamples": 200}
RAW = QUICK | {"train.guard": False, "train.match_classes": False}


def require_same_in_plain_torch(run, network, path):
    medda.export(run, "state_dict", path)
    network.load_state_dict(load_file(path) if path.suffix != ".pt" else torch.load(path))
    table = pd.read_csv(run.predictions)
    found = probabilities(network, batch(table["path"]))
    assert_allclose(found, table["prob_PNEUMONIA"], atol=1e-4)


def test_adapted_weights_load_into_their_own_architecture(trained, imported, sites, fresh):
    model = imported(trained, reference=sites.source)
    assert model.card.source.test_metrics["auc"] > 0.95
    run = medda.adapt(model, sites.target, prevalence=0.4, overrides=QUICK, out=fresh())
    assert load_model(run.folder).card.sites[-1] == "target"
    network = timm.create_model("test_resnet", num_classes=2)
    require_same_in_plain_torch(run, network, fresh(".pt"))


@pytest.mark.parametrize(("method", "has_reference"), [("tent", False), ("auto", True)])
def test_a_layer_norm_network_with_one_logit(method, has_reference, imported, sites, fresh):
    images = batch(sorted(sites.source.rglob("*.png"))[::4])
    network = makers.tiny("test_vit", images, num_classes=1, img_size=32)
    before = {name: value.clone() for name, value in network.state_dict().items()}
    model = imported(network, reference=sites.source if has_reference else None)
    run = medda.adapt(model, sites.target, method=method, overrides=RAW, out=fresh())
    unadapted = pd.read_csv(run.baseline.predictions)
    own = probabilities(network, batch(unadapted["path"]))
    assert_allclose(unadapted["prob_PNEUMONIA"], own, atol=1e-4)
    require_same_in_plain_torch(run, network, fresh(".safetensors"))
    changed = [k for k, value in network.state_dict().items() if not value.allclose(before[k])]
    assert changed
    assert all(("norm" if method == "tent" else "head") in name for name in changed)


def test_training_starts_from_it_whatever_the_class_order(trained, imported, sites, fresh):
    flipped = {k: t.flip(0) if k.startswith("fc") else t for k, t in trained.state_dict().items()}
    model = imported(flipped, "timm:test_resnet", classes=makers.CLASSES[::-1])
    barely = {"model.weights": model.folder, "train.steps": 1, "train.learning_rate": 1e-9}
    run = medda.train(source=sites.source, overrides=QUICK | barely, out=fresh())
    assert run.report.results["metrics"]["auc"]["value"] > 0.95
    assert load_model(run.folder).card.preprocessing == model.card.preprocessing
    state = torch.load(medda.export(run, "state_dict", fresh(".pt")).path)
    assert (
        torch.cosine_similarity(*(one["fc.weight"].diff(dim=0) for one in (state, flipped))) > 0.99
    )


def test_a_run_is_explained_and_resumed_from_its_recipe(trained, imported, sites, fresh):
    model, out = imported(trained, classes=makers.CLASSES[::-1]), fresh()
    run = medda.adapt(model, sites.target, overrides=QUICK, out=out)
    assert len(confident_errors(run.folder, 1)) == 1
    again = medda.adapt(model, sites.target, overrides=QUICK, out=out, resume=True)
    assert again.folder == run.folder


def test_frozen_batch_norms_are_no_statistics_of_a_site(imported, sites, fresh):
    images = batch(sorted(sites.source.rglob("*.png"))[::4])
    network = makers.responsive(makers.frozen_norm_net(), images)
    model = imported(network)
    start = {"model.weights": model.folder, "train.steps": 1, "method.name": "auto"}
    run = medda.train(**sites._asdict(), overrides=QUICK | start, out=fresh())
    require_same_in_plain_torch(run, network, fresh(".pt"))


def test_the_sites_commands_take_a_network_of_ones_own(imported, sites, fresh):
    """With one channel, one sigmoid and an oblong input."""
    images = batch(sorted(sites.source.rglob("*.png"))[::4])[:, :1]
    model = imported(makers.responsive(makers.OwnNet(), images), image_size="32x48")
    table = medda.predict(model, sites.target)

    (inbox := fresh()).mkdir()
    (inbox / "chest").write_bytes(radiograph(np.linspace(0, 1, 40 * 60).reshape(40, 60), 0))
    expected = medda.predict(model, inbox)["prob_PNEUMONIA"]
    medda.serve(model, inbox=inbox, outbox=(outbox := fresh()), wait=0, once=True)
    [log] = outbox.glob("*.csv")
    assert_allclose(pd.read_csv(log)["prob_PNEUMONIA"], expected, atol=1e-5)

    medda.stress(model, sites.target, corruptions="blur:3", formats="json", out=(out := fresh()))
    assert "blur" in next(out.glob("*.json")).read_text()

    medda.calibrate(table, model=model, sensitivity=0.7, out=(out := fresh()))
    threshold = json.loads((out / "decision.json").read_text())["threshold"]
    assert load_model(out / "model").card.decision.threshold == pytest.approx(threshold)

    path = medda.export(out / "model", "onnx", fresh(".onnx")).path
    again = imported(path, mean=0.9)  # The file's own preprocessing holds.
    assert again.card.decision.threshold == pytest.approx(threshold)
    found = medda.predict(again, sites.target)["prob_PNEUMONIA"]
    assert_allclose(found, table["prob_PNEUMONIA"], atol=1e-4)


def test_a_bundle_keeps_class_names_as_text(trained, imported, sites, fresh):
    model = imported(trained, classes=["@no", "$1/0"], positive_class="$1/0")
    root = medda.export(model, "bundle", fresh()).path
    images = sites.target / "NORMAL"
    places = {"bundle_root": root, "dataset_dir": images, "output_dir": (out := fresh())}
    bundle.run(
        config_file=str(root / "configs/inference.json"), **{k: str(v) for k, v in places.items()}
    )
    found = pd.read_csv(out / "predictions.csv")["prob_$1/0"]
    assert_allclose(found, medda.predict(model, images)["prob_$1/0"], atol=1e-5)


def test_only_an_imported_model_has_a_state_dict(tiny_run, fresh):
    with pytest.raises(InputError, match="Only an imported model"):
        medda.export(tiny_run.root, "state_dict", fresh(".pt"))


def test_shift_says_what_a_reference_would_add(trained, imported, sites, fresh):
    outlook = medda.shift(*sites, model=imported(trained), out=fresh()).outlook
    assert outlook.source_shares == [None, None]
    assert "without --reference" in outlook.warnings[-1]


def test_without_a_reference_rare_disease_is_not_taken_for_a_scanner(
    trained, imported, sites, fresh
):
    healthy = sorted((sites.source / "NORMAL").iterdir())
    run = medda.adapt(imported(trained), healthy, overrides=QUICK, out=fresh())
    assert set(pd.read_csv(run.predictions)["prediction"]) == {"NORMAL"}


def test_a_reference_can_be_monitored_against(trained, imported, sites, fresh):
    model = imported(trained, reference=sites.source)
    assert model.card.known["source"].appearance
    ill = medda.predict(model, sites.source / "PNEUMONIA")
    medda.monitor(
        pd.concat([ill.drop(columns=["path", "patient"])] * 5),
        reference=model,
        out=(out := fresh()),
    )
    assert json.loads((out / "monitor.json").read_text())["alarms"]


def test_a_reference_needs_every_class(trained, imported, sites):
    normal = sorted((sites.source / "NORMAL").iterdir())
    with pytest.raises(InputError, match="no case of PNEUMONIA"):
        imported(trained, reference=pd.DataFrame({"path": normal, "label": "NORMAL"}))


@pytest.mark.parametrize(("name", "size"), [("test_resnet", (64, 96)), ("test_vit", (96, 96))])
def test_grad_cam_covers_what_the_network_saw(name, size, imported):
    images = torch.rand(4, 3, *size)
    network = makers.tiny(name, images, **{"img_size": size} if "vit" in name else {})
    model = load_model(imported(network, image_size=size).folder)
    heat = heat_map(model.network, torch.rand(3, 96, 96), 1)
    assert (heat.shape, heat.max()) == ((96, 96), 1)
    assert not heat[: (96 - size[0]) // 2].any()
