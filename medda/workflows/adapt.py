"""`medda adapt`: move a finished model to a new site that has none of the source's images."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from medda.data.paths import require_found
from medda.devices import device_kind
from medda.errors import InputError
from medda.files import sha256_of
from medda.methods import METHODS, create_method
from medda.methods.options import check_method, needs_of
from medda.models.integrity import model_folder, read_card
from medda.names import NamedColumns
from medda.recipe.loading import Overrides, parse_overrides, with_overrides
from medda.recipe.schema import ModelSettings, Recipe
from medda.runs.card import CARD_FILE, WEIGHTS_FILE, ModelCard
from medda.runs.ledger import SpentCases
from medda.runs.record import Timings
from medda.runs.run import Run
from medda.workflows.objects import takes_objects
from medda.workflows.train import Place, resumable, run_recipe

if TYPE_CHECKING:
    from medda.models.model import Model
    from medda.training.trainer import Baseline
    from medda.workflows.experiment import Experiment

ADJUSTABLE = (
    "seed", "method.", "report.", "decision.prevalence", "train.batch_size", "train.augment",
    "train.corruptions", "train.checkups", "train.guard", "train.match_classes",
    "train.bag_size", "train.device", "train.precision",
)  # fmt: skip
INHERITED_NOTE = "Calibration and threshold are those of the original model."


@takes_objects(images=["target", "labelled", "test"])
def adapt(
    model: str | Path,
    target: str | Path,
    *,
    method: str = "auto",
    labelled: Place = None,
    prevalence: float | None = None,
    test: Place = None,
    overrides: Overrides = (),
    out: Place = None,
    resume: bool = False,
    columns: NamedColumns = None,
    other_patients: bool = False,
) -> Run:
    """Adapt without the source's images. The original model is the run's baseline.

    `labelled` holds a few of the target's cases with labels; their patients are not scored.
    `prevalence` is the positive class's share at the target, short for `decision.prevalence`.
    """
    run = Run.to_write(out, f"adapt_{METHODS.check(method)}", resume)
    folder, timings = model_folder(model), Timings()
    if prevalence is not None:
        overrides = parse_overrides(overrides) | {"decision.prevalence": prevalence}
    recipe = _recipe(read_card(folder / CARD_FILE), method, target, test, overrides)
    _require_source_free(method)
    check_method(recipe.method)
    device_kind(recipe.train.device)
    for option, path in {"The target": target, "--labelled": labelled, "--test": test}.items():
        require_found(option, path)

    from medda.data.study import Study
    from medda.models.model import load_model  # Loads torch.
    from medda.training.hardware import Hardware
    from medda.workflows.experiment import Experiment

    hardware = Hardware(recipe.train)
    original = load_model(folder, device=hardware.device)
    original.require_weights("Adapting")
    create_method(recipe.method).check_labels(original.card.labels)
    create_method(recipe.method).check_origin(original.card, recipe, original.encoder)
    with timings.of("images"):
        study = Study.for_model(
            folder,
            original.card,
            target,
            test,
            columns,
            labelled=labelled,
            other_patients=other_patients,
        )
    if labelled is None:
        study = replace(study, notes=(*study.notes, INHERITED_NOTE))
    else:
        assert study.few_labels is not None
        marks = SpentCases.marks_of(study.few_labels.cases.table["path"])
        SpentCases(use="training", marks=frozenset(marks)).record()
    experiment = Experiment(study, original.encoder, hardware, timings, parent=folder)
    experiment.original = _as_baseline(original, folder, experiment)
    with resumable(run):
        return run_recipe(recipe, run, experiment)


def _require_source_free(method: str) -> None:
    if needs_of(method).source:
        choices = [name for name in METHODS if not needs_of(name).source]
        raise InputError(
            f"{method} needs the source's images. Use `medda train`, or one of "
            f"{', '.join(choices)}."
        )


def _recipe(
    card: ModelCard, method: str, target: str | Path, test: Place, overrides: Overrides
) -> Recipe:
    values = parse_overrides(overrides)
    for key in values:
        if not key.startswith(ADJUSTABLE) or key == "method.name":
            raise InputError(
                f"--set {key} does not apply to a finished model. "
                f"These do: {', '.join(ADJUSTABLE).replace('.,', '.*,')}."
            )
    architecture, preprocessing = card.architecture, card.preprocessing
    inherited = {
        "model": ModelSettings(
            backbone=architecture.backbone,
            image_size=preprocessing.image_size,
            freeze=architecture.freeze,
            head=None if architecture.head == "projection" else architecture.head,
        ).model_dump(),
        "preprocessing": preprocessing.model_dump(exclude={"image_size"}),
        "data": {"target": str(target), "test": test and str(test)},
        "method": {"name": method},
    }
    return with_overrides(Recipe(), inherited | values)


def _as_baseline(original: "Model", folder: Path, experiment: "Experiment") -> "Baseline":
    """The model as it came. Whichever site it was made for is this run's source."""
    from medda.models.model import Model
    from medda.models.statistics import read_statistics
    from medda.training.trainer import Baseline

    data, hardware, network = experiment.data, experiment.hardware, original.network.copy()
    source = read_statistics(network)
    target = data.measure(network, "target", hardware)
    parent = original.card.weights_sha256 or sha256_of(folder / WEIGHTS_FILE)
    known = {"source": own} if (own := original.card.known.get(original.site)) else {}
    card = original.card.model_copy(
        update={"labelling": data.labelling, "parent_sha256": parent, "known": known}
    )
    model = Model.of(card, network, {"target": target, "source": source})
    return Baseline(model, data, original.encoder, hardware)
