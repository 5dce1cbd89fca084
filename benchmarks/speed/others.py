"""The usual research loop, written plainly, and skada's deep module."""

from collections.abc import Iterator

import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.data import ConcatDataset, DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

from benchmarks.speed.workload import BATCH, Turn, Workload, repeat
from medda.losses import CORAL, LMMD
from medda.recipe.schema import TrainSettings
from medda.training.hardware import Hardware

WORKERS = 3
REPEATS = 1000


class Classifier(nn.Module):
    def __init__(self, work: Workload) -> None:
        super().__init__()
        size = {"img_size": work.image_size} if work.backbone.startswith("vit") else {}
        self.backbone = timm.create_model(work.backbone, num_classes=0, **size)
        self.backbone.requires_grad_(not work.frozen)
        self.bottleneck = nn.Sequential(nn.Linear(self.backbone.num_features, 256), nn.ReLU())
        self.head = nn.Linear(256, 2)

    def forward(self, images: Tensor, sample_weight: None = None) -> Tensor:
        return self.head(self.bottleneck(self.backbone(images)))


def research_loop(work: Workload) -> Turn:
    """Decodes and resizes on every step, with three workers a site; in bf16 where medda is."""
    model = Classifier(work).to(work.device)
    optimiser = torch.optim.SGD(model.parameters(), 0.001, momentum=0.9, weight_decay=5e-4)
    sources, targets = _batches(work), _batches(work)
    autocast = Hardware(TrainSettings(device=work.device)).autocast

    def take_step() -> float:
        source, labels = (tensor.to(work.device) for tensor in next(sources))
        target = next(targets)[0].to(work.device)
        with autocast():
            encoded = [model.backbone(site) for site in (source, target)]
        source, target = (model.bottleneck(site.float()) for site in encoded)
        if work.method == "coral":
            alignment = CORAL()(source, target)
        else:
            alignment = LMMD()(source, target, labels, model.head(target))
        loss = F.cross_entropy(model.head(source), labels) + 0.5 * alignment
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        return loss.item()

    return repeat(take_step, work)


def skada(work: Workload) -> Turn:
    """Deep CORAL at its best: on float32 arrays that are already decoded and in memory."""
    from skada.deep import DeepCoral

    images, labels = (torch.cat([part, part]).numpy() for part in next(_batches(work, workers=0)))
    domains = torch.tensor([1] * BATCH + [-2] * BATCH).numpy()
    model = DeepCoral(
        Classifier(work),
        layer_name="bottleneck",
        batch_size=BATCH,
        max_epochs=1,
        train_split=None,
        lr=0.001,
        optimizer__momentum=0.9,
        optimizer__weight_decay=5e-4,
        device=work.device,
        warm_start=True,
        verbose=0,
    )
    epoch = [array.repeat(work.steps, axis=0) for array in (images, labels, domains)]

    def fit_one_epoch() -> None:
        model.fit(*epoch[:2], sample_domain=epoch[2])
        assert len(model.history[-1]["batches"]) == work.steps

    return fit_one_epoch


def _batches(work: Workload, workers: int = WORKERS) -> Iterator[list[Tensor]]:
    margin = work.image_size * 8 // 7
    prepare = transforms.Compose(
        [
            transforms.Resize((margin, margin)),
            transforms.RandomCrop(work.image_size),
            transforms.RandomHorizontalFlip(),
            transforms.ToTensor(),
            transforms.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD),
        ]
    )
    images = ConcatDataset([ImageFolder(work.images, prepare)] * REPEATS)
    return iter(DataLoader(images, BATCH, shuffle=True, num_workers=workers, drop_last=True))
