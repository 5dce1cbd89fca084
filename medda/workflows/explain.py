"""Grad-CAM of a run's most confident errors, before and after adaptation."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from medda.data.pixels import Pixels, require_pixels
from medda.devices import choose_device, upload
from medda.errors import InputError
from medda.imaging.discovery import ref_for
from medda.label_space import LabelSpace
from medda.models.gradcam import heat_map, log_odds
from medda.models.model import Model, load_model
from medda.recipe.loading import load_recipe
from medda.reporting.clinical.sections.gradcam import Explanation, View
from medda.runs.card import WEIGHTS_FILE
from medda.runs.run import Run
from medda.scanner.virtual import VirtualScanner
from medda.tables import parse_numbers, read_table

TOLERANCE = 1e-3  # Between stored and recomputed probabilities, perhaps from another device.


class _Error(NamedTuple):
    path: str
    label: str
    predicted: int
    probabilities: np.ndarray


def confident_errors(run_folder: str | Path, count: int, device: str = "auto") -> list[Explanation]:
    """At most `count` cases that the run's model got wrong, the most confident first."""
    run = Run(Path(run_folder))
    if not ((run.model / WEIGHTS_FILE).is_file() and run.predictions.is_file()):
        raise InputError(
            f"Grad-CAM needs a model's weights and its predictions, and {run.folder} lacks them. "
            "Give the folder of a finished `medda train` or `medda adapt`."
        )
    place = choose_device(device)
    model = load_model(run.model, device=place)
    model.card.labels.require_exclusive("--gradcam", "Leave it out.")
    models = {"Model": model}
    if run.baseline.card.is_file():
        models = {"Baseline": load_model(run.baseline.model, device=place), "Adapted": model}
    scanners = _scanners(run)
    explanations = []
    for error in _ranked_errors(run, model.card.labels)[:count]:
        pixels = _scored_pixels(error, model, scanners)
        image = most_convincing_slice(pixels, model, error.predicted)
        views = [_view(title, each, pixels, image) for title, each in models.items()]
        explanations.append(Explanation(image.transpose(1, 2, 0), error.label, views))
    return explanations


def _ranked_errors(run: Run, label_space: LabelSpace) -> list[_Error]:
    columns = label_space.probability_columns
    table = read_table(run.predictions, ["path", "label", "prediction", *columns])
    wrong = table[(table["label"] != "") & (table["label"] != table["prediction"])]
    probabilities = np.column_stack(
        [parse_numbers(wrong[name], run.predictions) for name in columns]
    )
    predicted = map(label_space.classes.index, wrong["prediction"])
    errors = map(_Error, wrong["path"], wrong["label"], predicted, probabilities)
    return sorted(errors, key=lambda error: -error.probabilities[error.predicted])


def _scanners(run: Run) -> list[VirtualScanner | None]:
    """The scanner of each domain that was scored."""
    recipe = load_recipe(run.recipe)
    scored = recipe.data.test or recipe.data.target or recipe.data.source
    specs = [domain.scanner for domain in scored]
    return [VirtualScanner(spec, recipe.seed) if spec else None for spec in specs]


def _scored_pixels(
    error: _Error, model: Model, scanners: Sequence[VirtualScanner | None]
) -> Pixels:
    """The version of the case that gives the stored probabilities."""
    refs, settings = [ref_for(error.path)], model.card.preprocessing
    versions = Pixels.concatenate([require_pixels(refs, settings, each) for each in scanners])
    gaps = np.abs(model.probabilities(versions) - error.probabilities).max(axis=1)
    if not gaps.min() <= TOLERANCE:
        raise InputError(
            f"{error.path} no longer gives the probabilities in predictions.csv, so its Grad-CAM "
            "would mislead. Restore the image and the run's files, or leave Grad-CAM out."
        )
    return versions.select([gaps.argmin()])


@torch.no_grad()
def most_convincing_slice(pixels: Pixels, model: Model, class_index: int) -> np.ndarray:
    slices = pixels.take(np.arange(len(pixels))).astype(np.uint8, copy=False)  # To be shown.
    if len(slices) == 1:
        return slices[0]
    evidence = log_odds(model.network(_as_input(slices, model)))[:, class_index]
    return slices[int(evidence.argmax())]


def _view(title: str, model: Model, pixels: Pixels, image: np.ndarray) -> View:
    probabilities = model.probabilities(pixels)
    predicted = int(model.decide(probabilities)[0])
    heat = heat_map(model.network, _as_input(image, model), predicted)
    return View(title, model.card.classes[predicted], float(probabilities[0, predicted]), heat)


def _as_input(pixels: np.ndarray, model: Model) -> torch.Tensor:
    return upload(pixels, next(model.network.parameters()).device) / 255
