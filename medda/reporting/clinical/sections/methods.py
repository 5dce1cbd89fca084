"""What ran, written from the run's own records: methods, choice, training and provenance."""

from collections.abc import Iterator, Mapping
from importlib.metadata import version
from typing import Any

import pandas as pd

from medda.metrics.intervals import EXACT, FEW_PATIENTS
from medda.recipe.report import ReportSettings
from medda.reporting import wording
from medda.reporting.clinical.citations import described
from medda.reporting.clinical.evaluation import Evaluation, Provenance
from medda.reporting.clinical.traces import trace_in_words
from medda.reporting.document import Block, Cell, Chart, Gallery, Paragraph, Table
from medda.reporting.style import BLUE, PAGE_WIDTH, new_figure, shortened, styled
from medda.runs.card import ModelCard
from medda.runs.record import Candidate

SCORES = {
    "source_validation": "Source validation",
    "importance_weighted": "Importance-weighted",
    "dev": "DEV",
    "information_maximisation": "Information",
    "bnm": "BNM",
    "class_ami": "Class AMI",
}
MOST_MARKED_POINTS = 30
# The `data` section is left out, because it names folders and may name patients.
RECIPE_SECTIONS = ("preprocessing", "model", "method", "train", "decision")
# `adapt` writes a whole recipe, but these are defaults there and not how the model was made.
UNKNOWN_TO_ADAPT = (
    "backbone", "weights", "pooling", "steps", "learning_rate", "balance_classes", "rule",
)  # fmt: skip
DIGEST_LENGTH = 16

_FREEZING = {
    "none": "every layer was trained",
    "early": "its early stages were frozen",
    "all": "it was frozen",
    "after_tuning": "its top stages were tuned on the source, before it was frozen",
}
_TRANSLATORS = {
    "tone_curves": "curves that gave them the source's shades",
    "band_gains": "a filter that gave them the source's spectrum",
    "generator": "a network that gave them the source's look",
    "restorer": "a network that took out noise and shading. Tuned stages went on learning with it",
}
_POOLINGS = {"attention": "learnt attention", "mean": "their mean", "max": "their maximum"}
_STARTS = {"pretrained": "the pretrained weights of that name", "random": "random weights"}


def methods(evaluation: Evaluation) -> Iterator[Block]:
    yield model_in_words(evaluation)
    if evaluation.labelled:
        computed = f"Metrics were computed on {evaluation.labelled}."
        yield Paragraph(" ".join([computed, *statistics(evaluation)]))


def model_in_words(evaluation: Evaluation) -> Paragraph:
    run = evaluation.run
    model = _model(run, evaluation) if run else ["Predictions were supplied as a table."]
    return Paragraph(" ".join([*model, evaluation.operating_point]))


def _model(run: Provenance, evaluation: Evaluation) -> Iterator[str]:
    card, record = run.card, run.record
    (rows, columns), modality = card.preprocessing.shape, card.preprocessing.modality
    steps = "the model's own steps" if card.preprocessing.own else f"medda's '{modality}' pipeline"
    yield (
        f"Images were prepared with {steps} at {rows} × {columns} pixels and classified with the "
        f"backbone {run.backbone}."
    )
    yield from _bags(card)
    if translator := card.architecture.translator:
        yield f"Before the backbone, the target's images passed {_TRANSLATORS[translator.kind]}."
    if card.imported:
        yield card.imported.sentence
    if record.command == "evaluate":
        yield f"The saved model (method '{card.method}') was applied unchanged."
    elif record.command == "adapt":
        yield "The run began with a saved model, which is its baseline, and had no source images."
        yield from _method(run)
        yield from _labelled_target(run)
    else:
        yield from _training(run, evaluation)
    if "adabn" in evaluation.cohort.outputs:
        yield "AdaBN is the unadapted model with the target's normalisation statistics."
    when = ", before adaptation" if run.inherits_from_source and run.is_adapted else ""
    if not card.imported:
        data = f"the source's validation data{when}"
        yield f"A temperature and a bias calibrated the model on {data}."
    if card.calibration.origin:
        yield card.calibration.origin
    elif shares := card.calibration.prevalence:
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


def _bags(card: ModelCard) -> Iterator[str]:
    settings = card.preprocessing
    if settings.whole_volume:
        yield (
            f"Volumes were averaged into slabs of {settings.slice_spacing:g} mm, where their "
            f"spacing was known and that gave no more than {settings.most_slices}."
        )
    if settings.window:
        yield f"Hounsfield units were windowed as {', '.join(settings.window)}."
    if settings.sequences:
        yield f"The channels were the sequences {', '.join(settings.sequences)}."
    if card.labelling.bag_by:
        yield f"The images of one {card.labelling.bag_by} were one case."
    if pooling := card.architecture.pooling:
        yield f"The features of a case's images were pooled by {_POOLINGS[pooling.kind]}."


