"""`medda adapt`: move a finished model to a new site that has none of the source's images."""

from dataclasses import replace
from pathlib import Path

from medda.data.sets import CaseSet
from medda.errors import InputError
from medda.methods import METHODS
from medda.models.encoder import Encoder
from medda.models.model import Model, load_model
from medda.models.statistics import measure_statistics, read_statistics, spread_sample
from medda.recipe.loading import Overrides, parse_overrides, with_overrides
from medda.recipe.schema import ModelSettings, Recipe
from medda.runs.card import ModelCard, Site
from medda.training.data import TrainingData
from medda.training.fitting import Fitted
from medda.training.hardware import Hardware
from medda.training.plan import check_recipe
from medda.training.workbench import Workbench
from medda.workflows.running.claim import choose_folder
from medda.workflows.running.new_cases import NewSite, read_new_site
from medda.workflows.running.predictions import is_synthetic
from medda.workflows.running.provenance import Timings
from medda.workflows.running.task import Feeder, Scorable, Task
from medda.workflows.train import NamedColumns, Place, Run, run_and_report

ADJUSTABLE = (
    "seed", "method.", "report.", "decision.prevalence", "train.batch_size", "train.augment",
    "train.corruptions", "train.checkups", "train.guard", "train.match_classes",
    "train.device", "train.precision",
)  # fmt: skip


def adapt(
    model: str | Path,
    target: str | Path,
    *,
    method: str = "auto",
    test: Place = None,
    overrides: Overrides = (),
    out: Place = None,
    resume: bool = False,
    columns: NamedColumns = None,
    other_patients: bool = False,
) -> Run:
    """Adapt without the source's images. The original model is the run's baseline.

    `auto` takes the target's statistics where the evidence says that this is safe.
    """
    choices = ["auto", *(name for name in METHODS if not METHODS.load(name).needs.source)]
    if METHODS.check(method) not in choices:
        raise InputError(
            f"{method} needs the source's images. Use `medda train`, or one of "
            f"{', '.join(choices)}."
        )
    folder = choose_folder(out, f"adapt_{METHODS.check(method)}", resume)
    original = load_model(model)
    recipe = _recipe(original.card, method, target, test, overrides)
    _check_method(original, recipe)
    timings = Timings()
    with timings.of("images"):
        site = read_new_site(
            model, original.card, target, test, columns, other_patients=other_patients
        )
    original.card = site.card
    task = _task(original, recipe, site, timings)
    return run_and_report(task, recipe, folder, Fitted(_as_baseline(original, task), method))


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


def _check_method(original: Model, recipe: Recipe) -> None:
    card, encoder = original.card, original.network.encoder
    assert isinstance(encoder, Encoder)
    applied = "adabn" if recipe.method.name == "auto" else recipe.method.name
    check_recipe(recipe.changed("method", name=applied), encoder, processes=1)
    if card.architecture.head == "projection" and applied != "adabn":
        raise InputError(f"A {card.method} model has no layers to train. Use --method adabn.")


def _task(original: Model, recipe: Recipe, site: NewSite, timings: Timings) -> Task:
    card, hardware, scored = original.card, Hardware(recipe.train), site.scored
    encoder = original.network.to(hardware.device).encoder
    assert isinstance(encoder, Encoder)
    with timings.of("features"):
        feed = Feeder(encoder, hardware)
        data = TrainingData(
            card.classes, card.decision.positive_class, feed(site.target.pixels), None
        )
        evaluated = Scorable(scored, feed(scored.pixels))
    return Task(
        bench=Workbench(encoder, data, hardware, card.synthetic or is_synthetic(scored.cases)),
        evaluated=evaluated,
        source_test=None,
        cases=site.flow,
        transductive=_overlap(site.target, scored),
        simulated_shift=False,
        notes=(*site.notes, "Calibration and threshold are those of the original model."),
        timings=timings,
        seen_before=site.seen_before,
    )


def _overlap(first: CaseSet, second: CaseSet) -> bool:
    patients = set(first.cases.table["patient"]) & set(second.cases.table["patient"])
    return bool(patients or set(first.pixels.digests) & set(second.pixels.digests))


def _as_baseline(original: Model, task: Task) -> Model:
    """The model as it came. Whichever site it was made for is this run's source."""
    network, target = original.network, task.bench.data.target
    statistics = {"source": read_statistics(network)}
    statistics["target"] = measure_statistics(network, target, spread_sample(len(target)))
    sites: tuple[Site, ...] = ("target", "source")
    card = original.card.model_copy(update={"sites": sites})
    return replace(original, card=card, statistics={site: statistics[site] for site in sites})
