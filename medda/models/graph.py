"""A saved network's operations without its weights: what the engine needs to score without torch.

A graph is made from its model, so one that is missing or damaged is only made again. That takes
seconds, and the cache keeps one for each architecture.
"""

import hashlib
import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np

import medda
from medda.files import atomically, cache_folder, sha256_of
from medda.models.engine import Engine
from medda.models.integrity import read_tensors
from medda.models.runtime import Precision
from medda.runs.card import ONNX, WEIGHTS_FILE, ModelCard, is_own_code

GRAPH_VERSION = 1

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Graph:
    """Takes images and the weights, and gives the logits and then each of the card's `taps`."""

    content: bytes = field(compare=False)
    tensors: Mapping[str, np.ndarray] = field(compare=False)
    weights_sha256: str | None
    key: str
    """Models with the same key have the same graph."""

    @classmethod
    def of(cls, folder: Path, card: ModelCard, parent: Path | None = None) -> Self | None:
        """None for a network that only torch can run. The `parent` model's folder may have it."""
        architecture = card.architecture
        needs_consent = architecture.imported and is_own_code(architecture.backbone)
        if architecture.takes_bags or architecture.backbone == ONNX or needs_consent:
            return None
        tensors = read_tensors(folder / WEIGHTS_FILE, card)
        key = _key(folder, card, tensors)
        content = _find(folder, key) or (parent and _find(parent, key)) or _cached(folder, key)
        return cls(content, tensors, card.weights_sha256, key) if content else None

    @property
    def has_site_statistics(self) -> bool:
        return any("/" in name and name.endswith(".running_mean") for name in self.tensors)

    def save(self, folder: Path) -> None:
        _write(self.content, folder, self.key)

    @lru_cache(maxsize=2)  # noqa: B019 - so a program that scores in a loop compiles once
    def engine(self, site: str, precision: Precision, batch: int, shortcuts: bool) -> Engine:
        shared = (name for name in self.tensors if "/" not in name)
        own = {name: self.tensors.get(f"{site}/{name}", self.tensors[name]) for name in shared}
        return Engine(self.content, own, precision, batch, shortcuts)


def _key(folder: Path, card: ModelCard, tensors: Mapping[str, np.ndarray]) -> str:
    layout = sorted((name, one.shape) for name, one in tensors.items() if "/" not in name)
    settings = card.preprocessing
    architecture = card.architecture.model_dump_json(exclude_defaults=True)
    facts = [GRAPH_VERSION, architecture, settings.channels, settings.image_size, card.taps, layout]
    # A card that does not fit its weights gets a new key. Tracing then loads it, and refuses it.
    stored_sites = {name.partition("/")[0] for name in tensors if "/" in name}
    facts += len(card.classes), sorted(stored_sites ^ set(card.sites))
    if not card.weights_sha256:  # Format 1 has no checksum, so each file is tested in that way.
        facts.append(sha256_of(folder / WEIGHTS_FILE))
    return _digest(repr(facts).encode())


def _cached(folder: Path, key: str) -> bytes | None:
    """Empty if the network has no graph, and None if there is no cache to keep one in."""
    try:
        place = cache_folder("graphs") / _digest(f"{medda.__version__} {key}".encode())
        place.mkdir(exist_ok=True)
    except OSError:
        return None
    if (content := _find(place, key)) is None:
        from medda.models.export.graph import trace  # Loads torch.

        log.info("Preparing this kind of model for quick scoring, which is done once.")
        content = trace(folder)
        with suppress(OSError):
            _write(content, place, key)
    return content


def _find(folder: Path, key: str) -> bytes | None:
    for path in folder.glob("graph-*.bin"):
        if path.name == _name(content := path.read_bytes(), key):
            return content
    return None


def _write(content: bytes, folder: Path, key: str) -> None:
    with atomically(folder / _name(content, key)) as scratch:
        scratch.write_bytes(content)


def _name(content: bytes, key: str) -> str:
    """It fits neither a damaged graph nor another model's."""
    return f"graph-{_digest(key.encode() + content)}.bin"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