def _training(run: Provenance, evaluation: Evaluation) -> Iterator[str]:
    record, used = run.record, run.cases["split"].value_counts()
    if weights := run.section("model").get("weights"):
        start = _STARTS.get(weights, "the weights in a local file")
        trained = _FREEZING[run.card.architecture.freeze]
        if rank := run.section("model").get("lora_rank"):
            trained = f"it was tuned on the source by LoRA of rank {rank}, before it was frozen"
        yield f"It started from {start}, and {trained}."
    seed = f" (seed {run.recipe['seed']})" if "seed" in run.recipe else ""
    trained = wording.counted(int(used.get("train", 0)), "source case")
    yield (
        f"The source was split by {record.source_unit or record.unit}, and training used "
        f"{trained}{seed}."
    )
    yield from _labelled_target(run)
    if run.card.architecture.is_linear_on_frozen:
        yield "The classifier was a ridge regression on its features."
    if evaluation.has_baseline and record.method != "source_only":
        is_tuned = run.card.architecture.freeze == "after_tuning"
        steps = run.section("train").get("tuning_steps" if is_tuned else "steps")
        length = f" for {int(steps):,} steps" if steps else ""
        yield f"A baseline was trained{length} without adaptation, with the same backbone and seed."
    yield from _method(run)
    if evaluation.is_internal:
        yield "The model was evaluated on the source's test split, which is internal validation."
    yield "The evaluated cases' labels played no part in training, selection or calibration."


def _labelled_target(run: Provenance) -> Iterator[str]:
    if labelled := int((run.cases["split"] == "labelled").sum()):
        cases = wording.counted(labelled, "labelled target case")
        yield f"It also used {cases}, which were not scored."


def _method(run: Provenance) -> Iterator[str]:
    """Steps are counted in the history: a recipe's are those of the source model."""
    record, train = run.record, run.section("train")
    if not run.is_adapted and record.method != "source_only":
        yield f"The method '{record.method}' was asked for, and the unadapted model was kept."
        return
    yield described(record.method)
    if run.card.architecture.is_linear_on_frozen and record.method in ("source_only", "auto"):
        return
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


def statistics(evaluation: Evaluation) -> Iterator[str]:
    cohort, bootstrap = evaluation.labelled, evaluation.bootstrap
    resamples = f"{bootstrap.resamples:,} resamples, seed {bootstrap.seed}"
    if evaluation.per_class:
        yield "Each class was set against the rest, and the results averaged with equal weight."
    if bootstrap.is_weighted:
        yield (
            f"Each {cohort.unit} was weighted by the inverse of the chance of being labelled. 95% "
            f"intervals are percentiles of a Bayesian bootstrap of whole {cohort.unit}s within the "
            f"strata ({resamples}), which allows for errors that so few labels may have missed."
        )
    elif bootstrap.clustered:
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
    classes = [one for each in evaluation.assessments.values() for one in each.classes.values()]
    if any(one.estimates[name].method == EXACT for one in classes for name in one.estimates):
        yield f"Perfect scores were given an exact bound from the number of {cohort.unit}s."
    if any(one.sparse for one in classes):
        yield (
            f"Where a figure rested on under {FEW_PATIENTS} {cohort.unit}s or on very few errors, "
            "its interval came from the counts "
            "(Wilson's, or Newcombe's for an AUC) and widened those of the figures made from it."
        )
    if evaluation.acceptance:
        yield (
            "A goal was met if its metric's one-sided 95% lower bound reached it, and missed if "
            "the upper bound fell short of it."
        )
        if not bootstrap.is_weighted:
            yield (
                "The bounds are Clopper and Pearson's, at the effective number of cases (Korn and "
                "Graubard, Survey Methodology 1998)."
            )
    if evaluation.differences:
        yield from _testing(evaluation)
    if evaluation.run:
        yield (
            "Intervals describe these trained models on cases like these; they do not include the "
            "spread between training seeds."
        )


