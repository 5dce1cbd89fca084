"""Networks of other libraries, behind the little of timm's interface that the encoder uses."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from types import ModuleType
from typing import Any

from torch import Tensor, nn

from medda.errors import InputError


class Wrapper(nn.Module):
    """Maps normalised images to one feature vector each."""

    def __init__(
        self,
        network: nn.Module,
        arguments: Mapping[str, Any],
        mean: Sequence[float],
        std: Sequence[float],
    ) -> None:
        super().__init__()
        self.network: Any = network
        self.arguments = dict(arguments)
        """What rebuilds the network, besides its name."""
        self.pretrained_cfg = {"mean": mean, "std": std}


def optional(package: str, extra: str) -> ModuleType:
    """A package that only some models need."""
    try:
        return import_module(package)
    except ImportError as error:
        raise InputError(f'This model needs {package}: pip install "medda[{extra}]"') from error


def main_tensor(output: Any) -> Tensor:
    """The logits of a network that returns several things, or else the first of them."""
    if isinstance(output, Mapping) and output:
        return main_tensor(output.get("logits", next(iter(output.values()))))
    if isinstance(output, tuple | list) and output:
        return main_tensor(output[0])
    if not isinstance(output, Tensor):
        raise InputError(f"The network returns a {type(output).__name__}, and no tensor of scores.")
    return output


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300].rstrip(".") or type(error).__name__
