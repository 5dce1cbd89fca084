"""Creating a backbone by name, with the weights that were asked for and no others."""

from pathlib import Path
from typing import Any, ClassVar

import timm
import torchvision
from safetensors import SafetensorError
from safetensors.torch import load_file
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.layers import resample_abs_pos_embed
from timm.models import VisionTransformer
from torch import nn

from medda.errors import InputError, some_of, unknown_name

ALEXNET = "alexnet"


class AlexNet(torchvision.models.AlexNet):
    """torchvision's AlexNet, which timm lacks, with the little of timm's interface that we use."""

    pretrained_cfg: ClassVar = {"mean": IMAGENET_DEFAULT_MEAN, "std": IMAGENET_DEFAULT_STD}

    def __init__(self, pretrained: bool) -> None:
        super().__init__()
        if pretrained:
            weights = torchvision.models.AlexNet_Weights.IMAGENET1K_V1
            self.load_state_dict(weights.get_state_dict(check_hash=True, weights_only=True))
        self.classifier[-1] = nn.Identity()

    def group_matcher(self, coarse: bool) -> dict[str, str]:
        return {"blocks": r"^features\.(\d+)"}


def create_backbone(name: str, image_size: int, weights: str = "pretrained") -> Any:
    """A headless network. `weights` is `pretrained`, `random`, or a safetensors file."""
    _check_name(name)
    if weights == "pretrained":
        return _pretrained(name, image_size)
    backbone = _construct(name, image_size, pretrained=False)
    if weights != "random":
        _load_weights(backbone, name, Path(weights))
    return backbone


def _check_name(name: str) -> None:
    # Only registered names pass, so a saved model cannot make timm fetch from a hub.
    tagged = timm.list_pretrained()
    if name not in {ALEXNET, *tagged, *timm.list_models()}:
        message = unknown_name("backbone", name, [ALEXNET, *tagged]).partition(" Choices")[0]
        raise InputError(f"model.backbone: {message} Any name of timm.list_pretrained() works.")


def _construct(name: str, image_size: int, *, pretrained: bool) -> Any:
    if name == ALEXNET:
        return AlexNet(pretrained)
    config = timm.get_pretrained_cfg(name)
    size: dict[str, Any] = {"img_size": image_size} if config and config.fixed_input_size else {}
    return timm.create_model(name, pretrained=pretrained, num_classes=0, **size)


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


def _load_weights(backbone: nn.Module, name: str, path: Path) -> None:
    try:
        state = load_file(path)
    except (OSError, SafetensorError) as error:
        raise InputError(
            f"model.weights: {path} cannot be read as a safetensors file ({error}). "
            "Give 'pretrained', 'random' or such a file; pickled files are never opened."
        ) from error
    if isinstance(backbone, VisionTransformer) and "pos_embed" in state:
        state["pos_embed"] = resample_abs_pos_embed(
            state["pos_embed"],
            new_size=list(backbone.patch_embed.grid_size),
            num_prefix_tokens=0 if backbone.no_embed_class else backbone.num_prefix_tokens,
        )
    unfit = [
        key
        for key, wanted in backbone.state_dict().items()
        if wanted.is_floating_point() and (key not in state or state[key].shape != wanted.shape)
    ]
    if unfit:
        raise InputError(
            f"model.weights: {path} does not fit {name}; these are missing or of another shape: "
            f"{some_of(unfit, 3)}. Set model.backbone to the network that the file belongs to."
        )
    backbone.load_state_dict(state, strict=False)  # The file's own classifier is left over.
