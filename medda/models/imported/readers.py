"""From whatever a user holds to a network with its weights, and what that says of itself."""

import json
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import timm
import torch
from torch import nn

from medda.errors import InputError
from medda.models.hub import Repository, configuration_of
from medda.models.imported.architectures import CLASSIFIER, XRV, build_network
from medda.models.imported.checkpoints import State, read_checkpoint
from medda.models.imported.fitting import hint, likely_architectures, load_strictly
from medda.models.imported.headless import form_of, probes, scores_of
from medda.models.imported.onnx_graph import OnnxGraph
from medda.runs.card import ONNX, ModelCard, Shapes, holds_model
from medda.trust import keep

Size = tuple[int, int]

XRV_FINDINGS = (
    "Atelectasis", "Consolidation", "Infiltration", "Pneumothorax", "Edema", "Emphysema",
    "Fibrosis", "Effusion", "Pneumonia", "Pleural_Thickening", "Cardiomegaly", "Nodule", "Mass",
    "Hernia", "Lung Lesion", "Fracture", "Lung Opacity", "Enlarged Cardiomediastinum",
)  # fmt: skip
XRV_PREPROCESSING = {
    "resize": "crop", "interpolation": "torchxrayvision", "mean": (0.5,), "std": (1 / 2048,),
}  # fmt: skip
UNTRAINED = -1.0
"""Stands for torchxrayvision's threshold of NaN, which no sound saved model may hold."""
TIMM_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_RESAMPLING = {0: "nearest", 1: "lanczos", 2: "torch_bilinear", 3: "torch_bicubic"}
_CROP_SHARE_BELOW = 384  # ConvNeXt's processor stretches from this size on.


@dataclass(frozen=True)
class Request:
    """What the user says of the network."""

    architecture: str | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    prefix: str | None = None
    image_size: Size | None = None


@dataclass(frozen=True)
class Given:
    """A trained network, and how to build it again."""

    network: nn.Module
    name: str
    arguments: dict[str, Any]
    replaced: dict[str, Shapes] = field(default_factory=dict)
    assumes_activations: bool = False
    preprocessing: dict[str, Any] = field(default_factory=dict)
    """As far as its files state it, in the terms of `OwnPreprocessing`."""
    classes: tuple[str, ...] = ()
    findings: tuple[str, ...] = ()
    """Instead of classes, if each output has a sigmoid of its own."""
    thresholds: tuple[float, ...] = ()
    """Of those findings."""
    card: ModelCard | None = None
    """Of an ONNX file that medda exported."""


def read_network(weights: str | Path | nn.Module, request: Request) -> Given:
    with torch.random.fork_rng(devices=[]):
        given = _read(weights, request)
    if broken := [key for key, t in given.network.state_dict().items() if not t.isfinite().all()]:
        raise InputError(
            f"The weights are damaged or training diverged: {broken[0]} is not finite."
        )
    given.network.eval().requires_grad_(True)
    first = next((one for one in given.network.modules() if isinstance(one, nn.Conv2d)), None)
    if first is None or first.in_channels not in (1, 3):
        return given
    return replace(given, preprocessing={"channels": first.in_channels} | given.preprocessing)


def _read(weights: str | Path | nn.Module, request: Request) -> Given:
    if isinstance(weights, nn.Module):
        return _from_object(weights, request)
    if not isinstance(weights, str | Path):
        raise InputError(
            f"Give a path, a hub's name or an nn.Module, not a {type(weights).__name__}."
        )
    path = Path(weights).expanduser()
    if path.is_file() and path.suffix.lower() == ".onnx":
        return _from_onnx(path)
    if path.is_file():
        return _from_state(read_checkpoint(path), path, request)
    if holds_model(path):
        raise InputError(
            f"{path} is a medda model already. Give it to the other commands as it is."
        )
    is_file_name = path.suffix in (".pt", ".pth", ".ckpt", ".onnx", ".safetensors", ".bin", ".tar")
    if not path.exists() and (len(path.parts) != 2 or is_file_name or path.parent.exists()):
        raise InputError(f"{path} does not exist. Give a file, a folder, or a hub's OWNER/NAME.")
    return _from_repository(Repository(str(path) if path.exists() else path.as_posix()), request)


