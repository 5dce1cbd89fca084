"""The methods, written from what ran."""

from collections.abc import Iterator

from medda.metrics.intervals import EXACT
from medda.reporting import wording
from medda.reporting.document import Block, Paragraph
from medda.reporting.evaluation import Run
from medda.reporting.results import Results
from medda.reporting.sections.summary import describe

_FREEZING = {
    "none": "with every layer trainable",
    "early": "with its early stages frozen",
    "all": "frozen",
}


def methods(results: Results) -> Iterator[Block]:
    run = results.evaluation.run
    model = _model(run, results) if run else ["Predictions were supplied as a table."]
    yield Paragraph(" ".join([*model, results.evaluation.operating_point]))
    if results.labelled:
        yield Paragraph(" ".join(_statistics(results)))


def _model(run: Run, results: Results) -> Iterator[str]:
    card, record, outputs = run.card, run.record, results.labelled.outputs
    size, architecture = card.preprocessing.image_size, card.architecture
    yield (
        f"Images were prepared with medda's '{card.preprocessing.modality}' pipeline at {size} × "
        f"{size} pixels and classified with the backbone {architecture.backbone}, "
        f"{_FREEZING[architecture.freeze]}."
    )
    if record.command == "evaluate":
        yield f"The saved model (method '{card.method}') was applied unchanged."
    elif record.command == "adapt":
        yield f"A saved model was adapted with the method '{record.method}', without source images."
    else:
        yield from _training(run)
    if "baseline" in outputs and record.command == "train":
        yield "The baseline was trained on the source alone, with the same backbone and seed."
    elif "baseline" in outputs and record.command == "adapt":
        yield "The baseline is the model before adaptation."
    if "adabn" in outputs:
        yield "AdaBN is the baseline with the target's normalisation statistics."
    yield "A temperature and a bias calibrated the probabilities on the source's validation data."
    if shares := card.calibration.prevalence:
        listed = ", ".join(
            f"{name} {share:.1%}" for name, share in zip(card.classes, shares, strict=True)
        )
        yield f"They were then moved, with any threshold, to these class shares: {listed}."
    if record.simulated_shift:
        yield "The scanner shift was simulated, so this is a stress test."
    if record.transductive:
        yield "The evaluation is transductive: adaptation saw the evaluated images, unlabelled."


def _training(run: Run) -> Iterator[str]:
    record, train = run.record, run.recipe.get("train") or {}
    used = run.cases["split"].value_counts()
    trained = wording.counted(int(used.get("train", 0)), "source case")
    seed = f" (seed {run.recipe['seed']})" if "seed" in run.recipe else ""
    yield f"The source was split by {record.source_unit or record.unit}."
    yield f"The model was fitted to {trained} with the method '{record.method}'{seed}."
    if run.history is not None and train.get("steps") and train.get("batch_size"):
        yield f"Training took {train['steps']:,} steps, with batches of {train['batch_size']:,}."
    if record.choice and run.history is not None:
        yield "Each candidate then went on from the baseline, for further steps."
    if labelled := int(used.get("labelled", 0)):
        cases = wording.counted(labelled, "labelled target case")
        yield f"It also learnt from {cases}, which were not scored."
    if run.history is not None and (selection := train.get("selection")):
        which = "the last" if selection == "last" else f"the best by the score '{selection}'"
        sound = " that had not collapsed" if train.get("guard") else ""
        yield f"Of the checkpoints{sound}, {which} was kept."
    yield "The evaluated cases' labels played no part in training, selection or calibration."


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
    methods = {
        estimate.method for a in results.assessments.values() for estimate in a.metrics.values()
    }
    if EXACT in methods:
        yield f"Perfect scores were given an exact bound from the number of {cohort.unit}s."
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
        yield f"Holm's method corrected each metric for the {len(results.differences)} comparisons."
    run, primary = results.evaluation.run, results.evaluation.settings.primary_endpoint
    when = ", named in the recipe beforehand" if run and "report" in run.recipe else ""
    yield (
        f"The primary endpoint was {wording.metric_name(primary)}{when}. A significant fall "
        "(p < 0.05) in it, in AUC or in balanced accuracy counted as harm; otherwise a "
        "significant rise in it counted as help, if the AUC was better than chance."
    )
