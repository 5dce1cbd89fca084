"""The preprocessing that a hub model's files state, in the terms of `OwnPreprocessing`."""

from typing import Any

import numpy as np

from medda.errors import InputError

_RESAMPLING = {0: "nearest", 1: "lanczos", 2: "torch_bilinear", 3: "torch_bicubic"}
_CROP_SHARE_BELOW = 384  # ConvNeXt's processor stretches from this size on.
_LEVIT_SHARE = 224 / 256


def of_timm_config(config: dict[str, Any], size: tuple[int, int]) -> dict[str, Any]:
    return {key: config[key] for key in ("mean", "std", "interpolation") if key in config} | {
        "image_size": size,
        "resize": "stretch" if config.get("crop_mode") == "squash" else "crop",
        "resize_to": int(min(size) / config.get("crop_pct", 0.875)),
    }


def of_image_processor(config: dict[str, Any]) -> dict[str, Any]:
    """From transformers' `preprocessor_config.json`."""
    try:
        return _normalisation(config) | _framing(config)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"medda cannot follow the model's preprocessor_config.json ({error!r}). Import a copy "
            "of its folder without that file, and state the preprocessing with options."
        ) from error


def _normalisation(config: dict[str, Any]) -> dict[str, Any]:
    own_mean, own_std = (np.ravel(config.get(key, 0.5)) for key in ("image_mean", "image_std"))
    mean, std = (own_mean, own_std) if config.get("do_normalize", True) else ([0.0], [1.0])
    if config.get("include_top"):  # EfficientNet's divides once more.
        std = std * own_std
    white = 255
    if config.get("do_rescale", True):
        white *= config.get("rescale_factor", 1 / 255)
        mean = np.add(mean, 1 if config.get("rescale_offset") else 0)
    return {
        "mean": np.divide(mean, white).tolist(),
        "std": np.divide(std, white).tolist(),
        "bgr": bool(config.get("do_flip_channel_order")),
    }


def _framing(config: dict[str, Any]) -> dict[str, Any]:
    kind = config.get("image_processor_type") or config.get("feature_extractor_type", "")
    share = _LEVIT_SHARE if kind.startswith("Levit") else config.get("crop_pct")
    size, crop = config.get("size", 224), config.get("do_center_crop") and config.get("crop_size")
    if isinstance(size, int):  # Older files leave its meaning to the processor's class.
        is_shorter = share or kind.startswith(("CLIP", "Bit", "Mobile"))
        size = {"shortest_edge": size} if is_shorter else {"height": size, "width": size}
    crop = {"height": crop, "width": crop} if crop and isinstance(crop, int) else crop
    if not (side := size.get("shortest_edge")):
        shape, resize = (size["height"], size["width"]), "stretch"
        resize_to = size["height"] if crop else None
    elif kind.startswith("ConvNext") and side >= _CROP_SHARE_BELOW:
        shape, resize, resize_to = (side, side), "stretch", None
    else:
        shape, resize, resize_to = (side, side), "crop", int(side / (share or 1))
    return {
        "image_size": (crop["height"], crop["width"]) if crop else shape,
        "resize": resize,
        "resize_to": resize_to,
        "floor_crop": True,
        "interpolation": _RESAMPLING.get(config.get("resample", 2), "bilinear"),
    }