def _from_state(state: State, origin: object, request: Request) -> Given:
    if (name := request.architecture) is None:
        raise InputError(
            f"{origin} does not say what network it is for. Give --architecture. {hint(state)}"
        )
    arguments, stated = dict(request.arguments), dict[str, Any]()
    library, _, own_name = name.partition(":")
    size = request.image_size
    if library == "timm" and timm.is_model(own_name):
        config = timm.get_pretrained_cfg(own_name.partition(".")[0] if size else own_name)
        size = size or (config.input_size[1:] if config else None)
        if size and config and config.fixed_input_size:
            arguments.setdefault("img_size", list(size))
        stated = {"image_size": size} if size else {}
    elif name.startswith("torchvision:vit") and size:
        arguments.setdefault("image_size", size[0])
    elif library == "torchxrayvision":
        name, stated = XRV if own_name.startswith("densenet121") else name, XRV_PREPROCESSING
        for key in [key for key in state if key.endswith("op_threshs")]:
            state = state | {key: state[key].nan_to_num(UNTRAINED)}
            arguments["thresholds"] = len(state[key])
    network = build_network(name, arguments)
    fit = load_strictly(network, state, name, origin, request.prefix)
    given = Given(network, name, arguments, fit.replaced, fit.assumes_activations, stated)
    if name != XRV or len(network.get_parameter("classifier.weight")) != len(XRV_FINDINGS):
        return given
    thresholds = fit.state.get("op_threshs", torch.empty(0)).tolist()
    return replace(given, findings=XRV_FINDINGS, thresholds=tuple(thresholds))


def _from_object(module: nn.Module, request: Request) -> Given:
    """As a library's architecture if one gives the same outputs, so that no consent is needed."""
    while isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        module = module.module
    network: Any = deepcopy(getattr(module, "_orig_mod", module)).cpu().float().eval()
    state, library = network.state_dict(), type(network).__module__.partition(".")[0]
    if isinstance(network, torch.jit.ScriptModule):
        raise InputError("A TorchScript module cannot be adapted or saved. Give the original.")
    if library == "transformers":
        return _transformers_classifier(network, configuration_of(network), {})
    if library == "torchxrayvision":
        return _from_state(state, "The module", replace(request, architecture=XRV))
    names = [request.architecture] if request.architecture else []
    if not names and library == "timm" and hasattr(network, "pretrained_cfg"):
        names = [f"timm:{network.pretrained_cfg['architecture']}"]
    elif not names and library in ("torchvision", "monai"):
        names = likely_architectures(state)
    for name in names:
        try:
            given = _from_state(state, "The module", replace(request, architecture=name))
            _require_same_outputs(network, given, request.image_size)
        except InputError:
            if request.architecture:
                raise
        else:
            return replace(given, assumes_activations=False)
    return Given(network, *keep(network))


def _require_same_outputs(network: nn.Module, given: Given, size: Size | None) -> None:
    channels = next((t.shape[1] for t in network.parameters() if t.ndim == 4), 3)
    rows, columns = size or given.preprocessing.get("image_size", (224, 224))
    images = probes((channels, rows, columns))[:3]
    if not form_of(scores_of(network, images), scores_of(given.network, images)):
        raise InputError(f"With the module's weights, {given.name} gives other outputs than it.")


def _from_onnx(path: Path) -> Given:
    graph = OnnxGraph.read(path)
    _, channels, rows, columns = graph.shape
    stated: dict[str, Any] = {"channels": channels} if channels else {}
    if rows and columns:
        stated["image_size"] = rows, columns
    given = Given(graph, ONNX, {"bytes": len(graph.content)}, preprocessing=stated)
    if not (text := graph.session.get_modelmeta().custom_metadata_map.get("medda_card")):
        return given
    card = ModelCard.model_validate(json.loads(text))
    stated |= {"mean": (0.0,), "std": (1.0,)}
    return replace(given, classes=card.classes, card=card)


