"""Running a network's graph with OpenVINO, which starts far sooner than torch does."""

import sys
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import Any, Literal

import numpy as np

from medda.cores import usable_cores

Precision = Literal["f32", "bf16"]

PIXELS_PER_REQUEST = 2**18  # More no longer fit a core's cache.
FEWEST_REQUESTS = 8  # Or too much of the last one would be padding.


class Engine:
    """Each core scores images of its own, so none waits for another that the system has paused."""

    def __init__(
        self,
        graph: bytes,
        tensors: Mapping[str, np.ndarray],
        precision: Precision = "f32",
        batch: int = 1,
    ) -> None:
        """The graph's further inputs are the `tensors`, in the order of their names."""
        openvino, core = _openvino(), _core()
        model = core.read_model(graph)
        image, *others = model.get_parameters()
        for parameter, name in zip(others, sorted(tensors), strict=True):
            constant = openvino.op.Constant(tensors[name], shared_memory=True)
            parameter.output(0).replace(constant.output(0))
            model.remove_parameter(parameter)
        model.reshape([batch, *list(image.partial_shape)[1:]])
        options = {
            "INFERENCE_PRECISION_HINT": precision,
            "NUM_STREAMS": usable_cores(),
            "INFERENCE_NUM_THREADS": usable_cores(),
            "ENABLE_CPU_PINNING": False,
        }
        self._batch, self._tensors = batch, tensors  # The constants share their memory.
        self._compiled = core.compile_model(model, "CPU", options)

    def __call__(self, images: np.ndarray) -> list[np.ndarray]:
        """Each of the graph's outputs, for n × channels × rows × columns in 0 to 1."""
        starts = range(0, len(images), self._batch)
        # All at once, since making a request waits for one that is running.
        requests = [self._compiled.create_infer_request() for _ in starts]
        for start, request in zip(starts, requests, strict=True):
            batch = np.resize(images[start : start + self._batch], (self._batch, *images.shape[1:]))
            request.start_async([batch])
        # No callback collects the outputs: its thread can outlive Python, and abort the process.
        for request in requests:
            request.wait()
        outputs = zip(*(request.output_tensors for request in requests), strict=True)
        return [np.concatenate([one.data for one in parts])[: len(images)] for parts in outputs]


def batch_for(images: int, side: int) -> int:
    """A power of two, so that a chunk of cases fills its requests."""
    most = min(PIXELS_PER_REQUEST // side**2, images // FEWEST_REQUESTS, 16)
    return 1 << max(0, most.bit_length() - 1)


def has_bf16() -> bool:
    return "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


@cache
def _core() -> Any:
    return _openvino().Core()


@cache
def _openvino() -> Any:
    # Importing its model converter would send a usage report to its makers.
    sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
    try:
        return import_module("openvino")
    finally:
        if sys.modules["openvino.tools.ovc"] is None:
            del sys.modules["openvino.tools.ovc"]
