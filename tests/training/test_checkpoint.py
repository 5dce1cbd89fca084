import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from medda.recipe.schema import TrainSettings
from medda.training.checkpoint import Checkpoint
from medda.training.hardware import Hardware

WEIGHTS = torch.arange(1.0, 200.0)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("checkpoint") / "dsan.pt"
    checkpoint = Checkpoint(path, Hardware(TrainSettings(device="cpu")))
    checkpoint.save({"done": 7, "weights": WEIGHTS})
    assert checkpoint.load()["done"] == 7
    return checkpoint, path.read_bytes()


@settings(max_examples=200)
@given(st.floats(0, 1), st.binary(min_size=1, max_size=64), st.booleans())
def test_a_checkpoint_is_resumed_whole_or_not_at_all(saved, place, damage, is_cut_short):
    checkpoint, whole = saved
    start = int(place * len(whole))
    rest = b"" if is_cut_short else damage + whole[start + len(damage) :]
    checkpoint.path.write_bytes(whole[:start] + rest)
    state = checkpoint.load()
    assert state is None or (state["done"] == 7 and torch.equal(state["weights"], WEIGHTS))
