"""The command that takes in a model from elsewhere."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

import medda
from medda.cli.options import Column, Device


def import_model(
    weights: Annotated[
        str,
        Argument(
            help="A state dict, checkpoint or ONNX file, a transformers folder, or OWNER/NAME."
        ),
    ],
    out: Annotated[Path, Option(help="A new folder for the model.")],
    architecture: Annotated[
        str | None,
        Option(
            metavar="LIBRARY:NAME",
            help="torchvision:NAME, timm:NAME, monai:NAME, torchxrayvision:densenet121, or your "
            "own package.module:function.",
        ),
    ] = None,
    classes: Annotated[
        str | None,
        Option(metavar="A,B", help="In the order of the outputs. A single output scores B."),
    ] = None,
    positive_class: Annotated[
        str | None, Option(metavar="NAME", help="The finding, if the names do not tell it.")
    ] = None,
    threshold: Annotated[
        float | None, Option(help="The probability from which a case is positive. By default 0.5.")
    ] = None,
    findings: Annotated[
        str | None,
        Option(
            metavar="A,B,...", help="Outputs with a sigmoid each. --positive-class keeps only one."
        ),
    ] = None,
    image_size: Annotated[
        str | None, Option(metavar="N", help="A side, or ROWSxCOLUMNS. By default 224.")
    ] = None,
    resize: Annotated[
        str | None, Option(metavar="HOW", help="stretch (the default), crop or pad.")
    ] = None,
    resize_to: Annotated[
        int | None, Option(help="The size before the centre is cut out, as in Resize(256).")
    ] = None,
    floor_crop: Annotated[
        bool, Option("--floor-crop", help="Round a crop's start down, as transformers does.")
    ] = False,
    interpolation: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="bilinear (the default), bicubic, nearest, lanczos, area, torch_bilinear, "
            "torch_bicubic, opencv_linear, opencv_cubic or opencv_area.",
        ),
    ] = None,
    float_resize: Annotated[
        bool, Option("--float-resize", help="Resizing comes after ToTensor, and is not rounded.")
    ] = False,
    scaling: Annotated[
        str | None,
        Option(metavar="HOW", help="unit (0 to 1, the default), byte (0 to 255) or minmax."),
    ] = None,
    mean: Annotated[
        str | None, Option(metavar="R,G,B", help="One number or three. By default ImageNet's.")
    ] = None,
    std: Annotated[str | None, Option(metavar="R,G,B", help="Likewise.")] = None,
    channels: Annotated[
        int | None, Option(help="1 or 3. By default, what the first layer takes.")
    ] = None,
    bgr: Annotated[bool, Option("--bgr", help="The network takes blue first.")] = False,
    transpose: Annotated[
        bool, Option("--transpose", help="Swap rows and columns, as MONAI's LoadImage does.")
    ] = False,
    modality: Annotated[
        str | None,
        Option(metavar="NAME", help="Such as chest_xray: picks augmentation and stress tests."),
    ] = None,
    argument: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="For the architecture's constructor. Repeatable."),
    ] = None,
    prefix: Annotated[
        str | None, Option(help="Of the network's keys, in a file that holds several networks.")
    ] = None,
    check: Annotated[
        Path | None,
        Option(metavar="SCORES", help="The model's own predictions, which must be reproduced."),
    ] = None,
    reference: Annotated[
        Path | None,
        Option(
            metavar="DATA", help="Images of the model's own site, for adapt, shift and monitor."
        ),
    ] = None,
    column: Column = None,
    device: Device = "auto",
) -> None:
    """Take in a model that was trained elsewhere, with its own preprocessing."""
    from medda.workflows.importing.options import as_options

    imported = medda.import_model(
        weights,
        out=out,
        architecture=architecture,
        classes=classes,
        positive_class=positive_class,
        threshold=threshold,
        findings=findings,
        image_size=image_size,
        resize=resize,
        resize_to=resize_to,
        floor_crop=floor_crop or None,
        interpolation=interpolation,
        float_resize=float_resize or None,
        scaling=scaling,
        mean=mean,
        std=std,
        channels=channels,
        bgr=bgr or None,
        transpose=transpose or None,
        modality=modality,
        arguments=argument or (),
        prefix=prefix,
        check=check,
        reference=reference,
        columns=column,
        device=device,
    )
    card = imported.card
    threshold = card.decision.threshold
    at = "" if threshold is None else f", at a threshold of {threshold:.3g}"
    echo(f"{card.architecture.backbone}: {card.labels}{at}.")
    if card.preprocessing.own:
        echo(f"Preprocessing: {as_options(card.preprocessing.own)}")
    echo(f"Wrote the model to {out}")
