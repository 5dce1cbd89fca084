"""Scoring images with a saved model, in the quickest way that keeps its decisions."""

import logging
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from medda.data.pixels import Pixels
from medda.devices import choose_device, device_kind, possible_gpu
from medda.models.case_means import mean_by_case
from medda.models.engine import Engine, batch_for
from medda.models.graph import Graph
from medda.models.integrity import model_folder, read_card, require_finite
from medda.models.runtime import Precision, has_bf16
from medda.runs.card import CARD_FILE, ModelCard, Site
from medda.runs.known import Appearance
from medda.workflows.rescoring import Pending, Rescoring, Score, Scores
from medda.workflows.screening import Screen

if TYPE_CHECKING:
    from medda.models.model import Model

PRECISIONS = ("auto", "float32", "bf16")
BULK = 1000
"""From so many cases on, bf16 repays its check, and a GPU the time that it takes to start."""
SHORTCUTS_FROM = 300
"""Cases that repay rewriting the graph."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scorer:
    """Gives the probabilities of one job's cases, a chunk at a time."""

    card: ModelCard
    screen: Screen
    score: Score
    device: str = "cpu"

    @classmethod
    def of(cls, model: "Model", *, any_image: bool = False) -> Self:
        """By torch."""
        screen = Screen.of(model.card, model.site, any_image=any_image)
        device = next(model.network.parameters()).device.type
        return cls(model.card, screen, partial(_by_torch, model, screen.appearance), device)

    def __call__(self, pixels: Pixels) -> np.ndarray:
        return self._probabilities(self.score(pixels))

    def each(self, chunks: Iterable[Pixels]) -> Iterator[tuple[Pixels, np.ndarray]]:
        """A chunk is started before the last is waited for, so that no core runs out of work."""
        started = ((chunk, self.score(chunk)) for chunk in chunks)
        last = next(started, None)
        while last:
            (chunk, pending), last = last, next(started, None)
            yield chunk, self._probabilities(pending)

    def _probabilities(self, pending: Pending) -> np.ndarray:
        logits, margins = pending()
        self.screen.note(margins)
        return self.card.probabilities(require_finite(logits))


@dataclass(frozen=True)
class SavedModel:
    """Opening it is quick: its weights are read only when they are needed."""

    folder: Path
    card: ModelCard
    site: Site
    device: str

    @classmethod
    def open(cls, path: str | Path, site: str | None = None, device: str = "auto") -> Self:
        kind, folder = device_kind(device), model_folder(path)
        card = read_card(folder / CARD_FILE)
        chosen = card.site_named(site)
        if card.synthetic:
            log.info("SYNTHETIC: this model was trained on a phantom and has no clinical meaning.")
        return cls(folder, card, chosen, kind)

    def warn_if_unscreened(self, *, any_image: bool) -> None:
        if not any_image and self.site not in self.card.known:
            log.warning(
                "This model has no record of the images that it knows, so it will answer for any "
                "picture. Train or adapt it again to give it one."
            )

    def load(self) -> "Model":
        from medda.models.model import load_model  # Loads torch.

        model = load_model(self.folder, self.site, choose_device(self.device))
        if model.has_site_statistics:
            self._name_the_site()
        return model

    def scorer(self, cases: int, *, any_image: bool = False, precision: str = "float32") -> Scorer:
        """For a job of so many cases: by the engine on a processor, and otherwise by torch."""
        self.warn_if_unscreened(any_image=any_image)
        card = self.card
        graph = None if self._takes_gpu(cases) else Graph.of(self.folder, card)
        if graph is None:
            return Scorer.of(self.load(), any_image=any_image)
        screen = Screen.of(card, self.site, any_image=any_image)

        def prepared(precision: Precision, cases: int) -> Score:
            batch = batch_for(cases, card.preprocessing.image_size)
            engine = graph.engine(self.site, precision, batch, cases >= SHORTCUTS_FROM)
            return partial(_by_engine, engine, card, screen.appearance)

        try:
            if self.wants_bf16(cases, precision) and has_bf16():
                with ThreadPoolExecutor(1) as beside:  # Compiling takes one core for a second.
                    exact = beside.submit(prepared, "f32", 1)
                    score: Score = Rescoring(card, prepared("bf16", cases), exact.result())
            else:
                score = prepared("f32", cases)
        except RuntimeError:  # The graph was checked with another machine's engine.
            return Scorer.of(self.load(), any_image=any_image)
        if graph.has_site_statistics:
            self._name_the_site()
        return Scorer(card, screen, score)

    @cached_property
    def probabilities(self) -> Scorer:
        """In float32, for any number of images of any kind."""
        return self.scorer(BULK, any_image=True)

    def _takes_gpu(self, cases: int) -> bool:
        """Asking torch takes longer than a small job does on the processor."""
        is_worth_asking = "torch" in sys.modules or (cases >= BULK and possible_gpu() is not None)
        asks = is_worth_asking if self.device == "auto" else self.device != "cpu"
        return asks and choose_device(self.device).type != "cpu"

    def wants_bf16(self, cases: int, precision: str) -> bool:
        """Models of format 1 and imported ones are known to give certain probabilities."""
        is_free = self.card.weights_sha256 is not None and self.card.imported is None
        return precision == "bf16" or (precision == "auto" and is_free and cases >= BULK)

    def _name_the_site(self) -> None:
        others = "".join(f" (or --site {name})" for name in self.card.sites if name != self.site)
        log.info("Using the %s site's normalisation statistics%s.", self.site, others)


def _by_engine(
    engine: Engine, card: ModelCard, appearance: Appearance | None, pixels: Pixels
) -> Pending:
    finished = engine.start(pixels.take(np.arange(len(pixels))) / np.float32(255))

    def scores() -> Scores:
        logits, *outputs = finished()
        margins = np.zeros(len(pixels))
        if appearance:
            margins = appearance.margins(
                [outputs[card.taps.index(one.layer)] for one in appearance.taps]
            )
        return Scores(mean_by_case(logits, pixels.case_of), mean_by_case(margins, pixels.case_of))

    return scores


def _by_torch(model: "Model", appearance: Appearance | None, pixels: Pixels) -> Pending:
    from medda.models.appearance import watching

    with watching(model.network.encoder, appearance) as margins:
        logits = model.logits(pixels)
    by_case = mean_by_case(np.array(margins or [0] * len(pixels)), pixels.case_of)
    return lambda: Scores(logits, by_case)
