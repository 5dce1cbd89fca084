"""A MONAI bundle. Its configuration names medda's parts, so medda must be installed to run it.

MONAI evaluates any text in a configuration that starts with `$`, `@` or `%`. So a class name
stands there only behind other words or inside JSON text, and the model's card is a file of its own.
"""

import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from medda.files import atomically, new_folder, write_json, write_text
from medda.models.export.calibrated import CalibratedNetwork, describe
from medda.models.integrity import check_weights, damaged, read_card, require_checksum, write_card
from medda.models.model import ENLARGED, Model, untrained_network
from medda.runs.card import CARD_FILE, Architecture

PARTS = "medda.workflows.bundle"
SCHEMA = (
    "https://github.com/Project-MONAI/MONAI-extra-test-data/releases/download/0.8.1/"
    "meta_schema_20240725.json"
)
USAGE = """\
Install medda and fire (for MONAI's command line), then score a folder of images from this folder:

    python -m monai.bundle run --config_file configs/inference.json \\
        --dataset_dir IMAGES --output_dir RESULTS

`models/model.json` holds the classes, preprocessing, calibration and threshold.
"""
LICENCE = """\
medda sets no terms for this model. Those of its training data and of its backbone's pretrained
weights apply. State them here before sharing the bundle.
"""


def write_bundle(model: Model, folder: Path) -> None:
    with new_folder(folder) as draft:
        weights = draft / "models" / "model.pt"
        with atomically(weights) as scratch, scratch.open("wb") as file:
            network = CalibratedNetwork(model.network, *model.card.logit_calibration)
            torch.save(network.state_dict(), file)
        write_card(model.card, weights)
        write_text(draft / "LICENSE", LICENCE)
        write_text(draft / "docs" / "README.md", f"{describe(model)}\n\n{USAGE}")
        write_json(draft / "configs" / "metadata.json", _metadata(model))
        write_json(draft / "configs" / "inference.json", _inference(model))


def blank_network(
    architecture: str | dict[str, Any],
    image_size: int,
    class_count: int,
    enlarged: bool = False,
    exclusive: bool = True,
) -> CalibratedNetwork:
    """A bundle's `network_def`. Until `model.pt` is loaded it gives NaN, not random answers."""
    parts = json.loads(architecture) if isinstance(architecture, str) else architecture
    network = untrained_network(Architecture(**parts), image_size, class_count, enlarged)
    temperature = np.full(() if exclusive else class_count, np.nan)
    return CalibratedNetwork(network, temperature, np.zeros(class_count))


def loaded_network(network: CalibratedNetwork, weights: str, device: str) -> CalibratedNetwork:
    """A bundle's `network`. Only tensors are read from the file."""
    path = Path(weights)
    card = read_card(path.with_name(CARD_FILE))
    try:
        tensors = torch.load(path, "cpu", weights_only=True)
    except Exception as error:  # A damaged pickle can raise anything.
        raise damaged(path, "it cannot be read") from error
    require_checksum(path, card)
    check_weights(path, card, tensors, network.state_dict())
    network.load_state_dict(tensors)
    return network.to(device)


def _inference(model: Model) -> dict[str, Any]:
    card, card_file = model.card, f"$@bundle_root + '/models/{CARD_FILE}'"
    return {
        "imports": ["$import torch"],
        "bundle_root": ".",
        "dataset_dir": "$@bundle_root + '/images'",
        "columns": {},
        "output_dir": "$@bundle_root + '/eval'",
        "device": "$torch.device('cuda' if torch.cuda.is_available() else 'cpu')",
        "network_def": {
            "_target_": f"{__name__}.{blank_network.__name__}",
            "architecture": card.architecture.model_dump_json(),
            "image_size": card.preprocessing.image_size,
            "class_count": len(card.classes),
            "enlarged": ENLARGED in model.network.state_dict(),
            "exclusive": card.labels.exclusive,
        },
        "network": {
            "_target_": f"{__name__}.{loaded_network.__name__}",
            "network": "@network_def",
            "weights": "$@bundle_root + '/models/model.pt'",
            "device": "@device",
        },
        "preprocessing": {
            "_target_": f"{PARTS}.Preprocess",
            "settings": card.preprocessing.model_dump(mode="json"),
        },
        "cases": {
            "_target_": f"{PARTS}.list_cases",
            "data": "@dataset_dir",
            "columns": "@columns",
            "card_file": card_file,
        },
        "dataset": {"_target_": "Dataset", "data": "$@cases.refs", "transform": "@preprocessing"},
        "inferer": {"_target_": "SimpleInferer"},
        "postprocessing": {
            "_target_": "Compose",
            "transforms": [
                {"_target_": "MeanEnsemble", "_desc_": "The mean over a case's slices."},
                {
                    "_target_": "Activations",
                    "softmax" if card.labels.exclusive else "sigmoid": True,
                },
            ],
        },
        "evaluator": {
            "_target_": f"{PARTS}.Evaluator",
            "cases": "@cases",
            "dataset": "@dataset",
            "network": "@network",
            "inferer": "@inferer",
            "postprocessing": "@postprocessing",
            "card_file": card_file,
            "output_dir": "@output_dir",
            "site": model.site,
        },
        "run": ["$@evaluator.run()"],
    }


def _metadata(model: Model) -> dict[str, Any]:
    card, settings = model.card, model.card.preprocessing
    channels = ["grey"] if settings.channels == 1 else ["red", "green", "blue"]
    if (named := settings.sequences or settings.window)[1:]:
        channels = [f"shades of {name}" for name in named] + ["their mean"] * (3 - len(named))
    tensor = {"dtype": "float32", "is_patch_data": False}
    return {
        "schema": SCHEMA,
        "version": "1.0.0",
        "monai_version": version("monai"),
        "pytorch_version": version("torch"),
        "numpy_version": version("numpy"),
        "required_packages_version": {"medda": version("medda")},
        "task": "Image classification",
        "description": describe(model),
        "authors": "Not stated",
        "copyright": "See LICENSE",
        "intended_use": "Research only. Not for diagnosis.",
        "network_data_format": {
            "inputs": {
                "image": {
                    "type": "image",
                    "format": "magnitude",
                    "modality": settings.modality,
                    "num_channels": settings.channels,
                    "spatial_shape": [settings.image_size] * 2,
                    "value_range": [0, 1],
                    "channel_def": dict(enumerate(channels)),
                    **tensor,
                }
            },
            "outputs": {
                "pred": {
                    "type": "tuples",
                    "format": "classification",
                    "num_channels": len(card.classes),
                    "spatial_shape": [],
                    "value_range": [],
                    "channel_def": dict(
                        enumerate(f"calibrated logit of {name}" for name in card.classes)
                    ),
                    **tensor,
                }
            },
        },
    }
