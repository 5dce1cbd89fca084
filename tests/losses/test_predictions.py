import math

import pytest
import torch

from medda.losses import InformationLoss


@pytest.mark.parametrize(("classes", "expected"), [([0, 1], -math.log(2)), ([0, 0], 0)])
def test_information_loss_without_epsilon_is_exact_for_certain_rows(classes, expected):
    logits = (1e3 * torch.eye(3)[classes]).requires_grad_()
    loss = InformationLoss(epsilon=0)(logits)
    loss.backward()
    assert loss.item() == pytest.approx(expected, abs=1e-6)
    assert logits.grad.isfinite().all()
