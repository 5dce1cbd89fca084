"""Creating a backbone by name, with the weights that were asked for and no others."""

import math
import re
from pathlib import Path
from typing import Any, ClassVar

import timm
import torch
import torchvision
from safetensors import SafetensorError
from safetensors.torch import load_file
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.models import clean_state_dict
from torch import Tensor, nn

from medda.errors import InputError, some_of
from medda.models.backbone_names import ALEXNET, require_known_backbone
from medda.models.foundation import hub_backbone
from medda.models.volumetric import volume_backbone
from medda.runs.card import VOLUMETRIC, is_hub_name

SMALLEST_PATCH = 4

State = dict[str, Tensor]


class AlexNet(torchvision.models.AlexNet):
    """torchvision's AlexNet, which timm lacks, with the little of timm's interface that we use."""

    pretrained_cfg: ClassVar = {"mean": IMAGENET_DEFAULT_MEAN, "std": IMAGENET_DEFAULT_STD}

    def __init__(self, pretrained: bool, state: State | None) -> None:
        super().__init__()
        self.classifier[-1] = nn.Identity()
        if pretrained:
            weights = torchvision.models.AlexNet_Weights.IMAGENET1K_V1
            state = state or weights.get_state_dict(check_hash=True, weights_only=True)
            self.load_state_dict(state, strict=False)

    def group_matcher(self, coarse: bool) -> dict[str, str]:
        return {"blocks": r"^features\.(\d+)"}


def create_backbone(
    name: str, image_size: int, weights: str = "pretrained", arguments: dict[str, Any] | None = None
) -> Any:
    """A headless network. `weights` is `pretrained`, `random`, or a safetensors file.

    For a hub's model it may be a folder. A saved model gives `arguments`, and nothing is fetched.
    """
    require_known_backbone(name)
    if is_hub_name(name):
        return hub_backbone(name, image_size, weights, arguments)
    if name.startswith(VOLUMETRIC):
        return _volumetric(name, weights, arguments or {})
    if weights == "pretrained":
        return _pretrained(name, image_size)
    if weights != "random":
        return _from_file(name, image_size, Path(weights))
    try:
        return _construct(name, image_size, pretrained=False)
    except (RuntimeError, AssertionError, ValueError) as error:
        raise unfit_size(name, image_size, error) from error


def size_for_whole_patches(backbone: nn.Module, image_size: int) -> int:
    """`image_size`, or if the backbone's patches would leave pixels out, the next that fits."""
    stem_stride = 1
    for name, layer in backbone.named_modules():
        if not isinstance(layer, nn.Conv2d):
            continue
        kernel, stride, padding = layer.kernel_size[0], layer.stride[0], layer.padding[0]
        if stride >= SMALLEST_PATCH and (layer.in_channels == 3 or "patch_embed" in name):
            cells = math.ceil(image_size / stem_stride)
            left_over = (cells + 2 * int(padding) - kernel) % stride
            fits = left_over <= int(padding)
            return image_size if fits else (cells + stride - left_over) * stem_stride
        stem_stride *= stride
    return image_size


def unfit_size(name: str, image_size: int, error: Exception) -> InputError:
    return InputError(
        f"{name} cannot take images of {image_size} pixels ({error}). Set another model.image_size."
    )


def _volumetric(name: str, weights: str, arguments: dict[str, Any]) -> Any:
    backbone = volume_backbone(name, arguments)
    if weights == "pretrained":
        raise InputError(f"model.weights: {name} has no pretrained ones. Give 'random' or a file.")
    if weights != "random":
        state, wanted = _read_state(Path(weights)), backbone.network.state_dict()
        unfit = [
            key for key, t in wanted.items() if key not in state or state[key].shape != t.shape
        ]
        if unfit := unfit or _further_blocks(state, wanted):
            raise InputError(
                f"model.weights: {weights} does not fit {name} with {backbone.channels} "
                f"channel(s); these differ: {some_of(unfit, 3)}. Give that network's state dict."
            )
        backbone.network.load_state_dict(state, strict=False)
    return backbone


def _construct(name: str, image_size: int, *, pretrained: bool, state: State | None = None) -> Any:
    """A `state` stands in for the download, and timm fits it to the size in the same way."""
    if name == ALEXNET:
        return AlexNet(pretrained, state)
    config = timm.get_pretrained_cfg(name)
    options: dict[str, Any] = {"img_size": image_size} if config and config.fixed_input_size else {}
    if state:
        options["pretrained_cfg_overlay"] = {"state_dict": state}
    backbone: Any = timm.create_model(name, pretrained=pretrained, num_classes=0, **options)
    backbone.pretrained_cfg.pop("state_dict", None)  # Or every copy of the network would hold it.
    return backbone


def _pretrained(name: str, image_size: int) -> Any:
    try:
        return _construct(name, image_size, pretrained=True)
    except Exception as error:  # The hub clients raise many unrelated types.
        reason = str(error).strip().partition("\n")[0]
        raise InputError(
            f"The pretrained weights of {name} could not be loaded: {reason}\n"
            "Check the network, or copy the model's safetensors file to this machine and add "
            "--set model.weights=FILE."
        ) from error


def _from_file(name: str, image_size: int, path: Path) -> Any:
    state = _read_state(path)

    def misfit(reason: object) -> InputError:
        return InputError(
            f"model.weights: {path} does not fit {name} at {image_size} pixels; {reason}. Set "
            "model.backbone to the network that the file belongs to, at a size that it takes."
        )

    # timm renames and resizes a file's tensors, but does not tell which of the network's it left
    # random. Its strict loading would refuse a file for having another classifier, and several
    # families turn it off. So the missing are found as those that stay finite in a file of NaN.
    dye = {key: t * torch.nan if t.is_floating_point() else t for key, t in state.items()}
    try:
        dyed = _construct(name, image_size, pretrained=True, state=dye).state_dict()
        backbone = _construct(name, image_size, pretrained=True, state=state)
    except Exception as error:  # timm's filters raise whatever a foreign file trips.
        raise misfit(" ".join(str(error).split())[:300].rstrip(".")) from error
    if missing := [key for key, t in dyed.items() if t.is_floating_point() and not t.isnan().any()]:
        raise misfit(f"these are missing: {some_of(missing, 3)}")
    if dyed.keys() <= state.keys() and (surplus := _further_blocks(state, dyed)):
        raise misfit(f"it has more layers, such as {surplus[0]}")
    return backbone


def _read_state(path: Path) -> State:
    try:
        state = clean_state_dict(load_file(path))
    except (OSError, SafetensorError) as error:
        raise InputError(
            f"model.weights: {path} cannot be read as a safetensors file ({error}). "
            "Give 'pretrained', 'random' or such a file; pickled files are never opened."
        ) from error
    if not (state and all(tensor.isfinite().all() for tensor in state.values())):
        raise InputError(f"model.weights: {path} is empty or damaged. Copy the file again.")
    return state


def _further_blocks(state: State, wanted: State) -> list[str]:
    """A ResNet-34's file has all of a ResNet-18's tensors, and then more that are named alike."""
    kinds = {
        re.sub(r"\d+", "", key) for key in wanted if not key.startswith(("head", "classifier"))
    }
    return [key for key in sorted(state.keys() - wanted.keys()) if re.sub(r"\d+", "", key) in kinds]
