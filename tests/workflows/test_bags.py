"""Bags of files and whole volumes, from training to the service."""

from pathlib import Path

import numpy as np
import pandas as pd
import pydicom
import pytest
import torch
from scipy.special import softmax

import medda
from benchmarks.serve.studies import radiograph
from medda.data.brain_phantom import write_brain_phantom
from medda.errors import InputError
from medda.imaging.discovery import ref_for
from medda.imaging.pipelines import pipeline_for
from medda.imaging.reading import read_scan
from medda.imaging.scan import choose_slices
from medda.models.model import load_model
from medda.workflows.bundle import Preprocess
from medda.workflows.explain import decided_cases
from tests import toy
from tests.imaging.writers import volume, write_nifti
from tests.workflows.test_export import assert_same_predictions, probabilities_of, run_bundle

pytestmark = pytest.mark.filterwarnings("ignore:parsing config_file")
TUNED = toy.TINY | {"model.backbone": "test_vit", "model.freeze": "after_tuning", "train.steps": 4}


def write_studies(folder, numbers):
    """Two or three views of each patient. In every second, the first view shows a square."""
    folder.mkdir()
    rows = []
    for number in numbers:
        for view in range(2 + number % 3 // 2):
            image = np.random.default_rng([number, view]).uniform(0.1, 0.6, (32, 32))
            is_ill = number % 2 and not view
            image[8:24, 8:24] += 0.4 * is_ill
            (path := folder / f"{number}_{view}.dcm").write_bytes(radiograph(image, number, view))
            listed = "Mass" if is_ill else "Edema" if number % 3 == view == 1 else "No Finding"
            rows.append((path, toy.CLASSES[int(is_ill)], listed))
    table = pd.DataFrame(rows, columns=["path", "label", "listed"])
    table.to_csv(manifest := folder.with_suffix(".csv"), index=False)
    return manifest


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    folder = tmp_path_factory.mktemp("studies")
    return toy.Sites(
        write_studies(folder / "a", range(1, 41)), write_studies(folder / "b", range(41, 61))
    )


def train(sites, out, overrides, **options):
    return medda.train(**sites._asdict(), overrides=TUNED | overrides, out=out, **options)


@pytest.fixture(scope="module")
def run(studies, tmp_path_factory):
    return train(studies, tmp_path_factory.mktemp("bags") / "run", {"data.bag_by": "study"})


def test_a_study_is_one_case_wherever_it_is_scored(run, studies, tmp_path):
    scored = pd.read_csv(run.predictions).sort_values("path")
    assert len(scored) == 20
    assert run.report.results["metrics"]["auc"]["value"] > 0.9
    predicted = medda.predict(run.folder, studies.target.with_suffix(""), dicom_sr=tmp_path / "sr")
    np.testing.assert_allclose(probabilities_of(predicted), probabilities_of(scored), atol=1e-4)
    assert len(list((tmp_path / "sr").iterdir())) == 20

    folders = {"inbox": studies.target.with_suffix(""), "outbox": tmp_path / "outbox"}
    medda.serve(run.folder, **folders, wait=0, once=True)
    served = pd.read_csv(tmp_path / "outbox" / "log.csv").sort_values("path")
    np.testing.assert_allclose(probabilities_of(served), probabilities_of(scored), atol=1e-4)
    medda.monitor(tmp_path / "outbox" / "log.csv", reference=run.predictions, out=tmp_path / "m")

    exported = medda.export(run.folder, "bundle", tmp_path / "bundle").path
    expected = medda.predict(run.folder, studies.target)
    assert_same_predictions(run_bundle(exported, studies.target, tmp_path / "out"), expected)


def test_a_bag_that_shares_one_image_with_the_source_is_no_test(run, studies, tmp_path):
    learnt = pd.read_csv(run.cases).query("split == 'train'")["path"].iloc[0].split("|")
    new = sorted(studies.target.with_suffix("").iterdir())[0]
    for number, image in enumerate(learnt):
        (manifest := tmp_path / "a.csv").write_text(f"path,label,patient\n{image}|{new},NORMAL,x\n")
        with pytest.raises(InputError, match="trained or validated on the image"):
            medda.evaluate(run.folder, manifest, out=tmp_path / str(number))


def test_a_worklist_of_bags_adapts_the_model(run, studies, tmp_path):
    medda.sample(run.predictions, n=8, purpose="training", out=tmp_path / "read.csv")
    worklist, truth = pd.read_csv(tmp_path / "read.csv"), pd.read_csv(run.predictions)
    worklist["label"] = worklist["path"].map(truth.set_index("path")["label"])
    worklist.to_csv(tmp_path / "read.csv", index=False)
    options = {"labelled": tmp_path / "read.csv", "overrides": {"report.resamples": 200}}
    adapted = medda.adapt(run.folder, studies.target, out=tmp_path / "adapted", **options)
    assert len(pd.read_csv(adapted.predictions)) == 12


def test_the_report_shows_the_view_that_decided(run, cli, tmp_path):
    for case in decided_cases(run.folder, 3):
        assert case.shares.argmax() == case.images[:, 0, 8:24, 8:24].mean(axis=(1, 2)).argmax()
    assert cli("report", run.folder, "--key-images", "--out", tmp_path / "a").status == 0
    page = (tmp_path / "a" / "report.html").read_text("utf-8")
    assert "Key images" in page
    assert "pooled by learnt attention" in page
    assert ".dcm" not in page


def test_onnx_takes_the_images_of_one_case(run, tmp_path):
    import onnxruntime

    file = medda.export(run.folder, "onnx", tmp_path / "model.onnx").path
    session, scored = onnxruntime.InferenceSession(file), pd.read_csv(run.predictions)
    scored = scored.groupby(scored["path"].str.count(r"\|")).first()  # One bag of each size.
    preprocess = Preprocess(load_model(run.folder).card.preprocessing.model_dump())
    for path, expected in zip(scored["path"], probabilities_of(scored), strict=True):
        [logits] = session.run(["logits"], {"image": preprocess(path).numpy()})
        np.testing.assert_allclose(softmax(logits.mean(axis=0)), expected, atol=1e-4)
    with pytest.raises(InputError, match="pools a bag"):
        medda.import_model(file, out=tmp_path / "imported")


def test_bags_with_several_findings(studies, tmp_path):
    own = {"data.bag_by": "patient", "data.findings": "all"}
    run = train(studies, tmp_path / "run", own, columns={"label": "listed"})
    assert load_model(run.folder).encoder.pooling.queries.shape[1] == 2
    assert set(pd.read_csv(run.predictions)["label"]) == {
        "Edema|Mass",
        "Mass",
        "Edema",
        "No Finding",
    }


def test_what_does_not_go_with_bags_is_refused(tiny_run, studies, tmp_path):
    with pytest.raises(InputError, match="this one does not"):
        decided_cases(tiny_run.root, 1)
    with pytest.raises(InputError, match="one volume for each case"):
        toy.train_tiny(tiny_run, tmp_path / "a", {"model.backbone": "monai:resnet10"})
    four = {"preprocessing.modality": "mri", "preprocessing.sequences": [0, 1, 2, 3]}
    with pytest.raises(InputError, match="takes three channels"):
        train(studies, tmp_path / "b", four)


def test_a_format_1_model_gives_a_volume_the_mean_logits_of_its_central_slices(tmp_path):
    saved = Path(__file__).parents[1] / "runs" / "format_1"
    model = load_model(saved, device=torch.device("cpu"))
    path, card = write_nifti(tmp_path / "a.nii", volume(40, 32, 32)), model.card
    slices = choose_slices(read_scan(ref_for(path)).pixels, 16, 0.6)
    images = torch.stack([*map(pipeline_for(card.preprocessing), slices)]).mul(255).round() / 255
    expected = card.probabilities(model.network(images).detach().mean(0, keepdim=True).numpy())
    predicted = medda.predict(saved, path)
    np.testing.assert_allclose(probabilities_of(predicted), expected, atol=1e-5)


@pytest.fixture(scope="module")
def heads(tmp_path_factory):
    return write_brain_phantom(tmp_path_factory.mktemp("heads"), source_volumes=8, target_volumes=4)


def test_the_phantom_is_marked_and_its_sites_differ_in_spacing(heads):
    table = pd.read_csv(heads.manifest)
    assert table.groupby("site")["label"].nunique().tolist() == [2, 2]
    files = [heads.manifest.parent / path for path in table["path"].iloc[[0, -1]]]
    assert [pydicom.dcmread(file).SyntheticData for file in files] == ["YES", "YES"]
    assert [read_scan(ref_for(file), physical=True).affine[2, 0] for file in files] == [2, 6]


def test_a_3d_network_feeds_the_same_losses(heads, tmp_path):
    own = {"model.backbone": "monai:resnet10", "model.image_size": 16, "method.name": "dsan"}
    own |= {"train.steps": 2, "train.batch_size": 2, "train.checkups": 1, "train.guard": False}
    overrides = toy.TINY | own | {"train.baseline": False}
    run = medda.train("brain_volumes", **heads._asdict(), overrides=overrides, out=tmp_path / "run")
    card, scored = load_model(run.folder).card, pd.read_csv(run.predictions).sort_values("path")
    assert card.synthetic
    assert card.preprocessing.whole_volume
    predicted = medda.predict(run.folder, heads.target)
    np.testing.assert_allclose(probabilities_of(predicted), probabilities_of(scored), atol=1e-4)
