"""`medda export`: hand a model to other software."""

from dataclasses import dataclass
from pathlib import Path

import torch

from medda.files import require_unused
from medda.models.export import EXPORTERS, describe
from medda.models.model import load_model
from medda.workflows.objects import takes_objects


@dataclass(frozen=True)
class Exported:
    path: Path
    description: str
    """Whose statistics it holds, and whether it is synthetic."""


@takes_objects()
def export(model: str | Path, format: str, out: str | Path, site: str | None = None) -> Exported:
    """Write `model` with one site's statistics: `onnx`, a MONAI `bundle`, or a `state_dict`."""
    write = EXPORTERS.load(format)
    path = require_unused(Path(out))
    loaded = load_model(model, site, torch.device("cpu"))
    write(loaded, path)
    return Exported(path, describe(loaded))
