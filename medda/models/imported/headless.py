"""An imported network as a backbone: all of it runs, and what reaches its last layer is kept.

medda's head starts as a copy of that layer. So any sigmoid, softmax or wrapping of the outputs
is passed over, and the head can be written back for the network's own architecture.
"""

from contextlib import ExitStack
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from medda.errors import InputError, some_of
from medda.label_space import LabelSpace
from medda.models.imported.architectures import build_network
from medda.models.imported.onnx_graph import OnnxGraph
from medda.models.wrapper import Wrapper, first_line, main_tensor
from medda.names import fold
from medda.runs.card import Architecture, ImportedNetwork

LEAST_PROBABILITY = 1e-7
_PROBES = (0.0, 1.0, 1.0, -3.0, 10.0, -100.0)  # Strong enough to drive logits out of 0 to 1.


class Headless(Wrapper):
    def __init__(
        self, network: nn.Module, arguments: dict[str, Any], description: ImportedNetwork
    ) -> None:
        channels = description.shape[0]
        super().__init__(network, arguments, [0.0] * channels, [1.0] * channels)
        self.description = description

    @classmethod
    def blank(cls, architecture: Architecture) -> Self:
        assert architecture.imported
        name, arguments = architecture.backbone, architecture.arguments
        network = build_network(name, arguments, architecture.imported.replaced)
        return cls(network, arguments, architecture.imported)

    def forward(self, images: Tensor) -> Tensor:
        own = self.description
        if isinstance(self.network, OnnxGraph) and self.network.is_blank:
            return images.new_zeros(len(images), len(own.outputs))
        images = middle(images, *own.shape[1:])
        images = images.flip(1) if own.bgr else images
        if own.last_layer is None:
            scores = main_tensor(self.network(images)).reshape(images.shape[0], -1).float()
            if not own.gives_probabilities:
                return scores
            bounded = scores.clamp(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
            return bounded.log() if own.exclusive else bounded.logit()
        reached: list[Tensor] = []
        with self._last_layer.register_forward_pre_hook(lambda _, given: reached.append(given[0])):
            self.network(images)
        return reached[-1]

    def classifier(self, labels: LabelSpace) -> tuple[Tensor, Tensor] | None:
        """The weight and bias that give these classes' logits, if it was trained for them."""
        if (choice := self._choice(labels)) is None:
            return None
        weight, bias = self._last_weights()
        return choice @ weight, choice @ bias

    @torch.no_grad()
    def with_classifier(self, labels: LabelSpace, weight: Tensor, bias: Tensor) -> Self:
        """A copy whose last layer gives these logits. The rows of other findings stay."""
        if (choice := self._choice(labels)) is None:
            raise InputError(
                f"This model tells {some_of(labels.classes)}, and the imported network's last "
                f"layer {some_of(self.description.outputs)}. Export it as onnx or as a bundle."
            )
        kept, rows = ~choice.any(dim=0), torch.linalg.pinv(choice.double()).float()
        own_weight, own_bias = self._last_weights()
        weight, bias = rows @ weight + kept[:, None] * own_weight, rows @ bias + kept * own_bias
        copy = deepcopy(self)
        layer = copy._last_layer if self.description.last_layer else None
        if layer is not None:
            own_weight = layer.weight.copy_(weight).cpu()
            own_bias = own_bias if layer.bias is None else layer.bias.copy_(bias).cpu()
        if not (weight.allclose(own_weight, atol=1e-6) and bias.allclose(own_bias, atol=1e-6)):
            raise InputError(
                "The imported network does not end in one linear layer with a bias, which could "
                "hold this model's changes to the scores. Export it as onnx or as a bundle."
            )
        return copy

    @property
    def _last_layer(self) -> Any:
        return self.network.get_submodule(self.description.last_layer)

    def _last_weights(self) -> tuple[Tensor, Tensor]:
        count = len(self.description.outputs)
        if self.description.last_layer is None:
            return torch.eye(count), torch.zeros(count)
        weight, bias = self._last_layer.weight, self._last_layer.bias
        return weight.detach().cpu(), torch.zeros(count) if bias is None else bias.detach().cpu()

    def _choice(self, labels: LabelSpace) -> Tensor | None:
        """Classes × outputs: how each class's logit is made of the outputs."""
        classes, outputs = labels.classes, self.description.outputs
        same = torch.tensor([[fold(a) == fold(b) for b in outputs] for a in classes]).float()
        if not labels.exclusive:
            return same if same.sum() == len(classes) and not self.description.exclusive else None
        if self.description.exclusive:
            return same if same.sum() == len(classes) == len(outputs) else None
        return (same - same.flip(0)) / 2 if len(classes) == 2 and same.sum() == 1 else None


class Ending(NamedTuple):
    """How a network's outputs come about."""

    outputs: int
    last_layer: str | None
    activation: str
    """What is done to the logits, as `form_of` names it."""

    @property
    def gives_probabilities(self) -> bool:
        """And no layer is known that gives their logits."""
        return self.last_layer is None and self.activation != "nothing"


@torch.no_grad()
def find_ending(network: nn.Module, shape: tuple[int, int, int]) -> Ending:
    """By running it. A linear layer is the last if the outputs are its logits or probabilities."""
    images, linear = probes(shape), []

    def record(name: str, layer: nn.Module, given: tuple[Tensor], output: Tensor) -> None:
        linear.append((name, output.clone()))

    with ExitStack() as hooks:
        for name, layer in network.named_modules():
            if isinstance(layer, nn.Linear):
                hooks.enter_context(layer.register_forward_hook(partial(record, name)))
        scores = scores_of(network, images)
    count = scores.shape[1]
    for name, logits in reversed(linear):
        if form := form_of(scores, logits):
            return Ending(count, name, form)
    scores = scores[scores.isfinite().all(dim=1)]  # Strong probes overflow in half precision.
    is_bounded = ((scores >= 0) & (scores <= 1)).all()
    if not is_bounded or (isinstance(network, OnnxGraph) and network.ends_linearly):
        return Ending(count, None, "nothing")
    adds_up = ((scores.sum(dim=1) - 1).abs() < 0.01).all()
    return Ending(count, None, "softmax" if adds_up else "sigmoid")


def form_of(scores: Tensor, logits: Tensor) -> str | None:
    """What makes the scores of these logits, if anything usual does."""
    forms = {
        "nothing": logits,
        "sigmoid": logits.sigmoid(),
        "softmax": logits.softmax(-1),
        "log_softmax": logits.log_softmax(-1),
    }
    fitting = (name for name, form in forms.items() if scores.allclose(form, atol=1e-5))
    return next(fitting, None) if scores.shape == logits.shape else None


def probes(shape: tuple[int, int, int]) -> Tensor:
    noise = torch.rand(len(_PROBES), *shape, generator=torch.Generator().manual_seed(0))
    return noise * torch.tensor(_PROBES).view(-1, 1, 1, 1)


@torch.no_grad()
def scores_of(network: nn.Module, images: Tensor) -> Tensor:
    """Images × outputs."""
    try:
        scores = main_tensor(network.eval()(images))
    except InputError:
        raise
    except Exception as error:  # The user's network can raise anything.
        size = " × ".join(map(str, images.shape[1:]))
        raise InputError(
            f"The network cannot take images of {size} ({first_line(error)}). Check --image-size "
            "and --channels. Only networks for 2-D images can be imported."
        ) from error
    if scores.shape[:1] != images.shape[:1] or sum(side > 1 for side in scores.shape[1:]) > 1:
        raise InputError(
            f"For {len(images)} images the network returns the shape {tuple(scores.shape)}. A "
            "classifier gives one row of scores for each."
        )
    return scores.reshape(len(images), -1)


def middle(images: Tensor, rows: int, columns: int) -> Tensor:
    """An oblong input, out of the square that it is kept in."""
    top, left = (images.shape[2] - rows) // 2, (images.shape[3] - columns) // 2
    return images[:, :, top : top + rows, left : left + columns]
