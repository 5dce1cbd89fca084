"""Models in the formats that other software runs. A new format is one file and one line here."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from medda.registry import Entry, Registry

if TYPE_CHECKING:
    from medda.models.model import Model

EXPORTERS: Registry[Callable[["Model", Path], None]] = Registry(
    "format",
    {
        "onnx": Entry(
            "onnx:write_onnx", "One file, from preprocessed tensors to calibrated probabilities."
        ),
        "bundle": Entry(
            "bundle:write_bundle", "A MONAI bundle, from image files to a table of predictions."
        ),
        "state_dict": Entry(
            "state_dict:write_state_dict", "An imported model's weights, for its own architecture."
        ),
    },
    package=__name__,
)
