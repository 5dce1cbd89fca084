"""The state of an unfinished training, on disk."""

import pickle
import time
from pathlib import Path
from typing import Any

import torch

from medda.errors import InputError
from medda.files import atomically
from medda.training.hardware import Hardware

SECONDS_BETWEEN_SAVES = 20.0


class Checkpoint:
    """One file, replaced atomically. Only the main process touches it."""

    def __init__(self, path: Path, hardware: Hardware) -> None:
        self.path, self.hardware = path, hardware
        self.saved_at = time.monotonic()

    def is_due(self) -> bool:
        return time.monotonic() - self.saved_at >= SECONDS_BETWEEN_SAVES

    def save(self, state: dict[str, Any]) -> None:
        if self.hardware.is_main:
            with atomically(self.path) as scratch, scratch.open("wb") as file:
                torch.save(state, file)
        self.saved_at = time.monotonic()

    def load(self) -> dict[str, Any] | None:
        exists = self.hardware.is_main and self.path.exists()
        return self.hardware.agree(self._read() if exists else None)

    def _read(self) -> dict[str, Any]:
        try:
            state: dict[str, Any] = torch.load(self.path, map_location="cpu", weights_only=True)
        except (RuntimeError, EOFError, pickle.UnpicklingError) as error:
            message = f"{self.path} is damaged. Delete it, and --resume trains that model again."
            raise InputError(message) from error
        return state
