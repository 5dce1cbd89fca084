"""`medda export`: hand a model to other software."""

from dataclasses import dataclass
from pathlib import Path

import torch

from medda.files import require_unused
from medda.models.export import EXPORTERS, describe
from medda.models.model import load_model


@dataclass(frozen=True)
class Exported:
    path: Path
    description: str
    """Whose statistics it holds, and whether it is synthetic."""


def export(model: str | Path, format: str, out: str | Path, site: str | None = None) -> Exported:
    """Write `model` as `onnx` or as a MONAI `bundle`, with one site's statistics."""
    write = EXPORTERS.load(format)
    path = require_unused(Path(out))
    loaded = load_model(model, site, torch.device("cpu"))
    write(loaded, path)
    return Exported(path, describe(loaded))
