"""medda's own step, and the bare step that is its limit."""

import tempfile
from itertools import count
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

from benchmarks.speed.workload import BATCH, Turn, Workload, repeat
from medda.allocator import reuse_freed_memory
from medda.data.cache import require_pixels
from medda.data.classes import label_indices
from medda.data.sources import read_cases
from medda.methods.base import Batch, Losses, Method, Setup
from medda.models.encoder import Encoder
from medda.models.inputs import Inputs
from medda.models.network import Head, Network, Outputs
from medda.recipe.loading import load_recipe
from medda.training.checkpoint import Checkpoint
from medda.training.data import Labelled, SourceData, TrainingData
from medda.training.hardware import Hardware
from medda.training.loop import Trainer
from medda.training.plan import make_plan
from medda.training.selection import Selector

CLASSES = ("NORMAL", "PNEUMONIA")


class BothPasses(Method):
    """Forward and backward through both batches, with next to no loss on top."""

    repeatable_step = True

    def align(self, source: Outputs, target: Outputs, batch: Batch) -> Losses:
        return {"target": F.cross_entropy(target.logits, batch.labels)}


def medda(work: Workload, **train: object) -> Turn:
    trainer, steps = _trainer(work, train), count()
    return repeat(lambda: trainer.take_step(next(steps)), work)


def bare(work: Workload, **train: object) -> Turn:
    """The same tuned model and optimiser on one resident batch: no data, augmentation or kernel."""
    trainer = _trainer(work, train, BothPasses)
    batch = trainer.batches[0]
    trainer.method.train()
    return repeat(lambda: trainer.stepper(0, batch), work)


def _trainer(work: Workload, train: dict[str, object], kind: type[Method] | None = None) -> Trainer:
    reuse_freed_memory()
    settings = {
        "model.backbone": work.backbone,
        "model.image_size": work.image_size,
        "method.name": work.method,
        "train.batch_size": BATCH,
        "train.device": work.device,
        **{f"train.{key}": value for key, value in train.items()},
    }
    recipe = load_recipe("pneumonia_dsan", settings)
    hardware, cases = Hardware(recipe.train), read_cases(work.images)
    inputs = Inputs(require_pixels(cases.refs, recipe.pipeline), hardware.device)
    labelled = Labelled(inputs, np.asarray(label_indices(cases, CLASSES)))
    source = SourceData(labelled, len(inputs), labelled, len(inputs))
    plan = make_plan(recipe, len(inputs), len(inputs))
    torch.manual_seed(0)
    encoder = Encoder(work.backbone, work.image_size, "none", "random")
    network = Network(encoder, Head(encoder.width, plan.architecture(encoder.width), len(CLASSES)))
    method = (kind or plan.strategy)(Setup(network, plan.steps, len(inputs), {}))
    unused = Checkpoint(Path(tempfile.gettempdir()) / "never-written.pt", hardware)
    data = TrainingData(CLASSES, CLASSES[1], inputs, source)
    return Trainer(plan, method, data, hardware, Selector(recipe.train, None), unused)
