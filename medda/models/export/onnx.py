"""ONNX: one file that needs neither medda nor torch to run."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from medda.errors import InputError
from medda.files import new_file
from medda.models.export.calibrated import CalibratedNetwork, describe
from medda.models.model import Model

LARGEST_FILE = 2**31  # Protocol Buffers' limit, in bytes.


class _Graph(CalibratedNetwork):
    def __init__(self, model: Model) -> None:
        super().__init__(model.network, *model.card.logit_calibration)
        self.activate = model.card.labels.activate

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        logits = super().forward(image)
        return self.activate(logits), logits


def write_onnx(model: Model, path: Path) -> None:
    model.require_weights("ONNX export")
    if sum(tensor.nbytes for tensor in model.network.state_dict().values()) >= LARGEST_FILE:
        raise InputError("This model is over the 2 GB of one ONNX file. Use --format bundle.")
    with new_file(path) as draft:
        draft.write_bytes(_serialised(model))


def _serialised(model: Model) -> bytes:
    card, settings = model.card, model.card.preprocessing
    example = torch.zeros(2, settings.channels, *settings.shape)
    program = traced(_Graph(model).eval(), example, outputs=["probabilities", "logits"])
    program.model.doc_string = describe(model)
    program.model.metadata_props.update(medda_card=card.model_dump_json(), medda_site=model.site)
    return program.model_proto.SerializeToString()


@torch.backends.flags(fp32_precision="none")  # The exporter reads a flag that raises otherwise.
def traced(
    module: nn.Module, images: Tensor, *others: Any, outputs: list[str] | None = None
) -> torch.onnx.ONNXProgram:
    """For any number of images. With an example of one, the exporter would fix the number."""
    shapes = torch.export.ShapesCollection()
    shapes[images] = {0: torch.export.Dim("batch")}
    program = torch.onnx.export(
        module,
        (images, *others),
        input_names=["image"],
        output_names=outputs,
        dynamic_shapes=shapes.dynamic_shapes(module, (images, *others)),
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    # The exporter notes each node's stack trace, with the paths of this machine's user.
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()
    return program
