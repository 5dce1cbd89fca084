import json
import shutil

import numpy as np
import pytest
import torch

from medda.errors import InputError
from medda.models.inference import case_logits
from medda.models.inputs import Inputs
from medda.models.model import load_model
from medda.models.statistics import measure_statistics
from tests.training.arrays import ArrayPixels, squares

CPU = torch.device("cpu")


def test_each_site_has_its_own_statistics_and_the_target_is_the_default(tiny_run):
    pixels, _ = squares(8, seed=0)
    default, source, target = (
        load_model(tiny_run.root, site).probabilities(pixels) for site in (None, "source", "target")
    )
    np.testing.assert_array_equal(default, target)
    assert not np.allclose(source, target)
    assert load_model(tiny_run.root / "baseline").site == "source"


def test_measured_statistics_are_the_whole_sets(tiny_run):
    network, inputs = load_model(tiny_run.root, device=CPU).network, Inputs(squares(96, 0)[0], CPU)
    backbone, seen = network.encoder.backbone, []
    backbone.conv1[0].register_forward_hook(lambda _layer, _given, output: seen.append(output))
    measure_statistics(network, inputs, np.arange(96))
    first_norm, values = backbone.conv1[1], torch.cat(seen)
    torch.testing.assert_close(first_norm.running_mean, values.mean((0, 2, 3)))
    torch.testing.assert_close(first_norm.running_var, values.var((0, 2, 3)), rtol=0.01, atol=0)


def test_a_volume_is_the_mean_of_its_slices_logits(tiny_run):
    network, images = load_model(tiny_run.root, device=CPU).network, squares(5, seed=0)[0].array
    slices = case_logits(network, Inputs(ArrayPixels(images), CPU))
    volumes = case_logits(network, Inputs(ArrayPixels(images, [0, 0, 0, 1, 1]), CPU))
    np.testing.assert_allclose(volumes, [slices[:3].mean(axis=0), slices[3:].mean(axis=0)])


def test_a_saved_model_names_no_file(tiny_run):
    for path in (tiny_run.root / "model").iterdir():
        assert b"source_0" not in path.read_bytes()
        assert str(tiny_run.source).encode() not in path.read_bytes()


def test_a_damaged_or_newer_model_is_explained(tiny_run, tmp_path):
    folder = shutil.copytree(tiny_run.root / "model", tmp_path / "copy")
    (folder / "weights.safetensors").write_bytes(b"cut short")
    with pytest.raises(InputError, match=r"weights\.safetensors is missing, damaged"):
        load_model(folder)
    (folder / "model.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="Upgrade medda"):
        load_model(folder)
    with pytest.raises(InputError, match="holds no medda model"):
        load_model(tmp_path)
