"""`medda export`: hand a model to other software."""

from dataclasses import dataclass
from pathlib import Path

from medda.devices import choose_device
from medda.files import require_unused
from medda.models.export import EXPORTERS
from medda.models.integrity import model_folder, read_card
from medda.runs.card import CARD_FILE
from medda.workflows.objects import takes_objects


@dataclass(frozen=True)
class Exported:
    path: Path
    description: str
    """Whose statistics it holds, and whether it is synthetic."""


@takes_objects()
def export(model: str | Path, format: str, out: str | Path, site: str | None = None) -> Exported:
    """Write `model` with one site's statistics: `onnx`, a MONAI `bundle`, or a `state_dict`."""
    EXPORTERS.check(format)
    path, folder = require_unused(Path(out)), model_folder(model)
    site = read_card(folder / CARD_FILE).site_named(site)

    from medda.models.export.calibrated import describe  # Loads torch.
    from medda.models.model import load_model

    loaded = load_model(folder, site, choose_device("cpu"))
    EXPORTERS.load(format)(loaded, path)
    return Exported(path, describe(loaded))
