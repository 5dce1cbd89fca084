"""Steering torch, on a processor, around the kernels that are slow or wrong."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

MOST_PLAIN_TOKENS = 512


class ProcessorKernels(TorchFunctionMode):
    """Each replacement computes the same thing in another way.

    torch gives a transformer's work to MKL, which on AMD processors runs at under half of oneDNN's
    speed. So in float32 a linear layer is computed as the equal 1 × 1 convolution, and in bf16
    attention as two plain products.

    Where a map is thinner than the filter, oneDNN's bf16 gradient of that filter can hold
    uninitialised memory. So those convolutions learn in float32.
    """

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is F.scaled_dot_product_attention and _is_plain_bf16(args, kwargs):
            query, key, value = args
            return (query * query.shape[-1] ** -0.5 @ key.mT).softmax(dim=-1) @ value
        if func is F.linear and not kwargs and _are_float32_tokens(args[0]):
            tokens, weight, *bias = args
            channels_last = tokens[:, None].permute(0, 3, 1, 2)
            return F.conv2d(channels_last, weight[:, :, None, None], *bias)[:, :, 0].transpose(1, 2)
        if func in (F.conv2d, F.conv3d) and len(args) > 1 and _learns_on_thin_maps(*args[:2]):
            exact: Any = [one.float() if isinstance(one, Tensor) else one for one in args]
            with torch.autocast("cpu", enabled=False):
                return func(*exact, **kwargs).bfloat16()
        return func(*args, **kwargs)


def _is_plain_bf16(args: tuple[Tensor, ...], options: dict[str, Any]) -> bool:
    """Attention with no mask, dropout or scale, over few enough tokens to hold all pairs."""
    if len(args) != 3 or any(isinstance(one, Tensor) or one for one in options.values()):
        return False
    key = args[1]
    return key.is_cpu and key.dtype == torch.bfloat16 and key.shape[-2] <= MOST_PLAIN_TOKENS


def _are_float32_tokens(tensor: Tensor) -> bool:
    return tensor.ndim == 3 and tensor.is_cpu and not torch.is_autocast_enabled("cpu")


def _learns_on_thin_maps(maps: Tensor, filters: Tensor) -> bool:
    learns = filters.requires_grad and torch.is_grad_enabled()
    sides = zip(reversed(maps.shape), reversed(filters.shape[2:]), strict=False)
    in_bf16 = maps.is_cpu and torch.is_autocast_enabled("cpu")
    return learns and in_bf16 and any(side < reach for side, reach in sides)
