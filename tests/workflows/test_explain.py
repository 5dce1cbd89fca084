import shutil

import nibabel
import numpy as np
import pytest
import torch

import medda
from medda.data.pixels import require_pixels
from medda.errors import InputError
from medda.imaging.discovery import ref_for
from medda.models.model import load_model
from medda.recipe.loading import load_recipe
from medda.scanner.virtual import VirtualScanner
from medda.tables import read_table, write_csv
from medda.workflows.explain import confident_errors
from tests.toy import CLASSES, train_tiny


def table_of(folder):
    return read_table(folder / "predictions.csv", ["path"])


def confidence(table):
    return np.array([float(row[f"prob_{row.prediction}"]) for _, row in table.iterrows()])


def relabel(run, wrong_rows):
    """Make exactly these rows errors; the first of the others has no label."""
    table = table_of(run).reset_index(drop=True)
    opposite = table["prediction"].map(dict(zip(CLASSES, CLASSES[::-1], strict=True)))
    table["label"] = opposite.where(table.index.isin(wrong_rows), table["prediction"])
    table.loc[table.index.difference(wrong_rows)[:1], "label"] = ""
    write_csv(table, run / "predictions.csv")
    return table


def pixels_of(run, path, scanner=None):
    pixels = require_pixels([ref_for(path)], load_model(run).card.preprocessing, scanner)
    return pixels.take(np.arange(len(pixels))).transpose(0, 2, 3, 1)


@pytest.fixture
def run(tiny_run, tmp_path):
    return shutil.copytree(tiny_run.root, tmp_path / "run")


def test_the_most_confident_errors_come_first_with_both_models_views(run):
    wrong = [0, 5, 20, 31]
    table = relabel(run, wrong)
    baseline = table_of(run / "baseline").reset_index(drop=True)
    ranked = sorted(wrong, key=lambda row: -confidence(table)[row])

    explanations = confident_errors(run, 3)

    for row, explanation in zip(ranked[:3], explanations, strict=True):
        assert explanation.label == table["label"][row]
        np.testing.assert_array_equal(explanation.image, pixels_of(run, table["path"][row])[0])
        assert [view.title for view in explanation.views] == ["Baseline", "Adapted"]
        for view, scores in zip(explanation.views, (baseline, table), strict=True):
            assert view.prediction == scores["prediction"][row]
            assert view.probability == pytest.approx(confidence(scores)[row], abs=1e-4)
            assert (view.heat.shape, view.heat.max()) == ((32, 32), 1)


def test_a_run_on_the_phantom_names_no_domain_and_has_its_pictures(run):
    path = relabel(run, [4])["path"][4]
    (run / "recipe.yaml").write_text("data:\n  phantom: chest\n")
    [explanation] = confident_errors(run, 1)
    np.testing.assert_array_equal(explanation.image, pixels_of(run, path)[0])


def test_right_and_unlabelled_cases_are_not_errors(run):
    relabel(run, [])
    assert confident_errors(run, 3) == []


def test_the_image_is_shown_as_the_virtual_scanner_made_it(sites, tmp_path):
    changes = {"data.target.scanner": "xray_portable", "seed": 3, "train.steps": 2}
    raw = {"train.baseline": False, "train.match_classes": False}
    run = train_tiny(sites, tmp_path / "run", changes | raw).folder
    path = relabel(run, [4])["path"][4]
    scanner = VirtualScanner(load_recipe(run / "recipe.yaml").data.target[0].scanner, 3)

    [explanation] = confident_errors(run, 3)

    np.testing.assert_array_equal(explanation.image, pixels_of(run, path, scanner)[0])
    assert (explanation.image != pixels_of(run, path)[0]).any()
    assert [view.title for view in explanation.views] == ["Model"]


def test_a_volume_is_shown_by_the_slice_that_speaks_most_for_the_error(run, tmp_path):
    voxels = np.random.default_rng(0).uniform(0.1, 0.6, (32, 32, 12)).astype(np.float32)
    voxels[8:16, 8:16, ::2] += 0.4
    nibabel.Nifti1Image(voxels, np.eye(4)).to_filename(volume := tmp_path / "volume.nii")
    write_csv(medda.predict(run, volume), run / "predictions.csv")
    predicted = CLASSES.index(relabel(run, [0])["prediction"][0])
    slices = pixels_of(run, volume)
    logits = load_model(run).network.cpu()(torch.from_numpy(slices).movedim(3, 1) / 255)
    margins = logits[:, predicted] - logits[:, 1 - predicted]

    [explanation] = confident_errors(run, 1)

    np.testing.assert_array_equal(explanation.image, slices[margins.argmax()])


def test_an_image_that_changed_since_it_was_scored_is_refused(run):
    table = relabel(run, [0])
    table.loc[0, "path"] = table["path"][table["prediction"] != table["prediction"][0]].iloc[0]
    write_csv(table, run / "predictions.csv")
    with pytest.raises(InputError, match="no longer gives the probabilities"):
        confident_errors(run, 1)


def test_a_folder_without_weights_is_refused(run):
    (run / "model" / "weights.safetensors").unlink()
    with pytest.raises(InputError, match="finished `medda train` or `medda adapt`"):
        confident_errors(run, 1)


def test_the_reports_device_is_the_one_that_draws_the_maps(run, cli, tmp_path):
    finished = cli("report", run, "--gradcam", "--device", "abacus", "--out", tmp_path / "out")
    assert finished.status == 2
    assert "device 'abacus'" in finished.err
    assert not (tmp_path / "out").exists()
