"""Loading a state dict into an architecture: every tensor finds its place, or none is used."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Self

import timm
import torch
import torchvision
from torch import nn

from medda.errors import InputError, some_of
from medda.models.imported.architectures import XRV, build_network, replace_layer, shapes_of
from medda.models.imported.checkpoints import State
from medda.runs.card import Shapes

_WRAPPERS = re.compile(r"(?<![^.])(module|_orig_mod|_forward_module)\.")
_OLD_DENSENET = re.compile(r"(denselayer\d+\.(?:norm|conv))\.(?=[12]\.)")
_TRAINING_ONLY = re.compile(r"loss|criterion|metric|pos_weight|class_weight|n_averaged", re.I)
_COUNTER = "num_batches_tracked"
_OF_A_LAYER = rf"(weight|bias|running_mean|running_var|{_COUNTER})"
_ONE_LAYER, _STACK = re.compile(_OF_A_LAYER), re.compile(rf"\d+\.{_OF_A_LAYER}")

_FAMILIES = {
    "denselayer1.layers.": ["monai:DenseNet121", "monai:DenseNet169", "monai:DenseNet201"],
    "op_threshs": [XRV],
    "denselayer1.norm1": ["torchvision:densenet*"],
    "layer1.0.se_layer.": ["monai:SEResNet50", "monai:SEResNet101", "monai:SEResNext50"],
    "layer1.0.se.": ["timm:seresnet50", "timm:seresnext50_32x4d"],
    "layer1.0.conv1": ["torchvision:resnet??", "torchvision:*resne*", "timm:resnet??d"],
    "features.1.0.block.": ["torchvision:efficientnet*", "torchvision:convnext*"],
    "features.1.block.": ["torchvision:mobilenet_v3*"],
    "features.1.conv.": ["torchvision:mobilenet_v2"],
    "features.1.0.attn.": ["torchvision:swin*"],
    "encoder.layers.encoder_layer_0": ["torchvision:vit*"],
    "inception3a.": ["torchvision:googlenet"],
    "Mixed_5b.": ["torchvision:inception_v3"],
    "classifier.6.": ["torchvision:vgg*", "torchvision:alexnet"],
    "layers.0.blocks.0.attn.": ["timm:swin_*_patch4_window7_224"],
    "blocks.0.attn.qkv": ["timm:vit_*_patch[13][26]_224", "timm:vit_[sbl]*_patch14_dinov2"],
    "conv_stem.": ["timm:efficientnet_b[0-5]", "timm:*efficientnetv2_[sm]", "timm:mobilenetv3*100"],
    "stages.0.blocks.0.conv_dw": ["timm:convnext_[ntsbl]*[eloy]"],
}  # fmt: skip
"""By a part of a key, the architectures that are worth trying."""


@dataclass
class Fit:
    """How a file's tensors lie in a network."""

    state: State
    """Under the network's names."""
    replaced: dict[str, Shapes] = field(default_factory=dict)
    problems: dict[str, list[str]] = field(default_factory=dict)
    rivals: list[str] = field(default_factory=list)
    """The prefixes, if the file holds the network more than once."""

    @classmethod
    def of(cls, network: nn.Module, tensors: State, prefix: str | None = None) -> Self:
        """Exchanges the network's first layer and its head, where the tensors call for that."""
        given = {_plain(key): tensor for key, tensor in tensors.items()}
        if prefix is not None:
            given = _chosen(given, prefix, network)
        start, *others = _prefixes(given, network)
        fit = cls(_under(start, given), rivals=[start, *others] if others else [])
        outside = {key: t for key, t in given.items() if not key.startswith(start)}
        outside = {key: t for key, t in outside.items() if not _TRAINING_ONLY.search(key)}
        if not fit._adopt_separate_head(network, outside):
            fit.problems["not used"] = list(outside)
        fit._replace_layers(network)
        fit._compare(network)
        return fit

    @property
    def misfits(self) -> int:
        return sum(map(len, self.problems.values()))

    @property
    def assumes_activations(self) -> bool:
        """A head of several linear layers has something between them that no file tells."""
        return any(
            sum(len(shape) == 2 for shape in shapes.values()) > 1
            for shapes in self.replaced.values()
        )

    def _adopt_separate_head(self, network: nn.Module, outside: State) -> bool:
        """A wrapping class often keeps a headless backbone, and its own head beside it."""
        heads = {re.sub(rf"(\d+\.)?{_OF_A_LAYER}$", "", key) for key in outside}
        places = [place for place in _class_layers(network) if not _under(f"{place}.", self.state)]
        if len(heads) != 1 or len(places) != 1 or heads & outside.keys():
            return False
        self.state |= {f"{places[0]}.{key}": t for key, t in _under(heads.pop(), outside).items()}
        return True

    def _replace_layers(self, network: nn.Module) -> None:
        first = next((n for n, one in network.named_modules() if isinstance(one, nn.Conv2d)), None)
        if first and (own := _shapes(self.state, first)).get("weight"):
            outputs, channels, *kernel = _shapes(network.state_dict(), first)["weight"]
            if own["weight"] in [(outputs, count, *kernel) for count in (1, 3, channels)]:
                self._replace(network, first, own)
        for layer in _class_layers(network):
            weight = _shapes(network.state_dict(), layer)["weight"]
            place = self._place_of_head(network, layer)
            if place and _follows(own := _shapes(self.state, place), weight, network, place):
                self._replace(network, place, own)

    def _place_of_head(self, network: nn.Module, layer: str) -> str:
        """The layer's own, or that of what holds it, if more than the layer was exchanged."""
        place = layer
        while place and not _shapes(self.state, place):
            place = place.rpartition(".")[0]
        stack, _, number = place.rpartition(".")
        if not (stack and number.isdigit()):
            return place
        theirs, ours = (_shapes(one, stack).items() for one in (self.state, network.state_dict()))
        return place if all(key.startswith(f"{number}.") for key, _ in theirs ^ ours) else stack

    def _replace(self, network: nn.Module, place: str, shapes: Shapes) -> None:
        if shapes != _shapes(network.state_dict(), place):
            replace_layer(network, place, shapes)
            self.replaced[place] = shapes

    def _compare(self, network: nn.Module) -> None:
        wanted = {_plain(key): (key, t) for key, t in network.state_dict().items()}
        given = self.state
        self.problems["missing"] = [k for k in wanted if k not in given and _COUNTER not in k]
        self.problems.setdefault("not used", []).extend(
            key for key in given if key not in wanted and not _TRAINING_ONLY.search(key)
        )
        self.problems["of another shape"] = [
            f"{key} {tuple(given[key].shape)} for {tuple(blank.shape)}"
            for key, (_, blank) in wanted.items()
            if key in given and given[key].shape != blank.shape
        ]
        self.state = {name: given.get(key, blank) for key, (name, blank) in wanted.items()}


