"""Networks as their makers hold them, and their predictions, with no medda in either."""

import numpy as np
import pandas as pd
import timm
import torch
from PIL import Image
from torch import nn
from torchvision import transforms as T
from torchvision.ops import FrozenBatchNorm2d

CLASSES = ("NORMAL", "PNEUMONIA")
IMAGENET = T.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
USUAL = T.Compose([T.Resize((32, 32)), T.ToTensor(), IMAGENET])
BUILT = []


class OwnNet(nn.Module):
    """One channel, one output behind a sigmoid, and a `view` that needs contiguous maps."""

    def __init__(self, width=4):
        super().__init__()
        BUILT.append(width)
        self.body = nn.Sequential(
            nn.Conv2d(1, width, 3, 2), nn.BatchNorm2d(width), nn.ReLU(), nn.AdaptiveAvgPool2d(3)
        )
        self.last = nn.Linear(9 * width, 1)

    def forward(self, images):
        return self.last(self.body(images).view(len(images), -1)).sigmoid().squeeze(1)


def frozen_norm_net():
    """As detection backbones are: its statistics are buffers of a layer that is no batch norm."""
    body = nn.Conv2d(3, 4, 3, 2), FrozenBatchNorm2d(4), nn.ReLU(), nn.AvgPool2d(7), nn.Flatten()
    return nn.Sequential(*body, nn.Linear(16, 2))


def write_photos(folder, count=6):
    """Oblong and in colour, so that every setting shows."""
    rng = np.random.default_rng(0)
    for number in range(count):
        coarse = Image.fromarray(rng.integers(20, 230, (9, 9, 3), np.uint8))
        size = (75, 53) if number % 2 else (47, 66)
        coarse.resize(size, Image.Resampling.NEAREST).save(folder / f"{number}.png")
    return sorted(folder.glob("*.png"))


def batch(paths, steps=USUAL):
    return torch.stack([steps(Image.open(path).convert("RGB")) for path in paths])


@torch.no_grad()
def responsive(network, images):
    """Random weights, with batch norms that fit the images and scores that differ among them."""
    torch.manual_seed(0)
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
            nn.init.ones_(layer.weight)
    network.train()(images)
    last = [layer for layer in network.modules() if isinstance(layer, nn.Linear)][-1]
    seen = []
    with last.register_forward_pre_hook(lambda _, given: seen.append(given[0])):
        network.eval()(images)
    logits = seen[0] @ nn.init.normal_(last.weight).T
    last.weight /= logits.std(dim=0)[:, None]
    last.bias.copy_(-logits.mean(dim=0) / logits.std(dim=0))
    return network


def tiny(name, images, **options):
    torch.manual_seed(0)
    return responsive(timm.create_model(name, **{"num_classes": 2} | options), images)


@torch.no_grad()
def probabilities(network, images):
    outputs = network.eval()(images)
    outputs = getattr(outputs, "logits", outputs)
    if outputs.ndim == 1:
        return outputs.numpy()
    return (outputs.sigmoid() if outputs.shape[1] == 1 else outputs.softmax(1))[:, -1].numpy()


def write_scores(path, images, scores):
    pd.DataFrame({"path": images, "score": scores}).to_csv(path, index=False)
    return path
