import ctypes
import platform
import sys
from pathlib import Path

import pytest
import torch

from medda.devices import best_device, device_kind
from medda.errors import InputError


@pytest.mark.parametrize(
    ("found", "used"), [("cuda", "cuda"), ("mps", "mps"), ("xpu", "cpu"), (None, "cpu")]
)
def test_only_a_gpu_that_fabric_drives_is_taken(found, used, monkeypatch):
    device = found and torch.device(found)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda check_available: device)
    assert best_device().type == used


@pytest.mark.parametrize(
    ("system", "driver", "possible"),
    [
        ("Linux", None, None),
        ("Linux", "libcuda.so.1", "cuda"),
        ("Linux", "/dev/kfd", "cuda"),
        ("Windows", "nvcuda.dll", "cuda"),
        ("Darwin", None, "mps"),
    ],
)
def test_before_torch_is_loaded_only_a_gpu_with_no_driver_is_refused(
    system, driver, possible, monkeypatch
):
    def load(library):
        if library != driver:
            raise OSError(library)

    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(ctypes, "CDLL", load)
    monkeypatch.setattr(Path, "exists", lambda path: path.as_posix() == driver)
    monkeypatch.delitem(sys.modules, "torch")
    for kind in ("cuda", "mps"):
        if kind == possible:
            assert device_kind(kind) == kind
        else:
            with pytest.raises(InputError, match=f"no {kind} device"):
                device_kind(kind)
