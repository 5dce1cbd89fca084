"""What a run's model went by: Grad-CAM of its most confident errors, and a case's key images."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from medda.data.pixels import Pixels, require_pixels
from medda.devices import choose_device, upload
from medda.errors import InputError
from medda.imaging.discovery import ref_for
from medda.label_space import LabelSpace
from medda.models.gradcam import heat_map, log_odds
from medda.models.inference import image_features, scoring
from medda.models.inputs import Bags
from medda.models.model import Model, load_model
from medda.models.pooling import Attention, Maximum
from medda.recipe.loading import load_recipe
from medda.reporting.clinical.sections.gradcam import Explanation, View
from medda.reporting.clinical.sections.key_images import DecidedCase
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
    run, place = _finished(run_folder, "Grad-CAM"), choose_device(device)
    model = load_model(run.model, device=place)
    model.card.labels.require_exclusive("--gradcam", "Leave it out.")
    models = {"Model": model}
    if run.baseline.card.is_file():
        models = {"Baseline": load_model(run.baseline.model, device=place), "Adapted": model}
    scanners = _scanners(run)
    explanations = []
    for error in _ranked_errors(run, model.card.labels)[:count]:
        pixels = _scored_pixels(error.path, error.probabilities, model, scanners)
        image = most_convincing_slice(pixels, model, error.predicted)
        views = [_view(title, each, pixels, image) for title, each in models.items()]
        explanations.append(Explanation(image.transpose(1, 2, 0), error.label, views))
    return explanations


def decided_cases(run_folder: str | Path, count: int, device: str = "auto") -> list[DecidedCase]:
    """The `count` cases with the highest scores, and how much each of their images counted."""
    run = _finished(run_folder, "--key-images")
    model, scanners = load_model(run.model, device=choose_device(device)), _scanners(run)
    if not model.encoder.pooling:
        raise InputError(
            "--key-images is for a model that pools a volume's slices or a bag of images, and "
            "this one does not. Leave it out."
        )
    labels = model.card.labels
    table, probabilities = _predictions(run, labels)
    findings, scores = labels.likeliest_finding(probabilities)
    cases = []
    for row in np.argsort(-scores, kind="stable")[:count]:
        path, label = table.iloc[row][["path", "label"]]
        pixels = _scored_pixels(path, probabilities[row], model, scanners)
        finding, shares = labels.classes[findings[row]], _shares(pixels, model)
        cases.append(DecidedCase(_shown(pixels), shares, label, finding, float(scores[row])))
    return cases


def _finished(run_folder: str | Path, work: str) -> Run:
    run = Run(Path(run_folder))
    if not ((run.model / WEIGHTS_FILE).is_file() and run.predictions.is_file()):
        raise InputError(
            f"{work} needs a model's weights and its predictions, and {run.folder} lacks them. "
            "Give the folder of a finished `medda train` or `medda adapt`."
        )
    return run


def _predictions(run: Run, label_space: LabelSpace) -> tuple[pd.DataFrame, np.ndarray]:
    columns = label_space.probability_columns
    table = read_table(run.predictions, ["path", "label", "prediction", *columns])
    return table, np.column_stack([parse_numbers(table[name], run.predictions) for name in columns])


def _ranked_errors(run: Run, label_space: LabelSpace) -> list[_Error]:
    table, probabilities = _predictions(run, label_space)
    is_wrong = ((table["label"] != "") & (table["label"] != table["prediction"])).to_numpy()
    wrong, probabilities = table[is_wrong], probabilities[is_wrong]
    predicted = map(label_space.classes.index, wrong["prediction"])
    errors = map(_Error, wrong["path"], wrong["label"], predicted, probabilities)
    return sorted(errors, key=lambda error: -error.probabilities[error.predicted])


def _scanners(run: Run) -> list[VirtualScanner | None]:
    """The scanner of each domain that was scored. The phantom's target may be left unsaid."""
    data = (recipe := load_recipe(run.recipe)).data
    scored = (data.test or data.target or data.source) if data.has_paths else data.target
    specs = [domain.scanner for domain in scored] or [None]
    return [VirtualScanner(spec, recipe.seed) if spec else None for spec in specs]


def _scored_pixels(
    path: str, probabilities: np.ndarray, model: Model, scanners: Sequence[VirtualScanner | None]
) -> Pixels:
    """The version of the case that gives the stored probabilities."""
    refs, settings = [ref_for(path)], model.card.preprocessing
    versions = Pixels.concatenate([require_pixels(refs, settings, each) for each in scanners])
    gaps = np.abs(model.probabilities(versions) - probabilities).max(axis=1)
    if not gaps.min() <= TOLERANCE:
        raise InputError(
            f"{path} no longer gives the probabilities in predictions.csv, so its picture would "
            "mislead. Restore the image and the run's files, or leave the pictures out."
        )
    return versions.select([gaps.argmin()])


@torch.no_grad()
def most_convincing_slice(pixels: Pixels, model: Model, class_index: int | None) -> np.ndarray:
    """The one that counted most, or else that speaks most for the class, or else the middle."""
    slices = _shown(pixels)
    if len(slices) > 1 and isinstance(model.encoder.pooling, Attention | Maximum):
        return slices[_shares(pixels, model).argmax()]
    if len(slices) == 1 or class_index is None or model.encoder.is_volumetric:
        return slices[len(slices) // 2]
    evidence = log_odds(model.network(_as_input(slices, model)))[:, class_index]
    return slices[int(evidence.argmax())]


def _shown(pixels: Pixels) -> np.ndarray:
    return pixels.take(np.arange(len(pixels))).astype(np.uint8, copy=False)


def _shares(case: Pixels, model: Model) -> np.ndarray:
    encoder = model.encoder.eval()
    assert encoder.pooling
    with scoring():
        [features] = image_features(model.network, Bags(case), [0])
        return encoder.pooling.shares(features)[0].cpu().numpy()


def _view(title: str, model: Model, pixels: Pixels, image: np.ndarray) -> View:
    probabilities = model.probabilities(pixels)
    predicted = int(model.decide(probabilities)[0])
    heat = heat_map(model.network, _as_input(image, model), predicted)
    return View(title, model.card.classes[predicted], float(probabilities[0, predicted]), heat)


def _as_input(pixels: np.ndarray, model: Model) -> torch.Tensor:
    return upload(pixels, next(model.network.parameters()).device) / 255
