"""An untrained network by its `LIBRARY:NAME`, with the layers that its makers exchanged.

A saved model holds the name and the arguments, so only a library's own networks are built, and
none fetches or opens anything. All else is the user's code, which needs their consent.
"""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import timm
import torch
import torchvision
from torch import Tensor, nn

from medda.errors import InputError, unknown_name
from medda.models.hub import blank_transformers_model
from medda.models.imported.onnx_graph import OnnxGraph
from medda.models.wrapper import first_line
from medda.runs.card import ONNX, Shapes, is_own_code
from medda.trust import build_with_consent

CLASSIFIER = "AutoModelForImageClassification"
XRV = "torchxrayvision:densenet121"
UNTRAINED = -1.0
"""Stands for torchxrayvision's threshold of NaN, which no sound saved model may hold."""
INCEPTIONS = ("torchvision:googlenet", "torchvision:inception_v3")
_MONAI = re.compile(
    r"DenseNet\d*|SENet154|SEResNet\d+|SEResNe[xX]t\d+|EfficientNetBN|resnet\d+|ViT|Classifier"
)
_SOURCES = re.compile("pretrain|weights$|checkpoint|path|file|dir$|url")


def build_network(
    name: str, arguments: Mapping[str, Any], replaced: Mapping[str, Shapes] | None = None
) -> nn.Module:
    library, _, own_name = name.partition(":")
    if name != ONNX and not own_name:
        raise InputError(
            f"--architecture {name}: say whose it is, as in torchvision:{name}, timm:{name}, "
            f"monai:{name} or package.module:{name}."
        )
    try:
        if is_own_code(name):
            network = build_with_consent(name, dict(arguments))
        else:
            network = _BUILDERS[library](own_name, dict(arguments))
    except InputError:
        raise
    except Exception as error:  # A constructor can raise anything.
        raise InputError(
            f"{name} cannot be built ({first_line(error)}). `medda import` gives it what it "
            "needs with --argument NAME=VALUE."
        ) from error
    if not isinstance(network, nn.Module):
        raise InputError(f"{name} returns a {type(network).__name__}, and no nn.Module.")
    if is_own_code(name):
        network.cpu().float()
    for place, shapes in (replaced or {}).items():
        replace_layer(network, place, shapes)
    return network


def replace_layer(network: nn.Module, place: str, shapes: Shapes) -> None:
    """Put a layer, or a numbered stack of them, with these tensors in the place."""
    network.set_submodule(place, _layer_with(shapes, network.get_submodule(place)))


def shapes_of(state: Mapping[str, Tensor]) -> Shapes:
    return {key: tuple(tensor.shape) for key, tensor in state.items()}


def require_timm_name(name: str) -> str:
    """Only registered names pass: timm would take others for a place to fetch from."""
    if ":" in name or not timm.is_model(name):
        raise InputError(unknown_name("timm model", name, timm.list_models()).split(" Choices")[0])
    try:
        timm.get_pretrained_cfg(name)
    except RuntimeError as error:
        raise InputError(f"Unknown timm model '{name}'. Leave out what follows the dot.") from error
    return name


def timm_options(name: str, size: int | Sequence[int]) -> dict[str, Any]:
    """What a timm network must be told, to take images of this size."""
    config = timm.get_pretrained_cfg(require_timm_name(name))
    return {"img_size": size} if config and config.fixed_input_size else {}


def without_sources(arguments: Mapping[str, Any]) -> dict[str, Any]:
    named = [key for key in arguments if _SOURCES.search(key) and key != "drop_path_rate"]
    if named:
        raise InputError(f"The argument {named[0]} could load other weights. Leave it out.")
    return dict(arguments)


def _torchvision(name: str, arguments: dict[str, Any]) -> nn.Module:
    if name not in (names := torchvision.models.list_models(torchvision.models)):
        raise InputError(unknown_name("torchvision model", name, names))
    quiet = {"init_weights": False} if f"torchvision:{name}" in INCEPTIONS else {}
    return torchvision.models.get_model(name, **quiet, **without_sources(arguments))


def _timm(name: str, arguments: dict[str, Any]) -> nn.Module:
    return timm.create_model(require_timm_name(name), **without_sources(arguments))


def _monai(name: str, arguments: dict[str, Any]) -> nn.Module:
    from monai.networks import nets

    names = {one.lower(): one for one in reversed(dir(nets)) if _MONAI.fullmatch(one)}
    if name.lower() not in names:
        raise InputError(unknown_name("MONAI classifier", name, sorted(names.values())))
    name = names[name.lower()]
    defaults: dict[str, Any] = {"spatial_dims": 2, "in_channels": 3, "pretrained": False}
    if name.startswith("resnet"):
        return getattr(nets, name)(**{"spatial_dims": 2} | without_sources(arguments))
    takes = inspect.signature(kind := getattr(nets, name)).parameters
    defaults |= {"out_channels": 1000, "classification": True}
    own = {key: value for key, value in defaults.items() if key in takes}
    if name.startswith("SE"):  # These pass on what they do not name.
        own |= {"spatial_dims": 2, "in_channels": 3}
    return kind(**own | without_sources(arguments))


def _torchxrayvision(name: str, arguments: dict[str, Any]) -> nn.Module:
    """Its DenseNet has torchvision's layers, and may keep a threshold for each finding."""
    if f"torchxrayvision:{name}" != XRV:
        raise InputError(f"Of torchxrayvision's networks, medda reads {XRV}.")
    network = torchvision.models.densenet121()
    if count := arguments.get("thresholds"):
        network.register_buffer("op_threshs", torch.zeros(count))
    return network


_BUILDERS: dict[str, Callable[[str, dict[str, Any]], nn.Module]] = {
    "torchvision": _torchvision,
    "timm": _timm,
    "monai": _monai,
    "torchxrayvision": _torchxrayvision,
    "transformers": lambda _, config: blank_transformers_model(CLASSIFIER, config),
    ONNX: lambda _, arguments: OnnxGraph(bytes(arguments["bytes"])),
}


def _layer_with(shapes: Shapes, original: nn.Module | None) -> nn.Module:
    if "weight" not in shapes:
        return _stack_with(shapes, original)
    outputs, *inputs = shapes["weight"]
    if not inputs:
        return nn.BatchNorm1d(outputs) if "running_mean" in shapes else nn.LayerNorm(outputs)
    if not isinstance(original, nn.Conv2d):
        return nn.Linear(inputs[0], outputs, bias="bias" in shapes)
    kept = {key: getattr(original, key) for key in ("kernel_size", "stride", "padding", "dilation")}
    return type(original)(inputs[0], outputs, bias="bias" in shapes, **kept)


def _stack_with(shapes: Shapes, original: nn.Module | None) -> nn.Sequential:
    """Layers without weights leave no trace in a file. A ReLU is assumed after a linear one, and
    elsewhere a flattening, which does nothing to rows of features."""
    by_place: dict[int, Shapes] = {}
    for key, shape in shapes.items():
        place, _, name = key.partition(".")
        by_place.setdefault(int(place), {})[name] = shape
    before = dict(enumerate(original)) if isinstance(original, nn.Sequential) else {}
    stack, needs_activation = nn.Sequential(), False
    for number in range(max(by_place) + 1):
        if number not in by_place:
            stack.append(nn.ReLU() if needs_activation else nn.Flatten())
            needs_activation = False
            continue
        own = by_place[number]
        is_kept = number in before and shapes_of(before[number].state_dict()) == own
        stack.append(before[number] if is_kept else _layer_with(own, None))
        needs_activation |= isinstance(stack[-1], nn.Linear)
    return stack
