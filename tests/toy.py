"""Two small sites that a network without pretrained weights learns in seconds."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

import medda

CLASSES = ("NORMAL", "PNEUMONIA")
TINY = {
    "model.backbone": "test_resnet",
    "model.weights": "random",
    "model.image_size": 32,
    "train.steps": 12,
    "train.batch_size": 8,
    "train.checkups": 2,
    "train.precision": "float32",
    "train.device": "cpu",
    "report.resamples": 200,
}


class Sites(NamedTuple):
    source: Path
    target: Path


class TinyRun(NamedTuple):
    root: Path
    source: Path
    target: Path


def write_site(folder, count, seed, *, classes=CLASSES, gamma=1.0):
    """Noise, with a bright square that is the larger the later the class."""
    rng = np.random.default_rng(seed)
    for number in range(count):
        label = number % len(classes)
        image = rng.uniform(0.1, 0.6, (32, 32))
        image[8 : 8 + 8 * label, 8 : 8 + 8 * label] += 0.4
        path = folder / classes[label] / f"{folder.name}_{number:03}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((255 * image**gamma).astype(np.uint8)).save(path)
    return folder


def write_sites(folder, classes=CLASSES):
    return Sites(
        write_site(folder / "source", 40 * len(classes), seed=1, classes=classes),
        write_site(folder / "target", 16 * len(classes), seed=2, classes=classes, gamma=1.5),
    )


def train_tiny(sites, out, overrides=None, **options):
    paths = {"source": sites.source, "target": sites.target}
    changes = TINY | (overrides or {})
    return medda.train("pneumonia_dsan.yaml", overrides=changes, out=out, **paths | options)


def as_options(overrides):
    return [part for key, value in overrides.items() for part in ("--set", f"{key}={value}")]
