import json
import os
import re
import shutil
from pathlib import Path

import nibabel
import numpy as np
import onnx
import pytest
import torch
from monai import bundle

import medda
from medda.models.export import bundle as bundle_writer
from medda.runs.card import ModelCard
from medda.tables import read_table
from medda.workflows.bundle import Preprocess
from tests.models.untrained import make_card, make_model

pytestmark = pytest.mark.filterwarnings("ignore:parsing config_file")


@pytest.fixture(scope="module")
def cases(tiny_run, tmp_path_factory):
    """A folder with images of both classes and a volume whose slices differ."""
    folder = tmp_path_factory.mktemp("cases")
    for path in sorted(tiny_run.target.rglob("*.png"))[::8]:
        (folder / path.name).write_bytes(path.read_bytes())
    voxels = np.random.default_rng(0).uniform(0.1, 0.6, (32, 32, 12)).astype(np.float32)
    voxels[8:16, 8:16, ::2] += 0.4
    nibabel.Nifti1Image(voxels, np.eye(4)).to_filename(folder / "volume.nii")
    return folder


@pytest.fixture(scope="module")
def onnx_file(tiny_run, tmp_path_factory):
    with torch.backends.flags(fp32_precision="ieee"):  # A user's choice must not stop it.
        return medda.export(tiny_run.root, "onnx", tmp_path_factory.mktemp("onnx") / "m.onnx").path


def probabilities_of(table):
    return table.filter(like="prob_").to_numpy(float)


def documented_code(holding):
    page = (Path(__file__).parents[2] / "docs" / "export.md").read_text("utf-8")
    return next(code for code in re.findall(r"```python\n(.*?)```", page, re.S) if holding in code)


def causes(error):
    return f"{error} {causes(error.__cause__)}" if error else ""


def run_bundle(folder, cases, out):
    config = str(folder / "configs" / "inference.json")
    paths = {"bundle_root": folder, "dataset_dir": cases, "output_dir": out}
    bundle.run(config_file=config, **{name: str(path) for name, path in paths.items()})
    return read_table(out / "predictions.csv", ["path"])


def assert_same_predictions(actual, expected):
    assert list(actual.columns) == list(expected.columns)
    assert actual["path"].tolist() == expected["path"].tolist()
    assert actual["prediction"].tolist() == expected["prediction"].tolist()
    np.testing.assert_allclose(probabilities_of(actual), probabilities_of(expected), 0, 1e-4)


def test_onnx_runtime_reproduces_predict_from_the_file_alone(tiny_run, cases, onnx_file):
    import onnxruntime

    expected = medda.predict(tiny_run.root, cases)
    session = onnxruntime.InferenceSession(onnx_file)
    card = json.loads(session.get_modelmeta().custom_metadata_map["medda_card"])
    preprocess, batch_sizes = Preprocess(card["preprocessing"]), set()

    for path, row in zip(expected["path"], probabilities_of(expected), strict=True):
        slices = preprocess(path).numpy()
        probabilities, logits = map(torch.from_numpy, session.run(None, {"image": slices}))
        torch.testing.assert_close(probabilities, logits.softmax(1))
        np.testing.assert_allclose(logits.mean(0).softmax(0), row, rtol=0, atol=1e-4)
        batch_sizes.add(len(slices))
    assert min(batch_sizes) == 1
    assert max(batch_sizes) > 2


@pytest.mark.parametrize("prevalence", [None, (0.9, 0.1), (0.1, 0.2, 0.7)])
def test_the_documented_decision_is_the_cards(prevalence):
    card = make_card(("a", "b", "c")[: len(prevalence or "abc")])
    card = card.at_prevalence(prevalence or card.prevalence)
    documented = {}
    exec(documented_code("def decide"), documented)
    rows = np.random.default_rng(0).dirichlet([1] * len(card.classes), 200)
    decided = [documented["decide"](card.model_dump(mode="json"), row) for row in rows]
    assert decided == [card.classes[index] for index in card.decide(rows)]


def test_the_documented_onnx_example_runs(tiny_run, cases, onnx_file):
    [expected] = probabilities_of(medda.predict(tiny_run.root, cases / "volume.nii"))
    code = documented_code("InferenceSession").replace('"model.onnx"', repr(str(onnx_file)))
    exec(code.replace('"image.dcm"', repr(str(cases / "volume.nii"))), documented := {})
    np.testing.assert_allclose(documented["probabilities"], expected, rtol=0, atol=1e-4)


def test_onnx_is_one_file_with_the_card_and_no_path_of_this_machine(tiny_run, onnx_file):
    onnx.checker.check_model(model := onnx.load(onnx_file))
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    card = ModelCard.read(tiny_run.root / "model" / "model.json")
    assert ModelCard.model_validate_json(metadata["medda_card"]) == card
    assert metadata["medda_site"] == card.sites[-1]
    assert "research use only" in model.doc_string
    assert "SYNTHETIC" not in model.doc_string
    assert list(onnx_file.parent.iterdir()) == [onnx_file]
    assert os.fsencode(medda.__path__[0]) not in onnx_file.read_bytes()


