from itertools import count

import pytest
import torch
import torch.nn.functional as F
from torchvision.datasets import ImageFolder

import medda
from tests.workflows.importing import makers


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    return makers.write_photos(tmp_path_factory.mktemp("photos"))


@pytest.fixture(scope="session")
def resnet(photos):
    return makers.tiny("test_resnet", makers.batch(photos))


@pytest.fixture(scope="session")
def trained(sites):
    """timm's smallest ResNet, taught the toy source by plain torch."""
    images, labels = zip(*ImageFolder(sites.source, makers.USUAL), strict=True)
    images, labels = torch.stack(images), torch.tensor(labels)
    network = makers.tiny("test_resnet", images).train()
    optimiser = torch.optim.Adam(network.parameters(), 3e-3)
    for _ in range(12):
        optimiser.zero_grad()
        F.cross_entropy(network(images), labels).backward()
        optimiser.step()
    with torch.no_grad():
        network(images)
    return network.eval()


@pytest.fixture
def fresh(tmp_path):
    numbers = count()
    return lambda suffix="": tmp_path / f"{next(numbers)}{suffix}"


@pytest.fixture
def imported(fresh):
    """Import a network, a path, or content that is first saved by torch."""

    def run(weights, architecture=None, **options):
        if isinstance(weights, dict):
            torch.save(weights, weights := fresh(".pt"))
        options = {"classes": makers.CLASSES, "image_size": 32} | options
        return medda.import_model(weights, architecture=architecture, out=fresh(), **options)

    return run


@pytest.fixture
def scores(photos):
    """What a saved model gives the photos, for its last class."""
    return lambda model: medda.predict(model, photos).filter(like="prob_").iloc[:, -1].to_numpy()
