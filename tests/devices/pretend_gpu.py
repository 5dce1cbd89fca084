"""A pytest plugin that gives the process a pretend GPU: `pytest -p tests.devices.pretend_gpu`.

It tests medda's handling of a device. It says nothing of real kernels, streams, bf16 or speed.
"""

from types import SimpleNamespace

import pytest
import torch
from lightning_fabric import Fabric
from lightning_fabric.accelerators import CPUAccelerator
from lightning_fabric.strategies import SingleDeviceStrategy
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from medda import devices
from medda.training import hardware
from tests.devices.pretend_tensors import DEVICE, NAME

BACKEND = SimpleNamespace(
    is_available=lambda: True,
    is_initialized=lambda: True,
    device_count=lambda: 1,
    current_device=lambda: 0,
    _is_in_bad_fork=lambda: False,
    manual_seed=torch.default_generator.manual_seed,
    manual_seed_all=torch.default_generator.manual_seed,
    get_rng_state=lambda device: torch.get_rng_state(),
    set_rng_state=lambda state, device: torch.set_rng_state(state),
    get_amp_supported_dtype=lambda: [torch.bfloat16, torch.float16],
)


class Accelerator(CPUAccelerator):
    def setup_device(self, device):
        pass


def launch(kind):
    if kind == "cpu":
        return Fabric(accelerator="cpu")
    return Fabric(strategy=SingleDeviceStrategy(torch.device(kind, 0), Accelerator()))


def pytest_configure():
    _setup_privateuseone_for_python_backend(NAME, BACKEND)
    torch._C._set_only_lift_cpu_tensors(True)
    torch.__future__.set_swap_module_params_on_conversion(True)
    torch.autograd.set_multithreading_enabled(False)
    devices.CUDA = NAME
    torch.Tensor.pin_memory = torch.Tensor.clone
    torch.cuda.get_device_name = str
    torch.cuda.is_bf16_supported = lambda including_emulation: False
    hardware._launch = launch
    torch.cuda.set_sync_debug_mode = lambda mode: setattr(DEVICE, "may_wait", mode != "error")


@pytest.fixture(autouse=True, scope="session")
def pretend_device():
    with DEVICE:
        yield
