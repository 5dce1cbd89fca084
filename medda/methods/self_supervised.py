"""A second task, whose answers both sites' images bring with them."""

from typing import Annotated, Literal

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from medda.imaging.augmentation import VARIATIONS
from medda.methods.base import Batch, Losses, Method, Needs, Weight, gather
from medda.models.model import Model
from medda.models.network import Network
from medda.training.data import TrainingData
from medda.training.trainer import Trainer

ANSWERS = 4

Task = Annotated[
    Literal["rotation", "quadrant"],
    Field(
        description="What is guessed of each image: its `rotation`, or which `quadrant` is shown. "
        "By default the first, unless the modality has no upright."
    ),
]


class SelfSupervised(Method):
    """Sun et al., "Unsupervised Domain Adaptation through Self-Supervision"."""

    needs = Needs(trained_backbone=True)
    serves_findings = True
    weight: Weight = 0.5
    task: Task | None = None

    def fit(self, trainer: Trainer, data: TrainingData) -> Model:
        has_upright = VARIATIONS[trainer.recipe.preprocessing.modality].degrees < 45
        self.task = self.task or ("rotation" if has_upright else "quadrant")
        return super().fit(trainer, data)

    def set_up(self, network: Network, data: TrainingData, steps: int) -> None:
        super().set_up(network, data, steps)
        self.guess = nn.Linear(network.head.width, ANSWERS)

    def forward(self, batch: Batch) -> Losses:
        logits, labels = self.embed(batch.source).logits, gather(batch.labels)
        classification = self.label_space.loss(logits, labels)
        errors = (self._error(batch.source) + self._error(batch.target)) / 2
        return {"classification": classification, str(self.task): self.weight * errors}

    def _error(self, images: Tensor) -> Tensor:
        """A batch is in random order, so its images can take the answers in turn."""
        pose = rotated if self.task == "rotation" else quadrant
        first = int(torch.randint(ANSWERS, ()))
        posed = torch.stack([pose(one, (first + row) % ANSWERS) for row, one in enumerate(images)])
        answers = (first + torch.arange(len(images), device=images.device)) % ANSWERS
        return F.cross_entropy(self.guess(self.embed(posed).features), gather(answers))


def rotated(image: Tensor, quarter_turns: int) -> Tensor:
    return image.rot90(quarter_turns, dims=(-2, -1))


def quadrant(image: Tensor, number: int) -> Tensor:
    """Counted along the rows, and enlarged to the size that the backbone takes."""
    part = image.chunk(2, dim=-2)[number // 2].chunk(2, dim=-1)[number % 2]
    return F.interpolate(part[None], image.shape[-2:], mode="bilinear")[0]
