"""Models in the formats that other software runs. A new format is one file and one line here."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

from medda.label_space import Calibration
from medda.models.model import Model
from medda.models.network import Network
from medda.registry import Entry, Registry

EXPORTERS: Registry[Callable[[Model, Path], None]] = Registry(
    "format",
    {
        "onnx": Entry(
            "onnx:write_onnx", "One file, from preprocessed tensors to calibrated probabilities."
        ),
        "bundle": Entry(
            "bundle:write_bundle", "A MONAI bundle, from image files to a table of predictions."
        ),
        "state_dict": Entry(
            "state_dict:write_state_dict", "An imported model's weights, for its own architecture."
        ),
    },
    package=__name__,
)


class CalibratedNetwork(nn.Module):
    """Gives calibrated logits. Their softmax, after the mean over slices, is the probability."""

    temperature: Tensor
    bias: Tensor

    def __init__(self, network: Network, calibration: Calibration) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("temperature", torch.tensor(calibration.temperature))
        self.register_buffer("bias", torch.tensor(calibration.bias))
        self.eval()

    def forward(self, image: Tensor) -> Tensor:
        return self.network(image) / self.temperature + self.bias


def describe(model: Model) -> str:
    synthetic = "SYNTHETIC: trained on generated images, with no clinical meaning. "
    return (
        f"{synthetic if model.card.synthetic else ''}An image classifier exported by medda, with "
        f"the {model.site} site's statistics. For research use only."
    )
