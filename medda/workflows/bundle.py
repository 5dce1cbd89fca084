"""The parts that an exported MONAI bundle runs. Bundles refer to them by name, so names stay."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.data import Dataset
from monai.inferers import Inferer
from monai.transforms import Transform
from torch import Tensor, nn

from medda.data.cache import stream_pixels
from medda.data.cases import Cases
from medda.data.classes import respell_labels
from medda.data.sources import read_cases
from medda.errors import InputError
from medda.imaging.discovery import ref_for
from medda.imaging.refs import ImageRef
from medda.imaging.settings import Preprocessing
from medda.models.inference import full_precision
from medda.progress import track
from medda.runs.card import ModelCard
from medda.tables import write_csv
from medda.workflows.running.predictions import is_synthetic, prediction_table


def list_cases(data: str | Path) -> Cases:
    """The cases of a folder, a manifest or one file."""
    return read_cases(data)


class Preprocess(Transform):
    """From one case's path to slices × channels × size × size in 0 to 1, as medda scores it."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = Preprocessing(**settings)

    def __call__(self, data: ImageRef | str | Path) -> Tensor:
        ref = data if isinstance(data, ImageRef) else ref_for(data)
        [pixels] = stream_pixels([ref], self.settings)
        return torch.from_numpy(pixels.take(np.arange(len(pixels)))) / 255


@dataclass
class Evaluator:
    """Writes the table that `medda predict` does. Unlike MONAI's evaluators, it needs no Ignite."""

    cases: Cases
    dataset: Dataset
    network: nn.Module
    inferer: Inferer
    postprocessing: Callable[[Tensor], Tensor]
    card_file: str
    output_dir: str

    @torch.no_grad()
    def run(self) -> None:
        path = Path(self.output_dir) / "predictions.csv"
        if path.exists():
            raise InputError(f"{path} exists and is never overwritten. Choose another output_dir.")
        card = ModelCard.read(Path(self.card_file))
        indices = track(range(len(self.dataset)), "Scoring", total=len(self.dataset))
        with full_precision():
            probabilities = np.stack([self._score(self.dataset[index]) for index in indices])
        synthetic = card.synthetic or is_synthetic(self.cases)
        labelled = respell_labels(self.cases, card.classes)
        write_csv(prediction_table(labelled, card, probabilities, synthetic), path)

    def _score(self, slices: Tensor) -> np.ndarray:
        logits = self.inferer(slices.to(next(self.network.parameters()).device), self.network)
        return self.postprocessing(logits.cpu().double()).numpy()
