"""An ONNX model as a module. Its bytes are a buffer, so it is saved and verified as weights are."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from medda.errors import InputError
from medda.models.wrapper import first_line, optional

_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": np.float64}
_RESHAPING = ("Reshape", "Squeeze", "Unsqueeze", "Flatten", "Identity", "Cast", "Gather")
_LINEAR = ("Gemm", "MatMul", "Add", "Conv")


class OnnxGraph(nn.Module):
    """Runs on the processor, whatever the device, and has no gradients."""

    content: Tensor

    def __init__(self, content: bytes) -> None:
        super().__init__()
        self.register_buffer("content", torch.frombuffer(bytearray(content), dtype=torch.uint8))

    @classmethod
    def read(cls, path: Path) -> Self:
        """With the weights that an exporter left in a file beside it."""
        onnx = optional("onnx", "onnx")
        try:
            return cls(onnx.load(path, "protobuf").SerializeToString())
        except Exception as error:  # Protocol Buffers and onnx have errors of their own.
            raise InputError(
                f"{path} cannot be read as an ONNX model of under 2 GB ({first_line(error)}). "
                "Copy it again, with any .data file that lay beside it."
            ) from error

    @property
    def ends_linearly(self) -> bool:
        """Then its outputs are logits, even where those of a few images lie between 0 and 1."""
        model = optional("onnx", "onnx").load_from_string(self.content.cpu().numpy().tobytes())
        maker = {name: node for node in model.graph.node for name in node.output}
        node = maker.get(self._output)
        while node and node.op_type in _RESHAPING:
            node = maker.get(node.input[0])
        return bool(node and node.op_type in _LINEAR)

    @property
    def is_blank(self) -> bool:
        return not self.content[:16].any()

    @cached_property
    def session(self) -> Any:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Or it reports its use to its makers.
        runtime = optional("onnxruntime", "onnx")
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
        try:
            content = self.content.cpu().numpy().tobytes()
            session = runtime.InferenceSession(content, options, ["CPUExecutionProvider"])
        except Exception as error:  # The runtime's errors have no common base.
            raise InputError(f"The ONNX model cannot be run: {first_line(error)}.") from error
        takes = [(one.type, len(one.shape)) for one in session.get_inputs()]
        if takes not in [[(kind, 4)] for kind in _TYPES]:
            raise InputError(
                "medda gives an ONNX model one batch of 2-D images in floating point, and this "
                f"one takes {', '.join(f'a {axes}-D {kind}' for kind, axes in takes)}."
            )
        if not any(one.type in _TYPES for one in session.get_outputs()):
            raise InputError("The ONNX model gives no scores. Export it without its argmax.")
        return session

    @property
    def shape(self) -> list[int | None]:
        """Batch, channels, rows and columns, as far as the file fixes them."""
        batch, *rest = self._stated_shape
        return [batch, *(rest[-1:] + rest[:-1] if self._has_channels_last else rest)]

    def forward(self, images: Tensor) -> Tensor:
        [given] = self.session.get_inputs()
        images = images.movedim(1, -1) if self._has_channels_last else images
        rows = images.float().numpy(force=True).astype(_TYPES[given.type], order="C")
        size = self.shape[0] or len(rows)
        parts = [
            self.session.run([self._output], {given.name: np.resize(part, (size, *part.shape[1:]))})
            for part in np.split(rows, range(size, len(rows), size))
        ]
        scores = np.concatenate([part.reshape(size, -1) for [part] in parts])[: len(rows)]
        return torch.from_numpy(scores).to(images.device, torch.float32)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "session"}

    @property
    def _stated_shape(self) -> list[int | None]:
        sides = self.session.get_inputs()[0].shape
        return [side if isinstance(side, int) and side > 0 else None for side in sides]

    @property
    def _has_channels_last(self) -> bool:
        return self._stated_shape[3] in (1, 3)

    @property
    def _output(self) -> str:
        names = [one.name for one in self.session.get_outputs() if one.type in _TYPES]
        return "logits" if "logits" in names else names[0]