def test_the_bundle_reproduces_predict(cli, tiny_run, cases, tmp_path):
    assert cli("export", tiny_run.root, "--format", "bundle", "--out", tmp_path / "b").status == 0
    actual = run_bundle(tmp_path / "b", cases, tmp_path / "out")
    assert_same_predictions(actual, medda.predict(tiny_run.root, cases))
    with pytest.raises(RuntimeError) as failure:
        run_bundle(tmp_path / "b", cases, tmp_path / "out")
    assert "never overwritten" in str(failure.value.__cause__)


def test_a_bundle_keeps_its_site_its_mark_and_class_names_that_look_like_code(cases, tmp_path):
    card = make_card(("$1/0", "@device", "%x.json#y"), backbone="test_vit", freeze="all")
    make_model(card).save(tmp_path / "model")

    folder = medda.export(tmp_path / "model", "bundle", tmp_path / "b", site="source").path

    actual = run_bundle(folder, cases, tmp_path / "out")
    assert_same_predictions(actual, medda.predict(tmp_path / "model", cases, site="source"))
    at_target = probabilities_of(medda.predict(tmp_path / "model", cases))
    assert abs(probabilities_of(actual) - at_target).max() > 1e-3
    assert set(actual["provenance"]) == {"SYNTHETIC"}
    assert ModelCard.read(folder / "models" / "model.json").classes == card.classes
    for file in ("configs/metadata.json", "docs/README.md"):
        assert "SYNTHETIC" in (folder / file).read_text()


def test_monai_loads_and_verifies_the_bundle(cases, tmp_path):
    model = make_model(make_card())
    model.save(tmp_path / "model")
    folder = medda.export(tmp_path / "model", "bundle", tmp_path / "b").path
    config, metadata = (str(folder / "configs" / f"{n}.json") for n in ("inference", "metadata"))
    images = torch.rand(2, 1, 32, 32)

    assert json.loads(Path(metadata).read_text())["schema"].endswith("meta_schema_20240725.json")
    bundle.verify_net_in_out("network_def", metadata, config, device="cpu")
    network = bundle.load("b", bundle_dir=tmp_path, workflow_type="inference", device="cpu")
    expected = model.card.calibration.apply(model.network(images).detach().numpy())
    np.testing.assert_allclose(network(images).detach().softmax(1), expected, atol=1e-6)

    paths = {"bundle_root": str(folder), "dataset_dir": str(cases)}
    workflow = bundle.create_workflow(config_file=config, workflow_type="infer", **paths)
    assert workflow.network_def(images).isnan().all()
    assert workflow.check_properties() == []


def test_a_bundle_scores_the_readable_images_and_refuses_damaged_weights(tiny_run, cases, tmp_path):
    folder = medda.export(tiny_run.root, "bundle", tmp_path / "b").path
    images = shutil.copytree(cases, tmp_path / "images")
    (images / "cut.png").write_bytes(b"")
    with pytest.raises(RuntimeError) as failure:
        run_bundle(folder, images, tmp_path / "out")
    assert "cut.png" in causes(failure.value)
    scored = read_table(tmp_path / "out" / "predictions.csv", ["path"])
    assert len(scored) == len(list(cases.iterdir()))

    tensors = torch.load(folder / "models" / "model.pt")
    torch.save(tensors | {"bias": tensors["bias"] + 1}, folder / "models" / "model.pt")
    with pytest.raises(RuntimeError) as failure:
        run_bundle(folder, cases, tmp_path / "again")
    assert "its checksum is not" in causes(failure.value)


def test_an_interrupted_export_leaves_nothing(tiny_run, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(bundle_writer, "write_json", interrupt)
    with pytest.raises(KeyboardInterrupt):
        medda.export(tiny_run.root, "bundle", tmp_path / "b")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("kind", ["onnx", "bundle"])
def test_nothing_is_overwritten(cli, tiny_run, tmp_path, kind):
    (tmp_path / "taken").write_text("mine")
    finished = cli("export", tiny_run.root, "--format", kind, "--out", tmp_path / "taken")
    assert (finished.status, (tmp_path / "taken").read_text()) == (2, "mine")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--format", "onxx"], "Did you mean 'onnx'?"),
        (["--format", "onnx"], "is a folder. Give --out the name of a file"),
        (["--format", "bundle", "--site", "sorce"], "Did you mean 'source'?"),
    ],
)
def test_mistakes_are_explained(cli, tiny_run, tmp_path, options, message):
    finished = cli("export", tiny_run.root, "--out", tmp_path, *options)
    assert finished.status == 2
    assert message in finished.err
    assert not any(tmp_path.iterdir())
