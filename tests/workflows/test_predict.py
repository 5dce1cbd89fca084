import importlib
import json
import shutil

import numpy as np
import pandas as pd
import pydicom
import pytest

import medda
from medda.data.phantom import write_phantom
from medda.errors import InputError
from medda.reporting import dicom_sr
from tests import toy
from tests.imaging.writers import picture, write_dicom, write_in_every_encoding


def by_path(table):
    return table.set_index("path").sort_index()


@pytest.mark.parametrize("freeze", ["none", "all"])
def test_predict_reproduces_the_runs_own_table(freeze, sites, cli, tmp_path):
    run = toy.train_tiny(sites, tmp_path / "run", {"model.freeze": freeze}).folder
    finished = cli("predict", run, sites.target, "--out", tmp_path / "again.csv")
    assert "target site's normalisation statistics" in finished.out
    tables = [by_path(pd.read_csv(p)) for p in (run / "predictions.csv", tmp_path / "again.csv")]
    assert tables[1].pop("applicable").all()
    assert tables[1].pop("reason").isna().all()
    pd.testing.assert_frame_equal(*tables, rtol=0, atol=1e-5)


def test_the_sources_statistics_reproduce_the_source_results(tiny_run):
    saved = pd.read_csv(tiny_run.root / "source_predictions.csv")
    again = medda.predict(tiny_run.root / "model", list(saved["path"]), site="source")
    np.testing.assert_allclose(again["prob_PNEUMONIA"], saved["prob_PNEUMONIA"], atol=1e-5)


def test_an_earlier_predictions_table_serves_as_a_manifest(tiny_run):
    table = medda.predict(tiny_run.root, tiny_run.root / "baseline" / "predictions.csv")
    assert table.columns.is_unique
    assert not np.allclose(table["prob_NORMAL"], table["given_prob_NORMAL"].astype(float))


def test_one_picture_in_six_encodings_gets_one_prediction(tiny_run, tmp_path):
    write_in_every_encoding(tmp_path, picture())
    table = medda.predict(tiny_run.root, tmp_path, any_image=True)
    logits = np.log(table["prob_PNEUMONIA"] / table["prob_NORMAL"])
    assert len(table) == 6
    assert np.ptp(logits) < 0.05


@pytest.mark.parametrize("by_manifest", [False, True])
def test_a_header_is_read_once_besides_decoding(by_manifest, tiny_run, tmp_path, monkeypatch):
    files = [tmp_path / f"{number}.dcm" for number in range(3)]
    for number, file in enumerate(files):
        write_dicom(file, picture(seed=number), PatientID=f"P{number}", StudyDate="20240131")
    manifest = tmp_path / "list.csv"
    manifest.write_text("\n".join(["path", *(file.name for file in files)]))
    opened, dcmread = [], pydicom.dcmread

    def counted(file, **options):
        opened.append(file.name)
        return dcmread(file, **options)

    importlib.import_module("medda.imaging.dicom")  # The decoder keeps the real one.
    monkeypatch.setattr(pydicom, "dcmread", counted)
    table = medda.predict(tiny_run.root, manifest if by_manifest else tmp_path, any_image=True)
    assert list(table["patient"]) == ["P0", "P1", "P2"]
    assert set(table["date"]) == {"2024-01-31 00:00:00"}
    assert opened.count(str(files[-1])) == 1


def test_an_existing_file_is_not_overwritten(tiny_run, tmp_path):
    (tmp_path / "labels.csv").write_text("precious")
    with pytest.raises(InputError, match="never overwritten"):
        medda.predict(tiny_run.root, tiny_run.target, out=tmp_path / "labels.csv")


def test_an_unreadable_file_costs_only_its_own_row(tiny_run, tmp_path, cli):
    images = shutil.copytree(tiny_run.target, tmp_path / "images")
    whole = medda.predict(tiny_run.root, images)
    broken = sorted(images.rglob("*.png"))[3]
    broken.write_bytes(broken.read_bytes()[:80])
    rest = by_path(whole).drop(str(broken))

    finished = cli("predict", tiny_run.root, images, "--out", tmp_path / "p.csv", "--device", "cpu")
    assert finished.status == 2
    assert str(broken) in finished.err
    written = by_path(pd.read_csv(tmp_path / "p.csv"))
    assert written["label"].to_dict() == rest["label"].to_dict()
    np.testing.assert_allclose(written["prob_NORMAL"], rest["prob_NORMAL"], atol=1e-3)

    with pytest.raises(InputError, match="1 of 32 images cannot be read") as partly:
        medda.predict(tiny_run.root, images)
    assert list(partly.value.unreadable) == [str(broken)]
    assert len(partly.value.table) == 31

    with pytest.raises(InputError, match="No image can be read"):
        medda.predict(tiny_run.root, broken, out=tmp_path / "none.csv")
    assert not (tmp_path / "none.csv").exists()


