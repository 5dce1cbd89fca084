"""From pixels to one feature vector per case."""

import math
import re
from collections.abc import Callable, Sequence
from copy import deepcopy
from itertools import groupby
from typing import Any, Self

import torch
import torch.nn.functional as F
from timm.layers import PatchDropout
from timm.models import VisionTransformer, group_parameters
from torch import Tensor, nn

from medda.devices import is_mps
from medda.models.backbones import create_backbone, size_for_whole_patches, unfit_size
from medda.models.imported.headless import Headless
from medda.models.inputs import Bags, PixelStore
from medda.models.lora import add_lora, merged_state
from medda.models.optic_disc import close_up
from medda.models.pooling import Pooling, create_pooling
from medda.models.volumetric import VolumeBackbone
from medda.models.wrapper import Wrapper
from medda.runs.card import FROZEN, Architecture, BagPooling, Freeze, HeadKind, is_own_code

EARLY_SHARE = 0.6  # Of a backbone's stages; for a ResNet, everything through `layer2`.
UNTUNED_SHARE = 2 / 3  # For a ViT of twelve blocks, all but the last four.
DEPTHS = (1 / 2, 2 / 3, 5 / 6, 1)  # Earlier blocks hold textures that tuning has not narrowed.
DROPPED_PATCHES = 0.4  # While a ViT is tuned, which takes that much less time.
CLASSIFIER_NOTE = (
    "Only the backbone is taken from the file in model.weights. Any classifier in that file is "
    "not used: a new one is trained on the source's labels."
)


