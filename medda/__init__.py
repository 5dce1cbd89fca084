"""Move a medical image classifier to another site's scanner, without that site's labels.

Every command is also a function of the same name. Each is imported on first use, because
torch and MONAI take seconds to load and many commands need neither.
"""

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

from medda.errors import InputError, MeddaError, TrainingError

if TYPE_CHECKING:
    from medda.imaging.reading import read_image as read_image
    from medda.trust import trusting as trusting
    from medda.workflows.adapt import adapt as adapt
    from medda.workflows.audit import audit as audit
    from medda.workflows.cache import cache as cache
    from medda.workflows.calibrate import calibrate as calibrate
    from medda.workflows.compare import compare as compare
    from medda.workflows.corrupt import corrupt as corrupt
    from medda.workflows.download import download as download
    from medda.workflows.evaluate import evaluate as evaluate
    from medda.workflows.export import export as export
    from medda.workflows.importing import import_model as import_model
    from medda.workflows.listing import list as list
    from medda.workflows.monitor import monitor as monitor
    from medda.workflows.predict import predict as predict
    from medda.workflows.report import report as report
    from medda.workflows.sample import sample as sample
    from medda.workflows.serve import serve as serve
    from medda.workflows.shift import shift as shift
    from medda.workflows.stress import stress as stress
    from medda.workflows.train import train as train

_HOMES = {
    "train": "medda.workflows.train",
    "import_model": "medda.workflows.importing",
    "predict": "medda.workflows.predict",
    "evaluate": "medda.workflows.evaluate",
    "report": "medda.workflows.report",
    "sample": "medda.workflows.sample",
    "calibrate": "medda.workflows.calibrate",
    "audit": "medda.workflows.audit",
    "shift": "medda.workflows.shift",
    "corrupt": "medda.workflows.corrupt",
    "stress": "medda.workflows.stress",
    "adapt": "medda.workflows.adapt",
    "compare": "medda.workflows.compare",
    "serve": "medda.workflows.serve",
    "monitor": "medda.workflows.monitor",
    "export": "medda.workflows.export",
    "download": "medda.workflows.download",
    "cache": "medda.workflows.cache",
    "list": "medda.workflows.listing",
    "read_image": "medda.imaging.reading",
    "trusting": "medda.trust",
}

__all__ = ["InputError", "MeddaError", "TrainingError"]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        from importlib.metadata import version

        return version("medda")
    if name not in _HOMES:
        raise AttributeError(f"module 'medda' has no attribute '{name}'")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> Sequence[str]:
    return [*__all__, *_HOMES, "__version__"]
