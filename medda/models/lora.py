"""Low-rank updates of a backbone's weights, which are merged once they are trained."""

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

_WEIGHT_OF = {nn.Linear: "weight", nn.Conv2d: "weight", nn.MultiheadAttention: "in_proj_weight"}


class LowRankUpdate(nn.Module):
    """W + BA. B starts at zero, so training starts from the backbone as it is."""

    def __init__(self, weight: Tensor, rank: int) -> None:
        super().__init__()
        inputs = weight[0].numel()
        self.down = nn.Parameter((torch.randn(rank, inputs) / inputs**0.5).to(weight))
        self.up = nn.Parameter(weight.new_zeros(len(weight), rank))

    def forward(self, weight: Tensor) -> Tensor:
        return weight + (self.up @ self.down).view(weight.shape)


def add_lora(backbone: nn.Module, rank: int) -> None:
    """Make the updates of a frozen backbone's linear layers and convolutions trainable."""
    for layer in list(backbone.modules()):
        for kind, name in _WEIGHT_OF.items():
            if isinstance(layer, kind) and (weight := getattr(layer, name)) is not None:
                parametrize.register_parametrization(layer, name, LowRankUpdate(weight, rank))


@torch.no_grad()
def merged_state(network: nn.Module) -> dict[str, Tensor]:
    """Its state under the usual names. Any updates become part of the network's weights."""
    for layer in list(filter(parametrize.is_parametrized, network.modules())):
        for name, steps in list(layer.get_submodule("parametrizations").named_children()):
            if any(isinstance(step, LowRankUpdate) for step in steps.children()):
                parametrize.remove_parametrizations(layer, name)
    return network.state_dict()
