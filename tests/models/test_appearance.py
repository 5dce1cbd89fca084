import numpy as np
import pytest
import timm
import torch
from pydantic import ValidationError
from torch import nn

from medda.data.pixels import stream_pixels
from medda.imaging.refs import ImageRef
from medda.imaging.settings import Preprocessing
from medda.models.appearance import measure_appearance, watching
from medda.models.encoder import Encoder
from medda.runs.known import Appearance


def stripes(count, across, seed=0):
    noise = torch.rand(count, 3, 32, 32, generator=torch.Generator().manual_seed(seed))
    lines = (torch.arange(32) % 2).float()
    return 0.2 * noise + 0.8 * (lines if across else lines[:, None])


def accepted(network, appearance, images):
    with watching(network, appearance) as margins, torch.no_grad():
        network(images)
    return np.mean(np.array(margins) >= 0)


def seeded(make):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return make()


class HandMade(nn.Module):
    def __init__(self):
        super().__init__()
        self.last, self.first = nn.Conv2d(32, 32, 3), nn.Conv2d(3, 32, 3)

    def forward(self, images):
        return self.last(self.first(images).relu()).mean(dim=(2, 3))


NETWORKS = {
    "resnet": lambda: timm.create_model("test_resnet"),
    "vit": lambda: timm.create_model("test_vit", img_size=32),
    "convnext": lambda: timm.create_model("test_convnext"),
    "hand_made": HandMade,
    "no_layers": nn.Flatten,
}


@pytest.mark.parametrize("name", NETWORKS)
def test_any_network_tells_its_own_kind_from_another(name):
    network = seeded(NETWORKS[name])
    appearance = measure_appearance(network, stripes(16, across=True))
    assert accepted(network, appearance, stripes(8, across=True, seed=1)) == 1
    assert accepted(network, appearance, 0.2 * stripes(8, across=False)) == 0
    assert not any(layer._forward_hooks for layer in network.modules())


@pytest.mark.parametrize(("others", "most_kinds", "known"), [(10, 4, 1), (10, 1, 0), (3, 4, 0)])
def test_a_second_kind_is_known_only_if_it_is_allowed_and_no_stray(others, most_kinds, known):
    network = nn.Flatten()
    images = torch.cat([stripes(40, across=True), stripes(others, across=False)])
    appearance = measure_appearance(network, images, most_kinds)
    assert accepted(network, appearance, stripes(8, across=True, seed=1)) == 1
    assert accepted(network, appearance, stripes(8, across=False, seed=1)) == known


def test_a_damaged_appearance_is_refused():
    stored = measure_appearance(nn.Flatten(), stripes(8, across=True)).model_dump()
    stored["kinds"][0]["centre"] = stored["kinds"][0]["centre"][:400]
    with pytest.raises(ValidationError):
        Appearance.model_validate(stored)


def test_chests_of_another_hospital_pass_and_other_modalities_do_not(real_data):
    settings = Preprocessing(modality="chest_xray", image_size=128)

    def images(folder, count):
        paths = sorted((real_data / folder).rglob("*.jp*g"))
        refs = [ImageRef((path,)) for path in paths[:: len(paths) // count][:count]]
        [pixels] = stream_pixels(refs, settings)
        return torch.from_numpy(pixels.take(np.arange(count))) / 255

    encoder = Encoder("resnet18.tv_in1k", 128, "all", "pretrained")
    appearance = measure_appearance(encoder, images("kermany/chest_xray/test", 32))
    assert accepted(encoder, appearance, images("sites/chest_multilabel/nih_pa", 20)) >= 0.95
    for folder in ("brain_tumor", "sites/breast_us", "sites/glaucoma", "sites/wbc"):
        assert accepted(encoder, appearance, images(folder, 6)) == 0
