import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

import medda
from medda.data.phantom import write_phantom
from medda.workflows.shift.sites import independent_units
from tests.drift.simulated import picture
from tests.workflows.outputs import text_of

MARKUP = "<b>$x^$ & co"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Folders a, b (alike), blurred and tiny, and all.csv, which lists them as sites."""
    root, rng, rows = tmp_path_factory.mktemp("sites"), np.random.default_rng(0), []
    for folder, count, blur in (("a", 32, 0), ("b", 30, 0), ("blurred", 28, 1.5), ("tiny", 3, 0)):
        (root / folder).mkdir()
        for index in range(count):
            path = f"{folder}/secret{index}.png"
            Image.fromarray(np.uint8(255 * gaussian_filter(picture(rng), blur))).save(root / path)
            site = MARKUP if folder == "b" else folder
            rows.append({"path": path, "patient": f"secret-{folder}{index // 2}", "site": site})
    pd.DataFrame(rows).to_csv(root / "all.csv", index=False)
    return root


def written(folder):
    page = (folder / "shift.html").read_text(encoding="utf-8")
    return json.loads((folder / "shift.json").read_bytes()), page


def test_a_blurred_site_is_told_apart_and_explained(cli, root, tmp_path):
    finished = cli("shift", root / "a", root / "blurred", "--out", tmp_path)
    content, page = written(tmp_path)
    assert finished.status == 0
    assert content["site_auc"] > 0.95
    assert content["p_value"] < 0.001
    assert content["differences"][0]["name"] == "sharpness"
    assert all(
        "blurrier" in text and "No patients are known" in text for text in (finished.out, page)
    )
    assert "secret" not in page + json.dumps(content)


def test_a_site_does_not_differ_from_itself(root, tmp_path):
    result = medda.shift(str(root / "a"), str(root / "a"), out=str(tmp_path), formats="json")
    assert (result.site_auc, result.p_value) == (pytest.approx(0.5), 1)
    assert "32 image(s) occur at both sites" in " ".join(result.notes)


def test_a_measure_that_varies_in_a_stray_image_alone_gets_no_histogram(tmp_path):
    rng = np.random.default_rng(0)
    for site in "ab":
        (tmp_path / site).mkdir()
        for index in range(110):
            image = Image.fromarray(np.uint8(255 * picture(rng)))
            (image if index else image.resize((40, 40))).save(tmp_path / site / f"{index}.png")
    medda.shift(tmp_path / "a", tmp_path / "b", out=tmp_path / "out", formats="svg")
    figures = "".join(path.read_text() for path in (tmp_path / "out").rglob("*.svg"))
    assert ">Contrast<" in figures
    assert ">Size<" not in figures


def test_a_site_column_gives_a_matrix(cli, root, tmp_path):
    finished = cli("shift", root / "all.csv", "--format", "all", "--out", tmp_path)
    assert finished.status == 0
    assert "Differs most in" in finished.out
    assert all(len(line) <= 80 for line in finished.out.splitlines() if line.startswith(" "))
    content, page = written(tmp_path)
    assert {(pair["source"], pair["target"]): pair["differs"] for pair in content["pairs"]} == {
        ("a", MARKUP): False,
        ("a", "blurred"): True,
        (MARKUP, "blurred"): True,
    }
    assert content["source"]["units"] == 16
    assert "not in the matrix: tiny" in page
    assert MARKUP not in page
    assert (tmp_path / "shift.pdf").exists()
    assert not any("secret" in text_of(path) for path in tmp_path.rglob("*.*"))
    pairs = pd.read_csv(tmp_path / "tables/pairs.csv")
    assert pairs["Site AUC"].tolist() == pytest.approx(
        [one["site_auc"] for one in content["pairs"]]
    )


def test_several_paths_give_a_matrix_of_stated_samples(root, tmp_path):
    result = medda.shift(*(root / name for name in ("b", "blurred", "a")), sample=20, out=tmp_path)
    assert [(site.name, site.measured) for site in result.sites] == [
        ("b", 20),
        ("blurred", 20),
        ("a", 20),
    ]
    assert result.pairs[0, 1] == result.comparison
    assert "20 of the 30 images of b" in result.notes[0]


def test_sites_are_picked_by_name(root, tmp_path):
    result = medda.shift(root / "all.csv", sites=["Blurred", "a"], out=tmp_path)
    assert (result.source.name, result.target.name, result.pairs) == ("blurred", "a", {})
    assert "sharper" in result.verdict
    assert "sharper" in result._repr_html_()
    assert {path.name for path in tmp_path.iterdir()} == {"shift.html", "shift.json"}


def test_class_folders_change_nothing(root, tmp_path):
    for index, image in enumerate((root / "b").iterdir()):
        folder = tmp_path / "b" / ("ill" if index % 3 else "well")
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(image, folder)
    medda.shift(root / "a", root / "b", out=tmp_path / "flat")
    medda.shift(root / "a", tmp_path / "b", out=tmp_path / "labelled")
    assert written(tmp_path / "flat") == written(tmp_path / "labelled")


def test_copies_of_an_image_tie_their_patients_together():
    units = independent_units(np.array(list("aabcd")), np.array(list("vwwxy")))
    assert units.tolist() == [0, 0, 0, 1, 2]


def test_dicom_tags_are_compared(tmp_path):
    phantom = write_phantom(tmp_path / "data", source_images=20, target_images=20, size=48)
    medda.shift(*phantom, out=tmp_path / "out")
    content, page = written(tmp_path / "out")
    differing = {tag["keyword"]: tag for tag in content["tags"] if tag["differs"]}
    assert set(differing) == {"Manufacturer", "KVP"}
    assert (differing["KVP"]["source"], differing["KVP"]["target"]) == ("120", "90")
    assert "SYNTHETIC-A0001" not in page


def test_a_model_shows_its_predictions_and_vouches_for_nothing(cli, tiny_run, tmp_path):
    sites = tiny_run.source, tiny_run.target
    finished = cli("shift", *sites, "--model", tiny_run.root, "--device", "cpu", "--out", tmp_path)
    content, page = written(tmp_path)
    called = medda.predict(tiny_run.root, tiny_run.target)["prediction"]
    for name, shares in content["model"]["predicted"].items():
        assert shares["target"]["value"] == pytest.approx((called == name).mean())
    for text in (finished.out, page):
        assert "Only labelled cases" in text
        assert "passed" not in text


def test_an_interrupted_command_leaves_nothing_and_can_be_repeated(root, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("medda.reporting.formats.write_json", interrupt)
        with pytest.raises(KeyboardInterrupt):
            medda.shift(root / "a", root / "b", out=tmp_path / "out", sample=6, formats="json")
    assert not list(tmp_path.iterdir())
    medda.shift(root / "a", root / "b", out=tmp_path / "out", sample=6, formats="json")
    assert json.loads((tmp_path / "out/shift.json").read_bytes())["source"]["measured"] == 6


@pytest.mark.parametrize(
    ("paths", "options", "message"),
    [
        (["a"], [], "holds one site"),
        (["a", "missing"], [], "does not exist"),
        (["a", "tiny"], [], "'tiny' has 3 distinct image(s)"),
        (["all.csv"], ["--site", "a", "--site", "blured"], "Did you mean 'blurred'"),
        (["all.csv"], ["--site", "a", "--site", "A"], "two different sites"),
        (["a", "b"], ["--sample", "0"], "--sample must be"),
        (["a", "b"], ["--format", "pfd"], "Did you mean 'pdf'"),
    ],
)
def test_bad_input_is_explained(cli, root, tmp_path, paths, options, message):
    finished = cli("shift", *(root / path for path in paths), *options, "--out", tmp_path / "out")
    assert finished.status == 2
    assert message in finished.err
    assert not (tmp_path / "out").exists()


def test_an_unreadable_image_is_named(root, tmp_path):
    damaged = shutil.copytree(root / "b", tmp_path / "b") / "secret3.png"
    damaged.write_bytes(damaged.read_bytes()[:200])
    with pytest.raises(medda.InputError, match=r"secret3\.png: it is truncated"):
        medda.shift(root / "a", damaged.parent, out=tmp_path / "out")


def test_nothing_is_overwritten(root):
    with pytest.raises(medda.InputError, match="never overwritten"):
        medda.shift(root / "a", root / "b", out=root / "a")


def test_real_sites_are_rejected(real_data, tmp_path):
    names = ["vidir_modern", "rosendahl"]
    result = medda.shift(
        real_data / "ham10000", sites=names, sample=100, out=tmp_path, formats="json"
    )
    assert result.p_value < 0.01
    assert result.site_auc > 0.7