class Encoder(nn.Module):
    """A backbone behind its own input normalisation.

    Takes (n, 1 or 3, size, size) in 0 to 1 and returns (n, width). A backbone that cuts images
    into patches ignores the rows and columns left over, so images are enlarged until none are.
    A pooling or 3-D one is given each case's images stacked along the channels, be it only one.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        name: str,
        image_size: int,
        freeze: Freeze,
        weights: str | Headless,
        *,
        may_enlarge: bool = True,
        arguments: dict[str, Any] | None = None,
        optic_disc: bool = False,
    ) -> None:
        """`weights` is `model.weights` or an imported network, and `arguments` a saved model's.

        With `optic_disc`, the features end in those of the disc's close-up, from a second copy of
        the backbone. That is never tuned, so it learns no shortcut of the source's.
        """
        super().__init__()
        self.name, self.freeze, self.side = name, freeze, image_size
        self.backbone: Any = weights
        self.notes: tuple[str, ...] = ()
        if isinstance(weights, str):
            self.backbone = create_backbone(name, image_size, weights, arguments)
            if may_enlarge:
                self.side = size_for_whole_patches(self.backbone, image_size)
            if self.side != image_size:
                self.backbone = create_backbone(name, self.side, weights, arguments)
                self.register_buffer("enlarged_to", torch.tensor(self.side))
            self.notes = () if weights in ("pretrained", "random") else (CLASSIFIER_NOTE,)
        self.enlarges = self.side != image_size
        self.frozen = freeze in FROZEN
        self.has_tokens = isinstance(self.backbone, VisionTransformer)
        self.joins_patches = self.frozen and self.has_tokens
        self.joins_depths = freeze == "after_tuning" and self.has_tokens
        self.bags: BagPooling | None = None
        self.pooling: Pooling | None = None
        self.disc_encoder: Encoder | None = None
        if optic_disc and self.joins_depths:
            self.disc_encoder = Encoder(name, image_size // 2, "all", weights, arguments=arguments)
        for statistic in ("mean", "std"):
            values = torch.tensor(self.backbone.pretrained_cfg[statistic])
            self.register_buffer(statistic, values.view(1, -1, 1, 1))
        if freeze == "early":
            self._freeze_early_stages(EARLY_SHARE)
        elif self.frozen:
            self.requires_grad_(False)
        for layer in self.backbone.modules():
            if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
                layer.register_forward_pre_hook(_contiguous_on_mps)
        self._lay_out_weights()
        self.width = self._measure_width(name, image_size)

    def forward(self, pixels: Tensor) -> Tensor:
        if not (self.bags and self.pooling):
            return self._of_images(pixels)
        images = pixels.unflatten(1, (-1, self.bags.channels))
        return self.pooling(
            self._of_images(images.flatten(0, 1)).unflatten(0, (-1, images.shape[1]))
        )

    def samples_of(self, pixels: PixelStore) -> PixelStore:
        """What it is fed: whole cases, or else their images one by one."""
        if self.is_volumetric:
            return Bags(pixels, self.backbone.arguments["depth"])
        return Bags(pixels) if self.pooling else pixels

    @property
    def is_volumetric(self) -> bool:
        return isinstance(self.backbone, VolumeBackbone)

    def with_pooling(self, bags: BagPooling | None) -> Self:
        """The same backbone, not a copy of it, under a new pooling or none."""
        twin = deepcopy(self, {id(part): part for part in (self.backbone, self.disc_encoder)})
        del twin.pooling  # Or None would stay among the parts, and in the features' digest.
        twin.bags, twin.pooling = bags, None
        if bags:
            twin.pooling = create_pooling(bags.kind, self.width, bags.findings).to(self.mean.device)
            twin.pooling.requires_grad_(not self.frozen)
        return twin

    def _of_images(self, pixels: Tensor) -> Tensor:
        whole = self._encode(pixels)
        if self.disc_encoder is None:
            return whole
        disc = self.disc_encoder(close_up(pixels, self.disc_encoder.side))
        return torch.cat([whole, disc], dim=1)

    @property
    def views(self) -> list[slice]:
        """Where the features of the whole image lie, and then those of a close-up."""
        if self.disc_encoder is None:
            return [slice(None)]
        return [slice(-self.disc_encoder.width), slice(-self.disc_encoder.width, None)]

    def _encode(self, pixels: Tensor) -> Tensor:
        if self.enlarges:
            pixels = F.interpolate(pixels, (self.side, self.side), mode="bilinear")
        images = ((pixels - self.mean) / self.std).contiguous(memory_format=self._layout)
        if self.joins_depths:
            return self._from_all_depths(images)
        if (
            isinstance(self.backbone, Wrapper)
            and self.training
            and torch.distributed.is_initialized()
        ):
            # Several processes wait for every weight's gradient, and a wrapper leaves some unused.
            trained = (weight for weight in self.parameters() if weight.requires_grad)
            return self.backbone(images) + 0 * sum(weight.sum() for weight in trained)
        if not self.joins_patches:
            return self.backbone(images)
        # A class token that cannot be tuned misses local findings that the patches hold.
        tokens = self.backbone.forward_features(images)
        patches = tokens[:, self.backbone.num_prefix_tokens :].mean(dim=1)
        return torch.cat([self.backbone.forward_head(tokens), patches], dim=1)

    @property
    def imported(self) -> Headless | None:
        return self.backbone if isinstance(self.backbone, Headless) else None

    def normalise_by(self, mean: Sequence[float] | Tensor, std: Sequence[float] | Tensor) -> None:
        self.mean.copy_(torch.as_tensor(mean).view(1, -1, 1, 1))
        self.std.copy_(torch.as_tensor(std).view(1, -1, 1, 1))

    def architecture(self, head: HeadKind, width: int) -> Architecture:
        """Of this encoder under that head."""
        return Architecture(
            backbone=self.name,
            freeze=self.freeze,
            head=head,
            width=width,
            arguments=getattr(self.backbone, "arguments", {}),
            optic_disc=self.disc_encoder is not None,
            imported=self.imported and self.imported.description,
            pooling=self.bags,
        )

    def thawed(self, lora_rank: int | None = None) -> Self:
        """A copy of a frozen encoder, whose top stages or low-rank updates can be trained.

        It takes single images, unless it is a 3-D network.
        """
        copy = deepcopy(self.with_pooling(None))
        copy.disc_encoder = None
        if lora_rank:
            add_lora(copy.backbone, lora_rank)
        else:
            copy.thaw_top_stages()
        copy.freeze, copy.frozen, copy.joins_depths = "early", False, False
        if self.has_tokens:
            prefix = self.backbone.num_prefix_tokens
            copy.backbone.patch_drop = PatchDropout(DROPPED_PATCHES, prefix)
            copy.width = 2 * self.backbone.num_features
        return copy

    def thaw_top_stages(self) -> None:
        self.backbone.requires_grad_(True)
        self._freeze_early_stages(UNTUNED_SHARE)

    def with_weights_of(self, tuned: "Encoder") -> Self:
        copy = deepcopy(self)
        copy.load_state_dict(self.state_dict() | merged_state(tuned))
        return copy

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and not self.frozen)

    def _from_all_depths(self, images: Tensor) -> Tensor:
        """The class token, if there is one, and the mean patch, after each of several blocks."""
        blocks = sorted({math.ceil(depth * len(self.backbone.blocks)) - 1 for depth in DEPTHS})
        outputs = self.backbone.forward_intermediates(
            images,
            blocks,
            return_prefix_tokens=True,
            norm=True,
            output_fmt="NLC",
            intermediates_only=True,
        )
        if not self.backbone.num_prefix_tokens:
            return torch.cat([patches.mean(dim=1) for patches in outputs], dim=1)
        pairs = ((prefix[:, 0], patches.mean(dim=1)) for patches, prefix in outputs)
        return torch.cat([part for pair in pairs for part in pair], dim=1)

    @property
    def _layout(self) -> torch.memory_format:
        # Channels last is faster, but on MPS its batch norm has wrong gradients (pytorch#175189).
        # A user's own code may `view` its maps, which that layout does not allow.
        is_plain = is_mps(self.mean.device) or (self.imported and is_own_code(self.name))
        return torch.contiguous_format if is_plain else torch.channels_last

    def _lay_out_weights(self) -> None:
        for weight in (*self.backbone.parameters(), *self.backbone.buffers()):
            if weight.ndim == 4:
                weight.data = weight.data.to(memory_format=self._layout)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """torch has no public hook for a move to a device, nor calls `to` on a module's parts."""
        before = self._layout
        super()._apply(fn, recurse)
        if self._layout != before:
            self._lay_out_weights()
        return self

    def _freeze_early_stages(self, share: float) -> None:
        stages = _stages(self.backbone)
        for stage in stages[: int(share * len(stages))]:
            for name in stage:
                self.backbone.get_parameter(name).requires_grad_(False)

    @torch.no_grad()
    def _measure_width(self, name: str, image_size: int) -> int:
        channels = self.backbone.channels if self.is_volumetric else 1
        try:
            return int(self.eval()(torch.zeros(1, channels, image_size, image_size)).shape[1])
        except (RuntimeError, AssertionError, ValueError) as error:
            raise unfit_size(name, image_size, error) from error


