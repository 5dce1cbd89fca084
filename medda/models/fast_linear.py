"""A faster way to run a transformer's linear layers on a CPU, in float32."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode


class LinearAsConvolution(TorchFunctionMode):
    """Computes a linear layer over tokens as the equal 1 × 1 convolution.

    torch gives convolutions to oneDNN and matrix products to MKL, which on AMD processors runs
    at under half the speed.
    """

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is not F.linear or kwargs or not _are_cpu_tokens(args[0]):
            return func(*args, **kwargs or {})
        tokens, weight, *bias = args
        channels_last = tokens[:, None].permute(0, 3, 1, 2)
        return F.conv2d(channels_last, weight[:, :, None, None], *bias)[:, :, 0].transpose(1, 2)


def _are_cpu_tokens(tensor: torch.Tensor) -> bool:
    return tensor.ndim == 3 and tensor.is_cpu and not torch.is_autocast_enabled("cpu")
