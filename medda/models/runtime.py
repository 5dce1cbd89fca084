"""OpenVINO, imported at its first use and without its usage reports."""

import platform
import sys
from functools import cache
from importlib import import_module
from typing import Any, Literal

Precision = Literal["f32", "bf16"]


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


def suits_shortcuts(precision: Precision) -> bool:
    """They are made for x86's vector units. Intel's matrix units for bf16 come with float16."""
    has_matrix_units = precision == "bf16" and "FP16" in _capabilities()
    return platform.machine().lower() in ("x86_64", "amd64") and not has_matrix_units


def _capabilities() -> list[str]:
    return list(core().get_property("CPU", "OPTIMIZATION_CAPABILITIES"))
