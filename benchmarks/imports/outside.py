"""Three chest X-ray models, trained and saved as their libraries' tutorials do. No medda here."""

from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import pandas as pd
import timm
import torch
import torch.nn.functional as F
import torchvision
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import DataLoader
from torchvision import transforms as T
from torchvision.datasets import ImageFolder

CLASSES = ["NORMAL", "PNEUMONIA"]
Prepare = Callable[[Image.Image], Tensor]

IMAGENET = T.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
DENSENET_STEPS = T.Compose([T.Resize(110), T.CenterCrop(96), T.ToTensor(), IMAGENET])
VIT_STEPS = T.Compose(
    [T.Resize((112, 112), T.InterpolationMode.BICUBIC), T.ToTensor(), T.Normalize(0.5, 0.5)]
)


def plain_densenet() -> nn.Module:
    network = torchvision.models.densenet121()
    network.classifier = nn.Linear(1024, 2)
    return network


def densenet(images: Path, folder: Path) -> tuple[nn.Module, Prepare]:
    """torchvision, under DataParallel."""
    network = plain_densenet()
    start = timm.create_model("densenet121.tv_in1k", pretrained=True, num_classes=0)
    network.load_state_dict(start.state_dict(), strict=False)
    parallel = nn.DataParallel(network)
    varied = T.Compose([T.Resize(110), T.RandomCrop(96), T.ToTensor(), IMAGENET])
    _descend(parallel, _batches(images, varied, 150), 2e-4)
    torch.save(parallel.state_dict(), folder / "weights")
    return network, DENSENET_STEPS


def vit(images: Path, folder: Path) -> tuple[nn.Module, Prepare]:
    """timm, in Lightning, with one logit and a weighted loss."""
    import lightning

    class Classifier(lightning.LightningModule):
        def __init__(self, rate: float, images: Path) -> None:
            super().__init__()
            self.save_hyperparameters()
            name = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"
            self.model = timm.create_model(name, pretrained=True, num_classes=1, img_size=112)
            self.criterion = nn.BCEWithLogitsLoss(pos_weight=torch.tensor([0.5]))

        def training_step(self, batch: list[Tensor]) -> Tensor:
            return self.criterion(self.model(batch[0])[:, 0], batch[1].float())

        def configure_optimizers(self) -> torch.optim.Optimizer:
            return torch.optim.AdamW(self.parameters(), self.hparams.rate)

    module = Classifier(5e-5, images)
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(max_steps=100, accelerator="cpu", **quiet)
    trainer.fit(module, DataLoader(ImageFolder(images, VIT_STEPS), 16, shuffle=True))
    trainer.save_checkpoint(folder / "weights")
    return module.model, VIT_STEPS


def resnet(images: Path, folder: Path) -> tuple[nn.Module, Prepare]:
    """transformers, with its image processor."""
    from transformers import AutoImageProcessor, AutoModelForImageClassification

    name = "microsoft/resnet-50"
    processor = AutoImageProcessor.from_pretrained(name, size={"shortest_edge": 96})
    model = AutoModelForImageClassification.from_pretrained(
        name, id2label=dict(enumerate(CLASSES)), ignore_mismatched_sizes=True
    )

    def prepare(image: Image.Image) -> Tensor:
        return processor(image, return_tensors="pt").pixel_values[0]

    _descend(_Logits(model), _batches(images, prepare, 40), 1e-3)
    model.save_pretrained(folder / "weights")
    processor.save_pretrained(folder / "weights")
    return _Logits(model), prepare


@torch.no_grad()
def predictions(network: nn.Module, prepare: Prepare, paths: list[Path]) -> pd.DataFrame:
    images = torch.stack([prepare(Image.open(path).convert("RGB")) for path in paths])
    logits = network.eval()(images)
    scores = logits[:, 0].sigmoid() if logits.shape[1] == 1 else logits.softmax(1)[:, 1]
    return pd.DataFrame({"path": paths, "score": scores.double().numpy()})


def save_onnx(network: nn.Module, prepare: Prepare, path: Path) -> None:
    """With the exporter's defaults: a batch of one, and the weights in a file beside it."""
    example = prepare(Image.new("RGB", (224, 224)))[None]
    torch.onnx.export(network.eval(), (example,), path, verbose=False)


class _Logits(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        return self.model(images).logits


def _batches(images: Path, prepare: Prepare, count: int) -> Iterator[list[Tensor]]:
    return islice(DataLoader(ImageFolder(images, prepare), 16, shuffle=True), count)


def _descend(network: nn.Module, batches: Iterator[list[Tensor]], rate: float) -> None:
    optimiser = torch.optim.AdamW(network.train().parameters(), rate)
    for images, labels in batches:
        optimiser.zero_grad()
        F.cross_entropy(network(images), labels).backward()
        optimiser.step()
