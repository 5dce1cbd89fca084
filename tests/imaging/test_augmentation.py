from typing import get_args

import numpy as np
import pytest
import torch

from medda.imaging.augmentation import VARIATIONS, Variation, augment
from medda.imaging.settings import Modality

every_modality = pytest.mark.parametrize("modality", get_args(Modality))
BATCH = torch.rand(1, 3, 16, 16, generator=torch.Generator().manual_seed(0)).repeat(4, 1, 1, 1)


def seeded(seed=0):
    return np.random.default_rng(seed)


@every_modality
def test_the_result_depends_on_the_generator_alone(modality):
    before, torch_state = BATCH.clone(), torch.get_rng_state()
    result = augment(BATCH, modality, seeded())
    with torch.autocast("cpu"):
        assert torch.equal(result, augment(BATCH, modality, seeded()))
    assert not torch.equal(result, augment(BATCH, modality, seeded(1)))
    assert torch.equal(BATCH, before)
    assert torch.equal(torch.get_rng_state(), torch_state)


@every_modality
def test_each_image_has_its_own_draw_and_stays_in_range(modality):
    result = augment(BATCH, modality, seeded())
    assert (result.shape, result.dtype) == (BATCH.shape, BATCH.dtype)
    assert len(result.unique(dim=0)) == len(BATCH)
    assert 0 <= result.min() <= result.max() <= 1


@every_modality
def test_no_value_is_read_back_from_the_device(modality):
    assert augment(BATCH.to("meta"), modality, seeded()).is_meta


def test_no_variation_changes_nothing(monkeypatch):
    monkeypatch.setitem(VARIATIONS, "neutral", Variation())
    torch.testing.assert_close(augment(BATCH, "neutral", seeded()), BATCH)


@pytest.mark.parametrize(
    ("modality", "sideways", "upside_down"),
    [("chest_xray", 0, 0), ("mri", 0.5, 0), ("neutral", 0.5, 0), ("dermoscopy", 0.5, 0.5)],
)
def test_only_plausible_flips_occur(modality, sideways, upside_down):
    corner = torch.zeros(400, 1, 16, 16)
    corner[..., 3:7, 3:7] = 1
    result = augment(corner, modality, seeded())[:, 0]
    right = result[:, :, 8:].sum((1, 2)) > result[:, :, :8].sum((1, 2))
    below = result[:, 8:].sum((1, 2)) > result[:, :8].sum((1, 2))
    assert right.float().mean() == pytest.approx(sideways, rel=0.2)
    assert below.float().mean() == pytest.approx(upside_down, rel=0.2)