def _stages(backbone: Any) -> list[list[str]]:
    """The names of each stage's parameters, from the input onwards."""
    if isinstance(backbone, Wrapper):
        names = (name for name, _ in backbone.named_parameters())
        return [list(stage) for _, stage in groupby(names, _numbered_block)]
    try:
        groups = group_parameters(backbone, backbone.group_matcher(coarse=True))
    except (AttributeError, AssertionError):  # timm names no stages for some families.
        names = (name for name, _ in backbone.named_parameters())
        return [list(stage) for _, stage in groupby(names, _top_block)]
    return [groups[number] for number in sorted(groups)]


def _numbered_block(parameter: str) -> str | None:
    """`network.encoder.layer.3` of any parameter in it. Those between such blocks count as one."""
    found = re.match(r"(.*?(?:\.|layer|block)\d+)\.", parameter)
    return found and found[1]


def _top_block(parameter: str) -> list[str]:
    """`stages.2` of `stages.2.norm.bias`. Loose tokens and a stem's own layers count as one."""
    block, *rest = parameter.split(".")
    if not rest or block in ("stem", "patch_embed"):
        return ["stem"]
    return [block, rest[0]] if rest[0].isdigit() else [block]


def _contiguous_on_mps(layer: nn.Module, inputs: tuple[Tensor]) -> tuple[Tensor] | None:
    """Some backbones permute their maps, which MPS's batch norm gets as wrong as channels last."""
    return (inputs[0].contiguous(),) if is_mps(inputs[0].device) else None
