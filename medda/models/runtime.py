"""OpenVINO, imported at its first use and without its usage reports."""

import sys
from functools import cache
from importlib import import_module
from typing import Any


@cache
def openvino() -> Any:
    # Importing its model converter would send a usage report to its makers.
    sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
    try:
        return import_module("openvino")
    finally:
        if sys.modules["openvino.tools.ovc"] is None:
            del sys.modules["openvino.tools.ovc"]


@cache
def core() -> Any:
    return openvino().Core()


def has_bf16() -> bool:
    return "BF16" in _capabilities()


def has_matrix_units() -> bool:
    """Intel's AMX or Arm's. OpenVINO does not name them, but they come with float16 arithmetic."""
    return "FP16" in _capabilities()


def _capabilities() -> list[str]:
    return list(core().get_property("CPU", "OPTIMIZATION_CAPABILITIES"))
