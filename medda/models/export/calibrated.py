"""What every export of a model holds and says."""

import numpy as np
import torch
from torch import Tensor, nn

from medda.models.model import Model
from medda.models.network import Network


class CalibratedNetwork(nn.Module):
    """Gives calibrated logits. After the mean over slices, their softmax is the probability, or
    for several findings their sigmoids. A network that takes bags is given one case."""

    temperature: Tensor
    bias: Tensor

    def __init__(self, network: Network, temperature: np.ndarray, bias: np.ndarray) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("temperature", torch.tensor(temperature).float())
        self.register_buffer("bias", torch.tensor(bias).float())
        self.eval()

    def forward(self, image: Tensor) -> Tensor:
        if self.network.head.architecture.takes_bags:
            image = image.flatten(0, 1)[None]
        return self.network(image) / self.temperature + self.bias


def describe(model: Model) -> str:
    synthetic = "SYNTHETIC: trained on generated images, with no clinical meaning. "
    bags = " Its batch is the images of one case." * model.card.architecture.takes_bags
    return (
        f"{synthetic if model.card.synthetic else ''}An image classifier exported by medda, with "
        f"the {model.site} site's statistics.{bags} For research use only."
    )
