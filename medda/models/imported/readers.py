"""From whatever a user holds to a network with its weights, and what that says of itself."""

import json
import logging
import re
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import timm
import torch
from torch import nn

from medda.errors import InputError
from medda.imaging.settings import USUAL_SIZE
from medda.models.hub import Repository, configuration_of
from medda.models.imported.architectures import (
    CLASSIFIER,
    INCEPTIONS,
    UNTRAINED,
    XRV,
    build_network,
    require_timm_name,
    timm_options,
)
from medda.models.imported.checkpoints import State, read_checkpoint
from medda.models.imported.fitting import hint, likely_architectures, load_strictly
from medda.models.imported.headless import form_of, probes, scores_of
from medda.models.imported.onnx_graph import OnnxGraph
from medda.models.imported.processors import of_image_processor, of_timm_config
from medda.runs.card import ONNX, ModelCard, Shapes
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
PROCESSOR = "preprocessor_config.json"
TIMM_WEIGHTS = ("model.safetensors", "pytorch_model.bin")

log = logging.getLogger(__name__)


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
    activation: str = "nothing"
    """What the user's module did to the outputs of `network`, as `form_of` names it."""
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
    return _from_repository(Repository(str(path) if path.exists() else path.as_posix()), request)


def _from_state(state: State, origin: object, request: Request) -> Given:
    if (name := request.architecture) is None:
        raise InputError(
            f"{origin} does not say what network it is for. Give --architecture. {hint(state)}"
        )
    if name.startswith("torchxrayvision:densenet121"):
        return _from_torchxrayvision(state, origin, request)
    library, _, own_name = name.partition(":")
    size, stated, implied = request.image_size, {}, {}
    if library == "timm":
        config = timm.get_pretrained_cfg(require_timm_name(own_name))
        if size := size or (config.input_size[1:] if config else None):
            stated, implied = {"image_size": size}, timm_options(own_name, list(size))
    elif name.startswith("torchvision:vit") and size:
        implied = {"image_size": size[0]}
    elif name in INCEPTIONS:
        implied = {"aux_logits": any(re.search(r"(AuxLogits|aux1)\.", key) for key in state)}
        if "transform_input" not in request.arguments:
            raise InputError(
                f"{name} may rescale its input, and its weights do not tell whether it does. Add "
                "--argument transform_input=true if training began with torchvision's pretrained "
                "weights, and otherwise --argument transform_input=false."
            )
    given = _fitted(name, implied | request.arguments, state, origin, request.prefix)
    return replace(given, preprocessing=stated)


def _fitted(
    name: str, arguments: dict[str, Any], state: State, origin: object, prefix: str | None = None
) -> Given:
    network = build_network(name, arguments)
    fit = load_strictly(network, state, name, origin, prefix)
    return Given(network, name, arguments, fit.replaced, fit.assumes_activations)


def _from_torchxrayvision(state: State, origin: object, request: Request) -> Given:
    own = {key: t.nan_to_num(UNTRAINED) for key, t in state.items() if key.endswith("op_threshs")}
    arguments = {"thresholds": max(map(len, own.values()))} if own else {}
    given = _fitted(XRV, arguments, state | own, origin, request.prefix)
    given, loaded = replace(given, preprocessing=XRV_PREPROCESSING), given.network.state_dict()
    if len(loaded.get("classifier.weight", ())) != len(XRV_FINDINGS):
        return given
    thresholds = loaded["op_threshs"].tolist() if own else ()
    return replace(given, findings=XRV_FINDINGS, thresholds=tuple(thresholds))


def _from_object(module: Any, request: Request) -> Given:
    """As a library's architecture if one gives the same outputs, so that no consent is needed."""
    parallel = nn.DataParallel | nn.parallel.DistributedDataParallel
    while isinstance(module, parallel) or hasattr(module, "_orig_mod"):
        module = module.module if isinstance(module, parallel) else module._orig_mod
    if isinstance(module, torch.jit.ScriptModule):
        raise InputError("A TorchScript module cannot be adapted or saved. Give the original.")
    network = deepcopy(module).cpu().float().eval()
    state, library = network.state_dict(), type(network).__module__.partition(".")[0]
    if library == "torchxrayvision":
        return _from_torchxrayvision(state, "The module", request)
    for asked in _descriptions(network, library, request):
        try:
            given = _from_state(state, "The module", asked)
            given = _as_configured(given) if given.name.startswith("transformers:") else given
            activation = _activation_after(given, network, request.image_size)
        except InputError:
            if request.architecture:
                raise
        else:
            return replace(given, assumes_activations=False, activation=activation)
    return Given(network, *keep(network))


