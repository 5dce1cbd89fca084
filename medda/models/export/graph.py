"""Tracing a saved network into the graph that the engine runs."""

import io
import logging
import warnings
from collections.abc import Sequence
from contextlib import redirect_stderr
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.func import functional_call

from medda.models.appearance import tapped
from medda.models.engine import Engine, agree
from medda.models.export.onnx import traced
from medda.models.inference import scoring
from medda.models.model import load_model
from medda.models.network import Network

log = logging.getLogger(__name__)


class _Function(nn.Module):
    """A network whose weights are inputs, so that one graph serves every model of its kind."""

    def __init__(self, network: Network, taps: Sequence[str]) -> None:
        super().__init__()
        self.held = (network.eval(),)  # As a part, it would bring its weights into the graph.
        self.names, self.taps = sorted(network.state_dict()), taps

    def forward(self, image: Tensor, tensors: list[Tensor]) -> list[Tensor]:
        [network], state = self.held, dict(zip(self.names, tensors, strict=True))
        with tapped(network.encoder, self.taps) as outputs:
            logits = functional_call(network, state, (image,), tie_weights=False)
        return [logits, *(batch for [batch] in outputs)]


def trace(folder: Path) -> bytes:
    """Empty unless the engine then gives what torch does."""
    model = load_model(folder, device=torch.device("cpu"))
    function, settings = _Function(model.network, model.card.taps).eval(), model.card.preprocessing
    state = model.network.state_dict()
    tensors = [state[name].contiguous().clone() for name in function.names]
    shape = (3, settings.channels, settings.image_size, settings.image_size)
    images = torch.rand(shape, generator=torch.Generator().manual_seed(0))
    try:
        with scoring():
            expected = function(images, tensors)
        _spell_out_attention(model.network)
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            content = traced(function, images[:2], tensors).model_proto.SerializeToString()
        arrays = {name: one.numpy() for name, one in zip(function.names, tensors, strict=True)}
        outputs = Engine(content, arrays).start(images.numpy())()
        if not agree(outputs, (one.numpy() for one in expected)):
            raise ValueError("The graph's outputs are not torch's.")
    except Exception:  # Neither the exporter's errors nor the engine's have a common base.
        log.debug("%s has no graph, and is scored by torch.", folder, exc_info=True)
        return b""
    return bytes(content)


def _spell_out_attention(network: Network) -> None:
    """The exporter's own spelling makes the engine copy the keys. This is timm's switch."""
    for layer in network.modules():
        if hasattr(layer, "fused_attn"):
            vars(layer)["fused_attn"] = False
