"""`--reference`: the aggregates of its own site that a trained model gets from its source."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from medda.data.new_cases import read_as_labelled
from medda.data.pixels import require_pixels
from medda.data.study import CaseSet, SourceSplits, Study
from medda.errors import InputError, some_of
from medda.models.inputs import Inputs
from medda.models.model import Model
from medda.models.network import Head, Network
from medda.models.statistics import batch_norms, measure_statistics, spread_sample
from medda.names import NamedColumns
from medda.recipe.schema import TrainSettings
from medda.runs.card import ONNX, SourceSummary
from medda.runs.seen import SeenImages
from medda.training.data import Labelled, SourceData
from medda.training.hardware import Hardware
from medda.training.prevalence import LEAST_CASES, class_activations
from medda.workflows.known_images import SiteImages


def with_reference(model: Model, data: str | Path, columns: NamedColumns) -> Model:
    """Unless every case has a label, the model's decisions stand in for all of them."""
    card, device = model.card, model.encoder.mean.device
    cases = read_as_labelled(card, data, columns)
    pixels = require_pixels(cases.refs, card.preprocessing)
    if len(set(pixels.digests)) < LEAST_CASES:
        raise InputError(f"--reference needs {LEAST_CASES} images or more to stand for a site.")
    order = sorted(range(len(cases)), key=pixels.digests.__getitem__)
    reference = CaseSet(cases, pixels, card.labels.encode(cases.table["label"])).select(order)
    inputs, has_labels = Inputs(reference.pixels, device), bool(cases.has_label.all())
    if not batch_norms(model.network) and card.architecture.backbone != ONNX:
        model = _standardised(model, inputs)

    probabilities, space = model.probabilities(inputs), card.labels
    decided = card.decide(probabilities)
    labels = reference.labels if has_labels else decided
    if absent := [name for name, members in space.members(labels).items() if not members.any()]:
        raise InputError(
            f"--reference has no case {'of' if has_labels else 'that the model calls'} "
            f"{some_of(absent)}. Give images of every class, in the site's own proportions."
        )
    labelled, units = Labelled(inputs, labels), reference.cases.table["patient"].nunique()
    hardware = Hardware(TrainSettings(device=device.type, precision="float32"))
    source = SourceData(labelled, len(inputs), labelled, units)
    activations = class_activations(model.network, source, space, hardware)
    assert card.imported
    record = card.imported.model_copy(
        update={"reference_cases": len(cases), "reference_has_labels": has_labels}
    )
    parts = []
    for (problem, own), means in zip(model.card.parts, activations, strict=True):
        truth, called = problem.labels_of(labels), problem.labels_of(decided)
        scores, known = problem.probabilities_of(probabilities), truth >= 0
        summary = SourceSummary.of(scores[known], truth[known], called[known], units, means)
        parts.append(own.model_copy(update={"source": summary, "imported": record}))
    model = replace(model, card=card.with_parts(parts))
    images = _site_images(model, replace(reference, labels=labels), inputs)
    model = images.introduce(model)
    return model.with_source_results(labels, probabilities, decided) if has_labels else model


def _site_images(model: Model, reference: CaseSet, inputs: Inputs) -> SiteImages:
    """The reference stands for every split of a source."""
    card, cases = model.card, reference.cases
    flow = [cases.with_outcome(domain="source", split=split) for split in ("train", "test")]
    study = Study(
        labels=card.labels,
        labelling=card.labelling,
        source=SourceSplits(reference, reference, reference, None),
        target=None,
        evaluated=reference,
        transductive=False,
        simulated_shift=False,
        synthetic=card.synthetic,
        seen=SeenImages.of(None, (), card.synthetic),
        case_flow=pd.concat(flow),
        notes=(),
    )
    return SiteImages(study, inputs, inputs)


def _standardised(model: Model, reference: Inputs) -> Model:
    """The same scores, through statistics of the features that a new site can have its own of."""
    card, plain = model.card, model.network.head
    architecture = card.architecture.model_copy(update={"standardised": True})
    head = Head(plain.width, architecture, plain.class_count).to(reference.device)
    network = Network(model.encoder, head)
    measure_statistics(network, reference, spread_sample(len(reference)))
    head.set_linear(*plain.as_linear())
    return Model(
        card.model_copy(update={"architecture": architecture}), {"source": network}, "source"
    )
