"""The parts that an exported MONAI bundle runs. Bundles refer to them by name, so names stay."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.data import Dataset
from monai.inferers import Inferer
from monai.transforms import Transform
from torch import Tensor, nn

from medda.data.cases import Cases
from medda.data.pixels import stream_readable
from medda.data.sources import read_cases
from medda.errors import InputError
from medda.files import new_file
from medda.imaging.discovery import ref_for
from medda.imaging.refs import ImageRef
from medda.imaging.scan import UnreadableImageError
from medda.imaging.settings import Preprocessing
from medda.models.appearance import watching
from medda.models.inference import full_precision
from medda.models.integrity import read_card, require_finite
from medda.names import NamedColumns
from medda.progress import track
from medda.runs.card import Site
from medda.workflows.predict import (
    cases_to_score,
    raise_if_partly_scored,
    scored_cases,
    scored_table,
    warn_of_surprises,
    write_predictions,
)
from medda.workflows.screening import Screen


def list_cases(
    data: str | Path, columns: NamedColumns = None, card_file: str | None = None
) -> Cases:
    """The cases of a folder, a manifest or one file."""
    if card_file:
        return cases_to_score(read_card(Path(card_file)), [data], columns)
    return read_cases(data, columns=columns, keep_missing=True)


class Preprocess(Transform):
    """From one case's path to slices × channels × size × size in 0 to 1, as medda scores it."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = Preprocessing(**settings)

    def __call__(self, data: ImageRef | str | Path) -> Tensor:
        ref = data if isinstance(data, ImageRef) else ref_for(data)
        unreadable: dict[int, str] = {}
        for pixels in stream_readable([ref], self.settings, unreadable):
            return torch.from_numpy(pixels.take(np.arange(len(pixels)))) / 255
        raise UnreadableImageError(ref.name, unreadable[0])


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
    site: Site | None = None
    any_image: bool = False

    @torch.no_grad()
    def run(self) -> None:
        path = Path(self.output_dir) / "predictions.csv"
        if path.exists():
            raise InputError(f"{path} exists and is never overwritten. Choose another output_dir.")
        card = read_card(Path(self.card_file))
        unreadable: dict[int, str] = {}
        screen = Screen.of(card, self.site or card.sites[-1], any_image=self.any_image)
        with new_file(path) as draft, full_precision():
            rows = self._rows(screen, unreadable)
            scored, probabilities = scored_cases(self.cases, unreadable, rows)
            table = scored_table(scored, card, require_finite(probabilities), screen)
            warn_of_surprises(table)
            write_predictions(table, draft)
        raise_if_partly_scored(self.cases, unreadable, table, path)

    def _rows(self, screen: Screen, unreadable: dict[int, str]) -> Iterator[np.ndarray]:
        for index in track(range(len(self.dataset)), "Scoring", total=len(self.dataset)):
            try:
                slices = self.dataset[index]
            except RuntimeError as error:  # MONAI wraps whatever a transform raises.
                cause: BaseException | None = error
                while cause and not isinstance(cause, UnreadableImageError):
                    cause = cause.__cause__
                if not isinstance(cause, UnreadableImageError):
                    raise
                unreadable[index] = cause.reason
            else:
                encoder = self.network.get_submodule("network.encoder")
                with watching(encoder, screen.appearance) as margins:
                    probabilities = self._score(slices)
                screen.note(np.mean(margins or [0], keepdims=True))
                yield probabilities[None]

    def _score(self, slices: Tensor) -> np.ndarray:
        logits = self.inferer(slices.to(next(self.network.parameters()).device), self.network)
        return self.postprocessing(logits.cpu().double()).numpy()