def test_so_does_a_manifests_row_whose_file_is_absent(tiny_run, tmp_path, cli):
    image, manifest, out = (
        next(tiny_run.target.rglob("*.png")),
        tmp_path / "m.csv",
        tmp_path / "p.csv",
    )
    pd.DataFrame({"where": ["gone.png", image]}).to_csv(manifest, index=False)
    finished = cli("predict", tiny_run.root, manifest, "--out", out, "--column", "path=where")
    assert finished.status == 2
    assert "gone.png: the file does not exist" in finished.err
    assert pd.read_csv(out)["path"].tolist() == [str(image)]


def test_an_unknown_device_is_refused(tiny_run):
    with pytest.raises(InputError, match="Did you mean 'cuda'"):
        medda.predict(tiny_run.root, tiny_run.target, device="cude")


def test_the_table_and_the_reports_appear_together_or_not_at_all(tiny_run, tmp_path, monkeypatch):
    images = write_phantom(tmp_path / "phantom", source_images=2, target_images=3, size=48).target
    [first, *_] = medda.predict(tiny_run.root, images)["path"]
    (tmp_path / "empty.dcm").touch()
    places, out = [first, tmp_path / "empty.dcm"], tmp_path / "out"

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(dicom_sr, "write_structured_report", interrupt)
        with pytest.raises(KeyboardInterrupt):
            medda.predict(
                tiny_run.root, places, out=out / "p.csv", dicom_sr=out / "sr", any_image=True
            )
    assert not any(out.iterdir())

    with pytest.raises(InputError, match="1 of 2 images cannot be read"):
        medda.predict(tiny_run.root, places, out=out / "p.csv", dicom_sr=out, any_image=True)
    assert sorted(path.suffix for path in out.iterdir()) == [".csv", ".dcm"]

    with pytest.raises(InputError, match="must refer to a DICOM image"):
        medda.predict(tiny_run.root, tiny_run.target, dicom_sr=tmp_path / "sr")


def test_each_dicom_input_gets_a_structured_report(tiny_run, tmp_path):
    images = write_phantom(tmp_path / "phantom", source_images=2, target_images=3, size=48).target
    table = medda.predict(tiny_run.root, images, dicom_sr=tmp_path / "sr", any_image=True)
    reports = [pydicom.dcmread(path) for path in (tmp_path / "sr").iterdir()]
    assert sorted(report.PatientID for report in reports) == sorted(table["patient"])
    assert set(table["provenance"]) == {"SYNTHETIC"}


def test_evaluate_gives_the_runs_own_figures_and_a_row_for_each_site(tiny_run, tmp_path, cli):
    manifest = pd.read_csv(tiny_run.root / "predictions.csv")[["path", "label"]]
    manifest.assign(site=["north", "south"] * 16).to_csv(tmp_path / "sites.csv", index=False)
    finished = cli("evaluate", tiny_run.root, tmp_path / "sites.csv", "--out", tmp_path / "out")
    assert finished.status == 0
    ours, runs = (
        json.loads((p / "metrics.json").read_text()) for p in (tmp_path / "out", tiny_run.root)
    )
    for metric in ("auc", "sensitivity", "specificity"):
        assert ours["metrics"][metric] == runs["metrics"][metric]
    assert "south" in (tmp_path / "out" / "report.html").read_text()


def test_evaluate_needs_labels(tiny_run, tmp_path):
    with pytest.raises(InputError, match="no labels"):
        medda.evaluate(tiny_run.root, next(tiny_run.target.rglob("*.png")), out=tmp_path / "out")


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("methods", "dsan"),
        ("recipes", "pneumonia_dsan.yaml"),
        ("datasets", "nih"),
        ("corruptions", "blur"),
    ],
)
def test_list(kind, name, cli):
    assert medda.list(kind)[name] in cli("list", kind).out
