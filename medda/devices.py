"""Which device computes, and how arrays get there. A name is checked without loading torch."""

from typing import TYPE_CHECKING

import numpy as np

from medda.cores import allowed_cores
from medda.errors import InputError, one_of

if TYPE_CHECKING:
    import torch

CUDA, MPS = "cuda", "mps"
DEVICES = ("auto", "cpu", CUDA, MPS)


def best_device() -> "torch.device":
    """A CUDA or Apple GPU if there is one. Fabric drives no other kind."""
    import torch

    found = torch.accelerator.current_accelerator(check_available=True)
    return found if found and found.type in (CUDA, MPS) else torch.device("cpu")


def device_kind(name: str) -> str:
    return one_of("device", name, DEVICES)


def choose_device(name: str = "auto") -> "torch.device":
    """The device that the user named, or with `auto` the best."""
    import torch

    kind, best = device_kind(name), best_device()
    if torch.get_num_threads() > allowed_cores():  # torch does not see a container's quota.
        torch.set_num_threads(allowed_cores())
    if kind not in ("auto", "cpu", best.type):
        raise InputError(f"torch finds no {kind} device here. Use the device auto or cpu.")
    return torch.device("cpu") if kind == "cpu" else best


def is_cuda(device: "torch.device") -> bool:
    return device.type == CUDA


def is_mps(device: "torch.device") -> bool:
    return device.type == MPS


def upload(array: np.ndarray, device: "torch.device") -> "torch.Tensor":
    """Copy to the device; on CUDA, without making the host wait for queued work."""
    import torch

    tensor = torch.from_numpy(array)
    if is_cuda(device):
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
