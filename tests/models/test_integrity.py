import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from medda.errors import InputError, MeddaError, TrainingError
from medda.models.model import load_model
from tests.models.untrained import make_card, make_model
from tests.training.arrays import squares

FORMAT_1 = Path(__file__).parents[1] / "runs" / "format_1" / "model"
BOTTLENECK = "head.bottleneck.0.weight"


@pytest.fixture
def format_1(tmp_path):
    return shutil.copytree(FORMAT_1, tmp_path / "model")


def overwrite(folder, name, where, value):
    tensors = {key: t.clone() for key, t in load_file(folder / "weights.safetensors").items()}
    tensors[name].view(-1)[where] = value
    save_file(tensors, folder / "weights.safetensors")


def test_one_changed_bit_of_the_weights_is_refused(tmp_path):
    make_model(make_card()).save(tmp_path)
    load_model(tmp_path)
    content = bytearray((tmp_path / "weights.safetensors").read_bytes())
    content[-4] ^= 1
    (tmp_path / "weights.safetensors").write_bytes(content)
    with pytest.raises(InputError, match="its checksum is not"):
        load_model(tmp_path)


@pytest.mark.parametrize(
    ("name", "where", "value", "sign"),
    [
        ("target/encoder.backbone.bn1.running_var", slice(None), 0, "overwritten with zeros"),
        ("head.classifier.weight", slice(None), 0, "overwritten with zeros"),
        (BOTTLENECK, slice(1000, 2024), 0, "overwritten with zeros"),
        ("head.classifier.bias", 0, torch.nan, "not finite"),
    ],
)
def test_plain_damage_is_refused_without_a_checksum(format_1, name, where, value, sign):
    overwrite(format_1, name, where, value)
    with pytest.raises(InputError, match=f"{name} is {sign}"):
        load_model(format_1)


def test_a_model_that_would_not_open_is_not_saved(tmp_path):
    model = make_model(make_card())
    model.network.get_buffer("encoder.backbone.bn1.running_var")[0] = torch.inf
    with pytest.raises(TrainingError, match="running_var is not finite"):
        model.save(tmp_path)
    assert not any(tmp_path.iterdir())


def test_dead_units_are_no_damage(format_1):
    unit = load_file(format_1 / "weights.safetensors")[BOTTLENECK].shape[1]
    overwrite(format_1, BOTTLENECK, slice(unit, 21 * unit), 0)
    assert not load_model(format_1).network.get_parameter(BOTTLENECK)[1:21].any()


@pytest.mark.parametrize(
    ("part", "key", "value"),
    [
        ("calibration", "temperature", 0),
        ("calibration", "bias", [0.1]),
        ("decision", "threshold", 4.2),
        ("decision", "threshold", None),
        ("decision", "positive_class", "PNEUMONIB"),
        ("source", "prevalence", [0, 0]),
    ],
)
def test_a_card_that_cannot_be_right_is_refused(format_1, part, key, value):
    card = json.loads((format_1 / "model.json").read_text())
    card[part][key] = value
    (format_1 / "model.json").write_text(json.dumps(card))
    with pytest.raises(InputError, match=r"model\.json is missing, damaged.* is impossible"):
        load_model(format_1)


def test_an_output_that_is_no_number_decides_nothing():
    model = make_model(make_card())
    model.network.encoder.backbone.bn1.running_var.fill_(-1)
    with pytest.raises(MeddaError, match="not a number for 4 of 4 cases"):
        model.probabilities(squares(4, seed=0)[0])