def _from_repository(repository: Repository, request: Request) -> Given:
    config = repository.json("config.json")
    if "architecture" in config and (path := repository.file(*TIMM_WEIGHTS)):
        return _from_timm_repository(path, config, request)
    if "model_type" not in config:
        raise InputError(
            f"{repository.place} has no config.json of a transformers or timm model. Give the "
            "file of weights in it, and --architecture."
        )
    network, config, report = repository.transformers_model(CLASSIFIER)
    repository.require_complete(list(report["missing_keys"]))
    return _transformers_classifier(network, config, repository.json("preprocessor_config.json"))


def _from_timm_repository(path: Path, config: dict[str, Any], request: Request) -> Given:
    own = config.get("pretrained_cfg", config)
    size = request.image_size or tuple(own.get("input_size", (3, 224, 224))[1:])
    arguments = config.get("model_args", {}) | request.arguments
    asked = Request(f"timm:{config['architecture']}", arguments, request.prefix, size)
    stated = {key: own[key] for key in ("mean", "std", "interpolation") if key in own} | {
        "image_size": size,
        "resize": "stretch" if own.get("crop_mode") == "squash" else "crop",
        "resize_to": int(min(size) / own.get("crop_pct", 0.875)),
    }
    given = _from_state(read_checkpoint(path), path, asked)
    return replace(given, preprocessing=stated, classes=tuple(config.get("label_names") or ()))


def _transformers_classifier(
    network: nn.Module, config: dict[str, Any], processor: dict[str, Any]
) -> Given:
    names = tuple(config["id2label"][str(number)] for number in range(len(config["id2label"])))
    if names[0] == "LABEL_0":  # transformers' stand-in for a name.
        names = ()
    are_findings = len(names) == 1 or config.get("problem_type") == "multi_label_classification"
    side = config.get("image_size")
    stated = {"image_size": (side, side)} if isinstance(side, int) else {}
    return Given(
        network,
        f"transformers:{config['model_type']}",
        config,
        preprocessing=stated | _of_image_processor(processor),
        classes=() if are_findings else names,
        findings=names if are_findings else (),
    )


def _of_image_processor(config: dict[str, Any]) -> dict[str, Any]:
    if not config:
        return {}
    mean, std = config.get("image_mean", 0.5), config.get("image_std", 0.5)
    if config.get("do_normalize") is False:
        mean, std = 0, 1
    white = 255 * (config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1)
    stated: dict[str, Any] = {
        "mean": tuple((torch.tensor(mean, dtype=torch.float64).view(-1) / white).tolist()),
        "std": tuple((torch.tensor(std, dtype=torch.float64).view(-1) / white).tolist()),
        "interpolation": _RESAMPLING.get(config.get("resample", 2), "bilinear"),
        "floor_crop": True,
        "bgr": bool(config.get("do_flip_channel_order")),
    }
    size, crop = config.get("size", 224), config.get("do_center_crop") and config.get("crop_size")
    if isinstance(size, int):  # Older files leave its meaning to the processor's class.
        is_shorter = "crop_pct" in config or "CLIP" in str(config)
        size = {"shortest_edge": size} if is_shorter else {"height": size, "width": size}
    crop = {"height": crop, "width": crop} if crop and isinstance(crop, int) else crop
    if side := size.get("shortest_edge"):
        shape, stated["resize"], stated["resize_to"] = (side, side), "crop", side
        if share := config.get("crop_pct"):
            stated["resize_to"] = int(side / share)
            if side >= _CROP_SHARE_BELOW:
                stated["resize"], stated["resize_to"] = "stretch", None
    else:
        shape, stated["resize_to"] = (
            (size["height"], size["width"]),
            size["height"] if crop else None,
        )
    return stated | {"image_size": (crop["height"], crop["width"]) if crop else shape}