def load_strictly(
    network: nn.Module, tensors: State, name: str, origin: object, prefix: str | None
) -> Fit:
    fit = Fit.of(network, tensors, prefix)
    if fit.rivals and len(fit.problems["missing"]) < len(fit.state) / 4:
        raise InputError(
            f"{origin} holds the network more than once: under {some_of(fit.rivals)}. Choose one "
            "with --prefix."
        )
    if fit.misfits:
        problems = "".join(
            f"\n  {len(keys):,} {kind}: {some_of(keys, 3)}"
            for kind, keys in fit.problems.items()
            if keys
        )
        is_size = re.search("pos(ition)?_embed", " ".join(fit.problems["of another shape"]))
        remedy = "If it was trained at another size, give that --image-size. " if is_size else ""
        raise InputError(
            f"{origin} does not fit {name}. Tensors:{problems}\n{remedy}{hint(tensors)}"
        )
    network.load_state_dict(fit.state)
    return fit


def hint(tensors: State) -> str:
    factory = "For a class of your own, give --architecture package.module:function."
    likely = likely_architectures(tensors)
    return f"The weights look like {' or '.join(likely[:3])}. {factory}" if likely else factory


def likely_architectures(tensors: State) -> list[str]:
    """The common architectures that the tensors fit best, if they fit them at all well."""
    misfits = {}
    for name in _candidates(" ".join(map(_plain, tensors))):
        with suppress(InputError), torch.device("meta"):
            misfits[name] = Fit.of(build_network(name, {}), tensors).misfits
        if misfits.get(name) == 0:
            break
    least = min([*misfits.values(), len(tensors) // 4])
    return [name for name, count in misfits.items() if count == least]


def _candidates(keys: str) -> Iterator[str]:
    names = [f"torchvision:{name}" for name in torchvision.models.list_models(torchvision.models)]
    names += [f"timm:{name}" for name in timm.list_models()]
    for pattern in next((each for part, each in _FAMILIES.items() if part in keys), []):
        yield from [name for name in names if fnmatchcase(name, pattern)] or [pattern]


def _plain(key: str) -> str:
    """Without what DataParallel and torch.compile put into it, and in today's spelling."""
    return _OLD_DENSENET.sub(r"\1", _WRAPPERS.sub("", key))


def _chosen(given: State, prefix: str, network: nn.Module) -> State:
    """The tensors under a prefix, which may leave out a start such as `state_dict.`."""
    start = _plain(f"{prefix.strip('.')}.").lstrip(".")
    own = {key: t for key, t in given.items() if key.startswith(start)}
    own = own or {key: t for key, t in given.items() if f".{start}" in key}
    if not own:
        raise InputError(
            f"--prefix {prefix}: no tensor's name has it. They are {some_of(list(given), 3)}."
        )
    copies = _prefixes(own, network)
    inner = tuple(other for other in copies if start in copies and other != start)
    return {key: t for key, t in own.items() if not key.startswith(inner)}


def _prefixes(given: State, network: nn.Module) -> list[str]:
    """Those under which most of the network's names occur."""
    wanted = set(map(_plain, network.state_dict()))
    counts = Counter(
        key[: start.end()]
        for key in given
        for start in re.finditer(r"^|\.", key)
        if key[start.end() :] in wanted
    )
    most = max(counts.values(), default=0)
    return [prefix for prefix, count in counts.items() if count == most] or [""]


def _under(prefix: str, state: State) -> State:
    return {key.removeprefix(prefix): t for key, t in state.items() if key.startswith(prefix)}


def _shapes(state: State, place: str) -> Shapes:
    return shapes_of(_under(f"{place}.", state))


def _class_layers(network: nn.Module) -> list[str]:
    """The last layer, and any auxiliary ones that also give ImageNet's classes."""
    layers = network.named_modules()
    rows = {name: len(one.weight) for name, one in layers if isinstance(one, nn.Linear | nn.Conv2d)}
    return [name for name, count in rows.items() if count == 1000] or list(rows)[-1:]


def _follows(shapes: Shapes, original: tuple[int, ...], network: nn.Module, place: str) -> bool:
    """Whether these are one layer or a stack, which takes what the original took."""
    if not any(all(map(form.fullmatch, shapes)) for form in (_ONE_LAYER, _STACK)):
        return False
    taken = next((shape[1:] for shape in shapes.values() if len(shape) > 1), None)
    own = _shapes(network.state_dict(), place).values()
    return taken in (original[1:], next(shape[1:] for shape in own if len(shape) > 1))
