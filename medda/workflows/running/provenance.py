"""What `run.json` says of the software and the time taken."""

import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib.metadata import distributions

PACKAGES = (
    "medda", "torch", "torchvision", "timm", "monai", "pydicom", "nibabel", "pillow",
    "numpy", "scipy", "scikit-learn",
)  # fmt: skip


def package_versions() -> dict[str, str]:
    installed = {name: found.version for name in PACKAGES for found in distributions(name=name)}
    return {"python": platform.python_version(), **installed}


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class Timings(dict[str, float]):
    """Seconds by stage."""

    @contextmanager
    def of(self, stage: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        self[stage] = round(self.get(stage, 0) + time.monotonic() - started, 2)
