"""The methods, written from what ran."""

from collections.abc import Iterator

from medda.metrics.intervals import EXACT, FEW_PATIENTS
from medda.recipe.report import ReportSettings
from medda.reporting import wording
from medda.reporting.document import Block, Paragraph
from medda.reporting.evaluation import Run
from medda.reporting.results import Results
from medda.reporting.sections.summary import describe

_FREEZING = {
    "none": "every layer was trained",
    "early": "its early stages were frozen",
    "all": "it was frozen",
}
_STARTS = {"pretrained": "the pretrained weights of that name", "random": "random weights"}


def methods(results: Results) -> Iterator[Block]:
    run = results.evaluation.run
    model = _model(run, results) if run else ["Predictions were supplied as a table."]
    yield Paragraph(" ".join([*model, results.evaluation.operating_point]))
    if results.labelled:
        yield Paragraph(" ".join(_statistics(results)))


def _model(run: Run, results: Results) -> Iterator[str]:
    card, record, outputs = run.card, run.record, results.labelled.outputs
    size = card.preprocessing.image_size
    yield (
        f"Images were prepared with medda's '{card.preprocessing.modality}' pipeline at {size} × "
        f"{size} pixels and classified with the backbone {run.backbone}."
    )
    if record.command == "evaluate":
        yield f"The saved model (method '{card.method}') was applied unchanged."
    elif record.command == "adapt":
        yield "The run began with a saved model, which is its baseline, and had no source images."
        yield from _method(run)
    else:
        yield from _training(run, has_baseline="baseline" in outputs)
    if "adabn" in outputs:
        yield "AdaBN is the unadapted model with the target's normalisation statistics."
    when = ", before adaptation" if run.inherits_from_source and run.is_adapted else ""
    yield f"A temperature and a bias calibrated the model on the source's validation data{when}."
    if shares := card.calibration.prevalence:
        listed = ", ".join(
            f"{name} {share:.1%}" for name, share in zip(card.classes, shares, strict=True)
        )
        yield f"Probabilities and any threshold were then moved to these class shares: {listed}."
    if record.simulated_shift:
        yield "The scanner shift was simulated, so this is a stress test."
    if record.transductive:
        yield (
            "The evaluation is transductive: adaptation saw images of the evaluated patients, "
            "unlabelled."
        )


def _training(run: Run, *, has_baseline: bool) -> Iterator[str]:
    record, used = run.record, run.cases["split"].value_counts()
    if weights := (run.recipe.get("model") or {}).get("weights"):
        start = _STARTS.get(weights, "the weights in a local file")
        yield f"It started from {start}, and {_FREEZING[run.card.architecture.freeze]}."
    seed = f" (seed {run.recipe['seed']})" if "seed" in run.recipe else ""
    trained = wording.counted(int(used.get("train", 0)), "source case")
    yield (
        f"The source was split by {record.source_unit or record.unit}, and training used "
        f"{trained}{seed}."
    )
    if labelled := int(used.get("labelled", 0)):
        cases = wording.counted(labelled, "labelled target case")
        yield f"It also used {cases}, which were not scored."
    if has_baseline and record.method != "source_only":
        steps = (run.recipe.get("train") or {}).get("steps")
        length = f" for {int(steps):,} steps" if steps else ""
        yield f"A baseline was trained{length} without adaptation, with the same backbone and seed."
    yield from _method(run)
    yield "The evaluated cases' labels played no part in training, selection or calibration."


def _method(run: Run) -> Iterator[str]:
    """Steps are counted in the history: a recipe's are those of the source model."""
    record, train = run.record, run.recipe.get("train") or {}
    if not run.is_adapted and record.method != "source_only":
        yield f"The method '{record.method}' was asked for, and the unadapted model was kept."
        return
    yield f"The method was '{record.method}'."
    if run.history is None or not (steps := int(run.history["step"].max())):
        return
    batches = f", with batches of {int(train['batch_size']):,}" if train.get("batch_size") else ""
    if record.choice:
        yield f"Its candidates went on from the baseline, for {steps:,} steps in all{batches}."
        return
    yield f"It trained for {steps:,} steps{batches}."
    if selection := train.get("selection"):
        which = "the last" if selection == "last" else f"the best by the score '{selection}'"
        sound = " that had not collapsed" if train.get("guard") == "true" else ""
        yield f"Of the checkpoints{sound}, {which} was kept."


def _statistics(results: Results) -> Iterator[str]:
    cohort, bootstrap = results.labelled, results.bootstrap
    resamples = f"{bootstrap.resamples:,} resamples, seed {bootstrap.seed}"
    yield f"Metrics were computed on {describe(cohort)}."
    if cohort.positive is None:
        yield "Each class was set against the rest, and the results averaged with equal weight."
    if bootstrap.clustered:
        yield (
            f"Because a {cohort.unit} can have several cases, 95% intervals are percentiles of a "
            f"bootstrap of whole {cohort.unit}s ({resamples})."
        )
    else:
        yield (
            "Cases were treated as independent: 95% intervals are DeLong's for a single AUC, "
            f"Wilson's for a single proportion, and otherwise percentiles of a bootstrap "
            f"({resamples})."
        )
    classes = [one for each in results.assessments.values() for one in each.classes.values()]
    if any(one.estimates[name].method == EXACT for one in classes for name in one.estimates):
        yield f"Perfect scores were given an exact bound from the number of {cohort.unit}s."
    if any(one.sparse for one in classes):
        yield (
            f"Where a figure rested on under {FEW_PATIENTS} {cohort.unit}s or on very few errors, "
            "its interval came from the counts "
            "(Wilson's, or Newcombe's for an AUC) and widened those of the figures made from it."
        )
    if results.differences:
        yield from _testing(results)
    yield (
        "Intervals describe these trained models on cases like these; they do not include the "
        "spread between training seeds."
    )


def _testing(results: Results) -> Iterator[str]:
    tests = {d.test for row in results.differences.values() for d in row.values() if d.test}
    if tests:
        yield (
            "Models were set against the baseline on the same cases with two-sided tests "
            f"({', '.join(sorted(tests))})."
        )
    if len(results.differences) > 1:
        count = len(results.differences)
        yield f"Holm's method corrected a metric's gain, but not its fall, for the {count} models."
    if results.class_differences:
        yield "Each class's sensitivity was tested too, with Holm's correction for their number."
    primary, origin = results.evaluation.settings.primary_endpoint, ""
    if primary == ReportSettings().primary_endpoint:
        origin = ", which is medda's default"
    elif results.evaluation.run:
        origin = ", which was set before the run"
    yield (
        f"The primary endpoint was {wording.metric_name(primary)}{origin}. A significant fall "
        "(p < 0.05) in it, in AUC or in balanced accuracy counted as harm. So did one in a "
        "sensitivity or specificity, unless a significant gain came with it, balanced accuracy "
        "was no lower and no wanted value was lost by it, which counted as mixed. Help was a "
        "significant rise in the primary endpoint with no such fall, any wanted value met, and "
        "an AUC better than chance."
    )
