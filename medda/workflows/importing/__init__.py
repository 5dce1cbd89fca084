"""`medda import`: make a model that was trained elsewhere one that every command takes."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from medda.data.paths import require_found
from medda.devices import choose_device, device_kind
from medda.errors import InputError
from medda.files import new_folder
from medda.names import NamedColumns
from medda.runs.card import ImportRecord, ModelCard, holds_model, is_own_code
from medda.trust import trusting
from medda.workflows.importing.options import (
    Numbers,
    constructor_arguments,
    listed,
    own_preprocessing,
    rows_and_columns,
)
from medda.workflows.objects import images_path, table_path

if TYPE_CHECKING:
    from torch import nn

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ImportedModel:
    """It stands for its folder, so it can be given wherever a model is."""

    folder: Path
    card: ModelCard

    def __fspath__(self) -> str:
        return str(self.folder)

    def __str__(self) -> str:
        return str(self.folder)


def import_model(
    weights: "str | Path | nn.Module",
    *,
    out: str | Path,
    architecture: str | None = None,
    classes: str | Sequence[str] | None = None,
    positive_class: str | None = None,
    threshold: float | None = None,
    findings: str | Sequence[str] | None = None,
    image_size: int | str | tuple[int, int] | None = None,
    resize: str | None = None,
    resize_to: int | None = None,
    floor_crop: bool | None = None,
    interpolation: str | None = None,
    float_resize: bool | None = None,
    scaling: str | None = None,
    mean: Numbers = None,
    std: Numbers = None,
    channels: int | None = None,
    bgr: bool | None = None,
    transpose: bool | None = None,
    modality: str | None = None,
    arguments: Mapping[str, Any] | Iterable[str] = (),
    prefix: str | None = None,
    check: str | Path | None = None,
    reference: str | Path | None = None,
    columns: NamedColumns = None,
    device: str = "auto",
) -> ImportedModel:
    """Save a network with its classes, threshold and preprocessing, and change none of its scores.

    `weights` is a state dict, a checkpoint, an ONNX file, a transformers folder, a hub's name or an
    `nn.Module`. `classes` are in the order of its outputs; a single output is the second's.
    `findings` names outputs with a sigmoid each. All are kept, unless `positive_class` picks one.
    `check` holds the model's own predictions for a few images, which the import must reproduce.
    `reference` holds images of the site that it was made for, of which aggregates are kept.
    """
    folder, size = Path(out).expanduser(), rows_and_columns(image_size)
    kind, given_arguments = device_kind(device), constructor_arguments(arguments)
    if isinstance(weights, str | Path):
        _require_weights(Path(weights).expanduser())
    for option, path in {"--check": check, "--reference": reference}.items():
        if isinstance(path, str | Path):
            require_found(option, path)
    factories = [architecture] if architecture and is_own_code(architecture) else []
    with new_folder(folder) as draft, trusting(*factories):
        from medda.models.imported.readers import Request, read_network  # Loads torch.
        from medda.workflows.importing.assembly import Assembly
        from medda.workflows.importing.check import require_reproduced
        from medda.workflows.importing.reference import with_reference

        place, request = choose_device(kind), Request(architecture, given_arguments, prefix, size)
        given = read_network(weights, request)
        if given.assumes_activations and check is None:
            raise InputError(
                "The network's head has several layers, and its weights do not tell what lies "
                "between them. Add --check, which shows whether that is a ReLU, or give your own "
                "class as --architecture package.module:function."
            )
        stated = {
            "image_size": size, "resize": resize, "resize_to": resize_to, "scaling": scaling,
            "interpolation": interpolation, "mean": mean, "std": std, "channels": channels,
            "bgr": bgr, "transpose": transpose, "floor_crop": floor_crop,
            "float_resize": float_resize,
        }  # fmt: skip
        if given.card and any(value is not None for value in stated.values()):
            log.warning("medda exported this file, so its preprocessing is used, and no other.")
            stated = {}
        assembly = Assembly.of(
            given,
            own_preprocessing(given.preprocessing, stated),
            modality,
            classes=listed(classes),
            findings=listed(findings),
            positive_class=positive_class,
            threshold=threshold,
        )
        assembly = replace(assembly, device=place)
        check = table_path(check, columns)
        record = ImportRecord() if check is None else require_reproduced(assembly, check, columns)
        model = assembly.model(record)
        if reference is not None:
            images = images_path(reference, columns, lambda: model.card)
            model = with_reference(model, images, columns)
        model.save(draft)
    log.log(logging.WARNING if check is None else logging.INFO, record.sentence)
    return ImportedModel(folder, model.card)


def _require_weights(path: Path) -> None:
    if holds_model(path):
        raise InputError(
            f"{path} is a medda model already. Give it to the other commands as it is."
        )
    is_file_name = path.suffix in (".pt", ".pth", ".ckpt", ".onnx", ".safetensors", ".bin", ".tar")
    if not path.exists() and (len(path.parts) != 2 or is_file_name or path.parent.exists()):
        raise InputError(f"{path} does not exist. Give a file, a folder, or a hub's OWNER/NAME.")
