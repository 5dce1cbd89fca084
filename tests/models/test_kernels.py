import pytest
import torch
from torch import nn

from medda.models.kernels import ProcessorKernels


def filter_gradient(layer, maps):
    return torch.autograd.grad(layer(maps).sum(), layer.weight)[0]


@pytest.mark.parametrize(
    ("kind", "sides", "stride"),
    [
        (nn.Conv3d, (2, 7, 7), 1),  # The third stage of a 3-D ResNet at its default depth.
        (nn.Conv3d, (1, 1, 1), 2),
        (nn.Conv2d, (1, 1), 2),  # The last stage of a ResNet at 16 pixels.
    ],
)
def test_a_filter_wider_than_its_map_gets_the_gradient_of_float32(kind, sides, stride):
    torch.manual_seed(0)
    layer, maps = kind(64, 64, 3, stride, padding=1), torch.randn(8, 64, *sides)
    with torch.autocast("cpu", torch.bfloat16), ProcessorKernels():
        output = layer(maps)
    assert output.dtype == torch.bfloat16
    (gradient,) = torch.autograd.grad(output.sum(), layer.weight)
    torch.testing.assert_close(gradient, filter_gradient(layer, maps))


def test_larger_maps_stay_in_bf16():
    torch.manual_seed(0)
    layer, maps = nn.Conv2d(8, 8, 3, padding=1), torch.randn(2, 8, 3, 3)
    with torch.autocast("cpu", torch.bfloat16):
        plain = layer(maps)
        with ProcessorKernels():
            assert layer(maps).equal(plain)
