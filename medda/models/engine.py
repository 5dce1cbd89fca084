"""Running a network's graph with OpenVINO, which starts far sooner than torch does."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from medda.cores import usable_cores
from medda.models.runtime import Precision, core, openvino, suits_shortcuts

PIXELS_PER_REQUEST = 2**18  # More no longer fit a core's cache.
FEWEST_REQUESTS = 8  # Or too much of the last one would be padding.
TOLERANCE = 1e-4  # Of an output's largest value.


class Engine:
    """Each core scores images of its own, so none waits for another that the system has paused."""

    def __init__(
        self,
        graph: bytes,
        tensors: Mapping[str, np.ndarray],
        precision: Precision = "f32",
        batch: int = 1,
        shortcuts: bool = False,
    ) -> None:
        """The graph's further inputs are the `tensors`, in the order of their names."""
        model = core().read_model(graph)
        image, *others = model.get_parameters()
        for parameter, name in zip(others, sorted(tensors), strict=True):
            constant = openvino().op.Constant(tensors[name], shared_memory=True)
            parameter.output(0).replace(constant.output(0))
            model.remove_parameter(parameter)
        model.reshape([batch, *list(image.partial_shape)[1:]])
        self._batch, self._tensors = batch, tensors  # The constants share their memory.
        quicker = _compile_with_shortcuts(model, precision) if shortcuts else None
        self._compiled = quicker or _compile(model, precision)
        self._idle: list[Any] = []

    def start(self, images: np.ndarray) -> Callable[[], list[np.ndarray]]:
        """On n × channels × rows × columns in 0 to 1. What it returns waits for the outputs."""
        starts = range(0, len(images), self._batch)
        # All at once, since making a request waits for one that is running.
        requests = [self._request() for _ in starts]
        for start, request in zip(starts, requests, strict=True):
            batch = np.resize(images[start : start + self._batch], (self._batch, *images.shape[1:]))
            request.start_async([batch])
        return partial(self._outputs, requests, len(images))

    def _request(self) -> Any:
        try:
            return self._idle.pop()
        except IndexError:
            return self._compiled.create_infer_request()

    def _outputs(self, requests: list[Any], count: int) -> list[np.ndarray]:
        # No callback collects them: its thread can outlive Python, and abort the process.
        for request in requests:
            request.wait()
        parts = zip(*(request.output_tensors for request in requests), strict=True)
        outputs = [np.concatenate([one.data for one in each])[:count] for each in parts]
        self._idle += requests
        return outputs


def batch_for(images: int, side: int) -> int:
    """A power of two, so that a chunk of cases fills its requests."""
    most = min(PIXELS_PER_REQUEST // side**2, images // FEWEST_REQUESTS, 16)
    return 1 << max(0, most.bit_length() - 1)


def agree(outputs: Iterable[np.ndarray], expected: Iterable[np.ndarray]) -> bool:
    """Whether they differ by no more than float32's rounding explains."""
    return all(
        ours.shape == theirs.shape
        and abs(ours - theirs).max() <= TOLERANCE * max(1, abs(theirs).max())
        for ours, theirs in zip(outputs, expected, strict=True)
    )


def _compile(model: Any, precision: Precision) -> Any:
    options = {
        "INFERENCE_PRECISION_HINT": precision,
        "NUM_STREAMS": usable_cores(),
        "INFERENCE_NUM_THREADS": usable_cores(),
        "ENABLE_CPU_PINNING": False,
    }
    return core().compile_model(model, "CPU", options)


def _compile_with_shortcuts(model: Any, precision: Precision) -> Any:
    """None unless it gives what the plain graph does. In bf16, rescoring checks that."""
    from medda.models.shortcuts import with_shortcuts

    with suppress(RuntimeError):  # OpenVINO lacks some changes of layout.
        if suits_shortcuts(precision) and (shorter := with_shortcuts(model, precision)):
            compiled = _compile(shorter, precision)
            return compiled if precision == "bf16" or _is_like(compiled, model.clone()) else None
    return None


def _is_like(compiled: Any, plain: Any) -> bool:
    images = np.random.default_rng(0).random(tuple(plain.input().shape), np.float32)
    request = compiled.create_infer_request()
    request.start_async([images])
    plain.reshape(images[-1:].shape)
    expected = _compile(plain, "f32")(images[-1:]).values()
    request.wait()
    return agree([one.data[-1:] for one in request.output_tensors], expected)