def _testing(evaluation: Evaluation) -> Iterator[str]:
    tests = {d.test for row in evaluation.differences.values() for d in row.values() if d.test}
    if tests:
        yield (
            "Models were set against the baseline on the same cases with two-sided tests "
            f"({', '.join(sorted(tests))})."
        )
    if len(evaluation.differences) > 1:
        count = len(evaluation.differences)
        yield f"Holm's method corrected a metric's gain, but not its fall, for the {count} models."
    if evaluation.class_differences:
        yield "Each class's sensitivity was tested too, with Holm's correction for their number."
    primary, origin = evaluation.settings.primary_endpoint, ""
    if primary == ReportSettings().primary_endpoint:
        origin = ", which is medda's default"
    elif evaluation.run:
        origin = ", which was set before the run"
    yield (
        f"The primary endpoint was {wording.metric_name(primary)}{origin}. A significant fall "
        "(p < 0.05) in it, in AUC or in balanced accuracy counted as harm. So did one in a "
        "sensitivity or specificity, unless a significant gain came with it, balanced accuracy "
        "was no lower and no wanted value was lost by it, which counted as mixed. Help was a "
        "significant rise in the primary endpoint with no such fall, any wanted value met, and "
        "an AUC better than chance."
    )


def choice(evaluation: Evaluation) -> Iterator[Block]:
    run = evaluation.run
    if run is None or (made := run.record.choice) is None:
        return
    scores = [name for name in SCORES if any(name in one.scores for one in made.candidates)]
    rows: list[list[Cell]] = [
        [one.name, _outcome(one, made.chosen), *map(one.scores.get, scores)]
        for one in made.candidates
    ]
    yield Paragraph(made.reason)
    if not rows:
        return
    yield Table(
        "candidates",
        "The candidates and their label-free scores. Higher is better.",
        ["Candidate", "Outcome", *(SCORES[name] for name in scores)],
        rows,
        "No target label was used. The scores are for review; they did not rank the candidates.",
    )


def _outcome(candidate: Candidate, chosen: str) -> str:
    if candidate.name == chosen:
        return "chosen"
    return f"dropped: {candidate.dropped}" if candidate.dropped else "sound"


def training(evaluation: Evaluation) -> Iterator[Block]:
    run = evaluation.run
    if run is not None and run.history is not None:
        yield Paragraph(
            "These curves show how training went, step by step. They are for an engineer's review, "
            "and are no evidence of performance."
        )
        yield _history_gallery(run.history)


@styled
def _history_gallery(history: pd.DataFrame) -> Gallery:
    charts = []
    for number, name in enumerate(history.columns.drop("step"), start=1):
        series = history[["step", name]].dropna()
        title, meaning = trace_in_words(name)
        figure, axes = new_figure(PAGE_WIDTH / 3, 1.7)
        marker = "o" if len(series) <= MOST_MARKED_POINTS else ""
        axes.plot(series["step"], series[name], color=BLUE, linewidth=0.9, marker=marker, ms=2.5)
        axes.set(title=shortened(title, 30), xlabel="Step")
        axes.locator_params(nbins=4)
        axes.ticklabel_format(useOffset=False)
        axes.locator_params(axis="x", integer=True)
        charts.append(Chart(f"history_{number}", f"{title}. {meaning}".strip(), figure))
    return Gallery(charts, per_row=3)


def provenance(evaluation: Evaluation) -> Iterator[Block]:
    facts = {"Report made by": f"medda {version('medda')}"}
    if evaluation.run is not None:
        facts |= _run_facts(evaluation.run)
    yield Table("provenance", "How this came to be.", ["Item", "Value"], list(facts.items()))


def _run_facts(run: Provenance) -> dict[str, str]:
    record = run.record
    facts = {
        "Command": f"medda {record.command}",
        "Run on": record.created,
        "Hardware": record.hardware,
        "Software": ", ".join(f"{name} {number}" for name, number in record.packages.items()),
        "Image digests": ", ".join(
            f"{name} {digest[:DIGEST_LENGTH]}" for name, digest in record.fingerprints.items()
        ),
        "Time": ", ".join(f"{stage} {seconds:,.0f} s" for stage, seconds in record.timings.items()),
    } | {
        f"Recipe: {section}": ", ".join(_settings(_applied(run, section)))
        for section in RECIPE_SECTIONS
    }
    return {item: value for item, value in facts.items() if value}


def _applied(run: Provenance, section: str) -> dict[str, Any]:
    unknown = UNKNOWN_TO_ADAPT if run.record.command == "adapt" and section != "method" else ()
    return {key: value for key, value in run.section(section).items() if key not in unknown}


def _settings(section: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in section.items():
        if isinstance(value, Mapping):
            yield from _settings(value, f"{prefix}{key}.")
        elif value is not None:
            yield f"{prefix}{key} = {'a local file' if _names_file(key, value) else value}"


def _names_file(key: str, value: object) -> bool:
    if key == "weights":
        return value not in ("pretrained", "random")
    return key != "backbone" and any(sign in str(value) for sign in ("/", "\\", ".yaml", ".yml"))
