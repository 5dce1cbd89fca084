"""Telling a sound saved model from a damaged one, which would answer with confidence."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from medda.errors import InputError, MeddaError
from medda.files import sha256_of
from medda.runs.card import CARD_FILE, ModelCard, holds_model

if TYPE_CHECKING:
    from torch import Tensor

_SHORTEST_HOLE = 128  # Weights in one sector of a disk.
_NEVER_ERASED = (".weight", ".running_var", ".projection")


def model_folder(path: str | Path) -> Path:
    """The folder that holds the model, given it or its run folder."""
    if folder := holds_model(path):
        return folder
    raise InputError(
        f"{path} holds no medda model. Give a finished run's folder, or the model/ folder in it. "
        "A model that was trained elsewhere goes through `medda import` first."
    )


def damaged(path: Path, sign: str) -> InputError:
    return InputError(
        f"{path} is missing, damaged or from another model: {sign}. "
        "Copy the whole model folder again."
    )


def write_card(card: ModelCard, weights: Path) -> ModelCard:
    """Write the card beside its weights, with their checksum."""
    sealed = card.model_copy(update={"weights_sha256": sha256_of(weights)})
    sealed.write(weights.with_name(CARD_FILE))
    return sealed


def read_card(path: Path) -> ModelCard:
    """A card whose parts fit together, so that its decisions mean something."""
    card = ModelCard.read(path)
    if card.findings and not len(set(card.classes)) == len(card.classes) == len(card.findings):
        raise damaged(path, "what it says under 'findings' is impossible")
    for _, part in card.parts:
        _require_sound(part, path)
    return card


def _require_sound(card: ModelCard, path: Path) -> None:
    count, calibration = len(card.classes), card.calibration
    shares = (card.source.prevalence, card.prevalence)
    sound = {
        "classes": len(set(card.classes)) == count >= 2,
        "sites": bool(card.sites),
        "calibration": calibration.temperature > 0 and len(calibration.bias) == count,
        "prevalence": all(len(each) == count and abs(sum(each) - 1) < 0.02 for each in shares),
        "decision": card.labels.admits(card.decision),
    }
    for key, is_sound in sound.items():
        if not is_sound:
            raise damaged(path, f"what it says under '{key}' is impossible")


def read_tensors(path: Path, card: ModelCard) -> dict[str, np.ndarray]:
    """The weights that were saved with this card."""
    try:
        tensors = load_file(path)
    except (OSError, SafetensorError, TypeError) as error:
        raise damaged(path, "it cannot be read") from error
    require_checksum(path, card)
    return tensors


def require_checksum(path: Path, card: ModelCard) -> None:
    if card.weights_sha256 and sha256_of(path) != card.weights_sha256:
        raise damaged(path, "its checksum is not the one that was saved with it")


def check_weights(
    path: Path, card: ModelCard, saved: Mapping[str, "Tensor"], untrained: Mapping[str, "Tensor"]
) -> None:
    """Refuse the tensors read from `path` unless they fit the card's network."""
    if saved.keys() != untrained.keys():
        raise damaged(path, "its layers are not those that the model's card describes")
    for name, blank in untrained.items():
        if saved[name].shape != blank.shape:
            raise damaged(path, f"{name} has another shape")
        if not saved[name].isfinite().all():
            raise damaged(path, f"{name} is not finite")
        # Format 1 has no checksum.
        if not card.weights_sha256 and _is_erased(name, saved[name], blank):
            raise damaged(path, f"{name} is overwritten with zeros")


def require_finite(outputs: np.ndarray) -> np.ndarray:
    """NaN is below every threshold, so it would pass for a negative case."""
    if broken := np.count_nonzero(~np.isfinite(outputs).all(axis=1)):
        raise MeddaError(
            f"The model's output is not a number for {broken:,} of {len(outputs):,} cases, so it "
            "decides nothing. Its weights are damaged or its training diverged: copy the model "
            "again, or train it again."
        )
    return outputs


def _is_erased(name: str, saved: "Tensor", untrained: "Tensor") -> bool:
    """Zeros that training does not leave. It leaves whole dead units, and scattered zeros."""
    if not (name.endswith(_NEVER_ERASED) and untrained.any()):
        return False
    if not saved.any():
        return True
    zeros = (saved.flatten() == 0).nonzero().flatten()
    if len(zeros) < _SHORTEST_HOLE:
        return False
    start, end, unit = int(zeros[0]), int(zeros[-1]) + 1, saved[0].numel()
    return end - start == len(zeros) and bool(start % unit or end % unit)
