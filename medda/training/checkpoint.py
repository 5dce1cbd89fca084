"""The state of an unfinished training, on disk."""

import logging
import time
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import BadZipFile, ZipFile

import torch

from medda.files import atomically, flush_to_disk
from medda.runs.versioned import FORMAT_VERSION, migrate
from medda.training.hardware import Hardware

SECONDS_BETWEEN_SAVES = 20.0

log = logging.getLogger(__name__)


class Checkpoint:
    """One file, replaced atomically and ignored if damaged. Only the main process touches it."""

    def __init__(self, path: Path, hardware: Hardware) -> None:
        self.path, self.hardware = path, hardware
        self.saved_at = time.monotonic()

    def is_due(self) -> bool:
        return time.monotonic() - self.saved_at >= SECONDS_BETWEEN_SAVES

    def save(self, state: dict[str, Any]) -> None:
        if self.hardware.is_main:
            with atomically(self.path) as scratch, scratch.open("wb") as file:
                _save_with_checksums(state | {"format_version": FORMAT_VERSION}, file)
                flush_to_disk(file)
        self.saved_at = time.monotonic()

    def load(self) -> dict[str, Any] | None:
        exists = self.hardware.is_main and self.path.exists()
        return self.hardware.broadcast(self._read() if exists else None)

    def _read(self) -> dict[str, Any] | None:
        with self.path.open("rb") as file:
            try:
                state = _load_verified(file)
                return migrate("checkpoint", state, since=state.get("format_version", 1))
            except MemoryError:
                raise
            except Exception:  # Damage can surface as nearly any error of zipfile or pickle.
                log.warning("%s is damaged, so that model is trained from its start.", self.path)
                return None


def _save_with_checksums(state: dict[str, Any], file: BinaryIO) -> None:
    """torch's file is a zip archive, with a CRC-32 for each entry unless a user turned that off."""
    before = torch.serialization.get_crc32_options()
    torch.serialization.set_crc32_options(True)
    try:
        torch.save(state, file)
    finally:
        torch.serialization.set_crc32_options(before)


def _load_verified(file: BinaryIO) -> dict[str, Any]:
    """torch.load checks no checksum, and takes an entry marked as a folder for read."""
    with ZipFile(file) as archive:
        if archive.testzip() or any(entry.external_attr for entry in archive.infolist()):
            raise BadZipFile
    file.seek(0)
    state: dict[str, Any] = torch.load(file, map_location="cpu", weights_only=True)
    return state
