import math

import pytest
import torch
from torch import nn

from medda.errors import InputError
from medda.losses import DomainAdversarial, ramp, reverse_gradient


@pytest.mark.parametrize("strength", [0.25, torch.tensor(0.25)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_reversal_keeps_the_value_and_scales_the_gradient(strength, dtype):
    x = torch.tensor([0.1, -3.7, 1e6], dtype=dtype, requires_grad=True)
    y = reverse_gradient(x, strength)
    y.sum().backward()
    torch.testing.assert_close(y, x, rtol=0, atol=0)
    assert x.grad.tolist() == [-0.25] * 3


def test_the_ramp_starts_at_zero_and_is_not_capped_at_full_progress():
    assert ramp(0) == 0
    assert ramp(1) == pytest.approx(0.462, abs=5e-4)
    assert ramp(2, steepness=1.5) == pytest.approx(2 / (1 + math.exp(-3)) - 1)


def test_a_discriminator_with_batch_norm_sees_a_shift_of_the_mean():
    adversary = DomainAdversarial(nn.BatchNorm1d(1))
    target = torch.tensor([[-0.01], [0.01]])
    loss = adversary(target + 10, target)
    assert loss.item() == pytest.approx(math.log(1 + 1 / math.e), abs=1e-4)


def test_discriminate_gives_the_features_the_unreversed_gradient():
    adversary = DomainAdversarial(nn.Linear(2, 1))
    source, target = torch.eye(2, requires_grad=True), torch.ones(3, 2)
    leaves = [source, adversary.discriminator.weight]
    plain = torch.autograd.grad(adversary.discriminate(source, target), leaves)
    against = torch.autograd.grad(adversary(source, target, 0.5), leaves)
    torch.testing.assert_close(against, (-0.5 * plain[0], plain[1]))


def test_the_loss_is_float32_under_autocast():
    with torch.autocast("cpu"):
        loss = DomainAdversarial(nn.Linear(2, 1))(torch.eye(2), torch.ones(3, 2))
    assert loss.dtype == torch.float32


def test_a_two_class_discriminator_is_refused():
    with pytest.raises(InputError, match=r"one logit per row, but gave shape \(4, 2\)"):
        DomainAdversarial(nn.Linear(2, 2))(torch.eye(2), torch.eye(2))
