"""Which device computes, and how arrays get there. A name is checked without loading torch."""

import ctypes
import platform
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from medda.cores import allowed_cores
from medda.errors import InputError, one_of

if TYPE_CHECKING:
    import numpy as np
    import torch

CUDA, MPS = "cuda", "mps"
DEVICES = ("auto", "cpu", CUDA, MPS)

_DRIVER_LIBRARIES = (
    "libcuda.so.1",
    "nvcuda.dll",
    "amdhip64.dll",
    "amdhip64_6.dll",
    "amdhip64_7.dll",
)
_DRIVER_FILES = ("/dev/kfd", "/dev/dxg")  # AMD's, whose GPUs torch calls cuda too, and WSL's.


def possible_gpu() -> str | None:
    """The kind that this machine has a driver for. Only torch can tell whether one works."""
    if platform.system() == "Darwin":
        return MPS
    for library in _DRIVER_LIBRARIES:
        with suppress(OSError):
            ctypes.CDLL(library)
            return CUDA
    return CUDA if any(Path(file).exists() for file in _DRIVER_FILES) else None


def best_device() -> "torch.device":
    """A CUDA or Apple GPU if there is one. Fabric drives no other kind."""
    import torch

    found = torch.accelerator.current_accelerator(check_available=True)
    return found if found and found.type in (CUDA, MPS) else torch.device("cpu")


def device_kind(name: str) -> str:
    """Refuse a GPU that is not here, as far as that can be told without loading torch."""
    kind = one_of("device", name, DEVICES)
    if kind in ("auto", "cpu"):
        return kind
    if kind != (best_device().type if "torch" in sys.modules else possible_gpu()):
        raise InputError(f"There is no {kind} device here. Use the device auto or cpu.")
    return kind


def choose_device(name: str = "auto") -> "torch.device":
    """The device that the user named, or with `auto` the best."""
    import torch

    if torch.get_num_threads() > allowed_cores():  # torch does not see a container's quota.
        torch.set_num_threads(allowed_cores())
    return torch.device("cpu") if device_kind(name) == "cpu" else best_device()


def is_cuda(device: "torch.device") -> bool:
    return device.type == CUDA


def is_mps(device: "torch.device") -> bool:
    return device.type == MPS


def upload(array: "np.ndarray", device: "torch.device") -> "torch.Tensor":
    """Copy to the device; on CUDA, without making the host wait for queued work."""
    import torch

    tensor = torch.from_numpy(array)
    if is_cuda(device):
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
