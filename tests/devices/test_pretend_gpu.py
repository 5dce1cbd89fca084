"""The pretend device must object where a real one would."""

import numpy as np
import pytest
import torch

from tests.devices.pretend_gpu import GPU, pretend_gpu


@pytest.fixture
def rows():
    with pretend_gpu():
        yield torch.ones(2, 3, device=GPU)


def test_results_views_and_gradients_stay_on_the_device(rows):
    layer = torch.nn.Linear(3, 1).to(GPU)
    layer(rows).sum().backward()
    assert {x.device for x in (layer.weight.grad, rows[0], rows.new_zeros(1), rows * 2)} == {GPU}
    assert rows.cpu().numpy().sum() == 6
    assert rows.device == GPU


@pytest.mark.parametrize(
    ("mistake", "objection"),
    [
        (lambda rows: rows + torch.ones(3), "two devices"),
        (lambda rows: torch.cat([rows, torch.ones(1, 3)]), "two devices"),
        (lambda rows: torch.nn.Linear(3, 1)(rows), "two devices"),
        (lambda rows: torch.ones(2)[rows[0].long()], "two devices"),
        (np.asarray, "cannot become an array"),
        (lambda rows: rows.double(), "no float64"),
        (lambda rows: torch.from_numpy(np.ones(1)).to(GPU), "no float64"),
    ],
)
def test_what_a_gpu_cannot_do_is_refused(rows, mistake, objection):
    with pytest.raises((RuntimeError, TypeError), match=objection):
        mistake(rows)


@pytest.mark.parametrize(
    "waiting",
    [
        lambda rows: rows.sum().item(),
        lambda rows: bool(rows.any()),
        lambda rows: rows.cpu(),
        lambda rows: rows[rows > 0],
        lambda rows: rows[[0, 1]],
        lambda rows: torch.unique(rows),
        lambda rows: torch.linalg.svdvals(rows),
        lambda rows: torch.tensor([1.0], device=GPU),
        lambda rows: torch.ones(1).to(GPU),
    ],
)
def test_waiting_is_refused_on_request(rows, waiting):
    waiting(rows)
    torch.cuda.set_sync_debug_mode("error")
    with pytest.raises(RuntimeError, match="host wait"):
        waiting(rows)