def _descriptions(network: Any, library: str, request: Request) -> list[Request]:
    """The architectures that a module may be."""
    names, arguments = [], {}
    if library == "transformers":
        arguments = configuration_of(network)
        names = [f"transformers:{arguments['model_type']}"]
    elif library == "timm" and hasattr(network, "pretrained_cfg"):
        names = [f"timm:{network.pretrained_cfg['architecture']}"]
    elif library in ("torchvision", "monai"):
        names = likely_architectures(network.state_dict())
        if hasattr(network, "transform_input"):
            arguments = {"transform_input": network.transform_input}
    if request.architecture:
        if request.architecture not in names:
            return [request]
        names = [request.architecture]
    arguments |= request.arguments
    return [replace(request, architecture=name, arguments=arguments) for name in names]


def _activation_after(given: Given, module: nn.Module, size: Size | None) -> str:
    """What makes the module's outputs of the rebuilt network's."""
    channels = next((t.shape[1] for t in module.parameters() if t.ndim == 4), 3)
    rows, columns = size or given.preprocessing.get("image_size", USUAL_SIZE)
    images = probes((channels, rows, columns))[:3]
    if not (form := form_of(scores_of(module, images), scores_of(given.network, images))):
        raise InputError(f"With the module's weights, {given.name} gives other outputs than it.")
    return form


def _from_onnx(path: Path) -> Given:
    graph = OnnxGraph.read(path)
    _, channels, rows, columns = graph.shape
    stated: dict[str, Any] = {"channels": channels} if channels else {}
    if rows and columns:
        stated["image_size"] = rows, columns
    given = Given(graph, ONNX, {"bytes": len(graph.content)}, preprocessing=stated)
    if not (text := graph.session.get_modelmeta().custom_metadata_map.get("medda_card")):
        return given
    try:
        card = ModelCard.model_validate(json.loads(text))
    except ValueError as error:
        raise InputError(
            f"medda exported {path}, but this version cannot read its card. Export it again."
        ) from error
    if card.architecture.takes_bags:
        raise InputError(
            f"{path} pools a bag of images, and cannot be imported. Use its model folder."
        )
    normalised_inside = {"mean": (0.0,), "std": (1.0,)}
    return replace(given, preprocessing=stated | normalised_inside, classes=card.classes, card=card)


def _from_repository(repository: Repository, request: Request) -> Given:
    config = repository.json("config.json")
    if "architecture" in config and (path := repository.file(*TIMM_WEIGHTS)):
        return _from_timm_repository(path, config, request)
    if "model_type" not in config:
        raise InputError(
            f"{repository.place} has no config.json of a transformers or timm model. Give the "
            "file of weights in it, and --architecture."
        )
    network, config, missing = repository.transformers_model(CLASSIFIER)
    repository.require_complete(missing)
    given = _as_configured(Given(network, f"transformers:{config['model_type']}", config))
    if not (processor := repository.json(PROCESSOR)):
        log.warning("%s has no %s, so state its preprocessing.", repository.place, PROCESSOR)
        return given
    return replace(given, preprocessing=of_image_processor(processor))


def _from_timm_repository(path: Path, config: dict[str, Any], request: Request) -> Given:
    own = config.get("pretrained_cfg", config)
    _, rows, columns = own.get("input_size", (3, *USUAL_SIZE))
    size = request.image_size or (rows, columns)
    arguments = config.get("model_args", {}) | request.arguments
    asked = Request(f"timm:{config['architecture']}", arguments, request.prefix, size)
    given = _from_state(read_checkpoint(path), path, asked)
    classes = tuple(config.get("label_names") or ())
    return replace(given, preprocessing=of_timm_config(own, size), classes=classes)


def _as_configured(given: Given) -> Given:
    """With the names and the size in a transformers network's configuration."""
    config = given.arguments
    names = tuple(config["id2label"][str(number)] for number in range(len(config["id2label"])))
    if given.replaced or names[:1] == ("LABEL_0",):  # transformers' stand-in for a name.
        names = ()
    are_findings = len(names) == 1 or config.get("problem_type") == "multi_label_classification"
    side = config.get("image_size")
    return replace(
        given,
        preprocessing={"image_size": (side, side)} if isinstance(side, int) else {},
        classes=() if are_findings else names,
        findings=names if are_findings else (),
    )
