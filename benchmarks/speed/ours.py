"""medda's own step, and the bare step that is its limit."""

from itertools import count
from pathlib import Path

import torch
import torch.nn.functional as F

from benchmarks.speed.workload import BATCH, Turn, Workload, repeat
from medda.allocator import reuse_freed_memory
from medda.data.pixels import require_pixels
from medda.data.sources import read_cases
from medda.label_space import LabelSpace
from medda.methods import METHODS
from medda.methods.base import Batch, Losses, Method
from medda.models.encoder import Encoder
from medda.models.inputs import Inputs
from medda.models.network import Outputs
from medda.recipe.loading import load_recipe
from medda.training.data import Labelled, SourceData, TrainingData
from medda.training.hardware import Hardware
from medda.training.loop import Loop
from medda.training.trainer import Trainer

LABELS = LabelSpace(("NORMAL", "PNEUMONIA"), "PNEUMONIA")


class BothPasses(Method):
    """Forward and backward through both batches, with next to no loss on top."""

    def align(self, source: Outputs, target: Outputs, batch: Batch) -> Losses:
        return {"target": F.cross_entropy(target.logits, batch.labels)}


def medda(work: Workload, **train: object) -> Turn:
    loop, steps = _loop(work, train), count()
    return repeat(lambda: loop.take_step(next(steps)), work)


def bare(work: Workload, **train: object) -> Turn:
    """The same tuned model and optimiser on one resident batch: no data, augmentation or kernel."""
    loop = _loop(work, train, BothPasses)
    batch = loop.batches[0]
    loop.method.train()
    return repeat(lambda: loop.descend(0, batch), work)


def _loop(work: Workload, train: dict[str, object], kind: type[Method] | None = None) -> Loop:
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
    labelled = Labelled(inputs, LABELS.encode(cases.table["label"]))
    data = TrainingData(LABELS, inputs, SourceData(labelled, len(inputs), labelled, len(inputs)))
    method = (kind or METHODS.load(work.method))(recipe.method)
    recipe = method.complete(recipe, len(inputs))
    torch.manual_seed(0)
    encoder = Encoder(work.backbone, work.image_size, "none", "random")
    network = Trainer(recipe, encoder, hardware, checkpoints=Path()).new_network(data)
    return Loop(method, network, data, recipe, hardware)
