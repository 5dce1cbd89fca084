import pytest
import torch

from medda.devices import best_device


@pytest.mark.parametrize(
    ("found", "used"), [("cuda", "cuda"), ("mps", "mps"), ("xpu", "cpu"), (None, "cpu")]
)
def test_only_a_gpu_that_fabric_drives_is_taken(found, used, monkeypatch):
    device = found and torch.device(found)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda check_available: device)
    assert best_device().type == used
