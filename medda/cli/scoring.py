"""The commands that use a finished model, or its predictions."""

from collections.abc import Callable
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option, echo
from typer.models import OptionInfo

import medda
from medda.cli.options import (
    AnyImage,
    Column,
    Device,
    Formats,
    Model,
    MoreSteps,
    OtherPatients,
    Site,
)
from medda.cli.summary import print_summary
from medda.reporting.formats import DEFAULT_FORMATS

Goal = Annotated[
    list[str] | None,
    Option(
        metavar="METRIC=VALUE",
        help="The least acceptable value, such as sensitivity=0.9. Repeatable.",
    ),
]
Labels = Annotated[
    Path | None, Option(help="A filled worklist, or another table of labels for these scores.")
]
DecisionFolder = Annotated[
    Path | None, Option(help="Decide as in this folder that `medda calibrate` wrote.")
]
Finding = Annotated[
    str | None, Option(metavar="NAME", help="Of several findings, take only this one.")
]
PRESENTATION = {
    "title": Annotated[str | None, Option(help="The report's heading.")],
    "intended_use": Annotated[str | None, Option(help="What the model is for, for page one.")],
    "model_name": Annotated[str | None, Option(help="What the report calls the model.")],
    "site_name": Annotated[str | None, Option(help="The hospital, where no site column names it.")],
    "source_name": Annotated[
        str | None, Option(help="The hospital that the model was developed at.")
    ],
    "smallest_group": Annotated[
        int | None,
        Option(help="The fewest patients of a subgroup that is shown.", show_default="10"),
    ],
}


def _with_presentation(command: Callable[..., None]) -> Callable[..., None]:
    """Spell out its `**presentation` for Typer."""
    *own, _ = signature(command).parameters.values()
    shared = (
        Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=option)
        for name, option in PRESENTATION.items()
    )
    vars(command)["__signature__"] = Signature([*own, *shared])
    return command


def predict(
    model: Model,
    images: Annotated[list[Path], Argument(help="Image files, folders or manifests.")],
    out: Annotated[Path, Option(help="The CSV file to write.")],
    site: Site = None,
    dicom_sr: Annotated[
        Path | None,
        Option(help="Also write a DICOM structured report per study here. They name the patient."),
    ] = None,
    column: Column = None,
    device: Device = "auto",
    precision: Annotated[
        str,
        Option(help="auto, float32 or bf16. By default bf16 for 1,000 cases or more, on a CPU."),
    ] = "auto",
    any_image: AnyImage = False,
) -> None:
    """Write a model's probabilities and decisions for any images.

    Images that cannot be read are listed, the rest are scored, and the exit status is 2.
    """
    table = medda.predict(
        model,
        images,
        out=out,
        site=site,
        dicom_sr=dicom_sr,
        columns=column,
        device=device,
        precision=precision,
        any_image=any_image,
    )
    outcomes = table["prediction"].replace("", "not for this model").str.split("|").explode()
    counts = ", ".join(f"{n:,} {name}" for name, n in outcomes.value_counts().items())
    echo(f"Wrote {out}: {counts}.")


@_with_presentation
def evaluate(
    model: Model,
    data: Annotated[Path, Argument(help="Class folders, or a manifest with labels.")],
    out: Annotated[Path, Option(help="A new folder for the results.")],
    site: Site = None,
    column: Column = None,
    device: Device = "auto",
    exclude_seen: Annotated[
        bool,
        Option(
            "--exclude-seen", help="Leave out the images and patients that the model learnt from."
        ),
    ] = False,
    other_patients: OtherPatients = False,
    any_image: AnyImage = False,
    formats: Formats = None,
    goal: Goal = None,
    **presentation: Any,
) -> None:
    """Score a model on labelled images, at its stored threshold."""
    report = medda.evaluate(
        model,
        data,
        out=out,
        site=site,
        columns=column,
        device=device,
        exclude_seen=exclude_seen,
        formats=formats or DEFAULT_FORMATS,
        goals=goal or (),
        other_patients=other_patients,
        any_image=any_image,
        **presentation,
    )
    print_summary(report)
    echo(f"The report is {out / 'report.html'}")


def _table_option(text: str) -> OptionInfo:
    option: OptionInfo = Option(help=f"{text} For a table only.")
    return option


@_with_presentation
def report(
    predictions: Annotated[
        Path, Argument(help="A run folder, a table of predictions, or a filled worklist.")
    ],
    out: Annotated[Path, Option(help="A new folder for the report.")],
    formats: Formats = None,
    goal: Goal = None,
    labels: Labels = None,
    decision: DecisionFolder = None,
    finding: Finding = None,
    baseline: Annotated[
        Path | None, Option(help="Another model's table of the same cases, to compare with.")
    ] = None,
    subgroup: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="A column to break results down by. Repeatable."),
    ] = None,
    prevalence: Annotated[
        float | None, Option(help="Also give PPV and NPV at this prevalence.")
    ] = None,
    resamples: Annotated[
        int | None, Option(help="Bootstrap resamples.", show_default="2000")
    ] = None,
    gradcam: Annotated[
        bool,
        Option("--gradcam", help="Show a run's most confident errors. Adds patient images."),
    ] = False,
    key_images: Annotated[
        bool,
        Option("--key-images", help="Show which slices or views decided. Adds patient images."),
    ] = False,
    device: Device = "auto",
    positive: Annotated[str | None, _table_option("The positive class of two.")] = None,
    threshold: Annotated[float | None, _table_option("The lowest positive score.")] = None,
    primary_endpoint: Annotated[
        str | None, _table_option("The metric that decides the verdict; auc unless given.")
    ] = None,
    column: Column = None,
    label_column: Annotated[str | None, _table_option("Short for --column label=NAME.")] = None,
    score_column: Annotated[str | None, _table_option("Short for --column score=NAME.")] = None,
    prediction_column: Annotated[
        str | None, _table_option("Short for --column prediction=NAME.")
    ] = None,
    patient_column: Annotated[str | None, _table_option("Short for --column patient=NAME.")] = None,
    **presentation: Any,
) -> None:
    """Write the clinical report of a run, or of any model's predictions."""
    document = medda.report(
        predictions,
        out=out,
        formats=formats or DEFAULT_FORMATS,
        baseline=baseline,
        positive=positive,
        threshold=threshold,
        primary_endpoint=primary_endpoint,
        columns=column,
        label_column=label_column,
        score_column=score_column,
        prediction_column=prediction_column,
        patient_column=patient_column,
        subgroups=subgroup or (),
        prevalence=prevalence,
        resamples=resamples,
        labels=labels,
        decision=decision,
        finding=finding,
        goals=goal or (),
        gradcam=gradcam,
        key_images=key_images,
        device=device,
        **presentation,
    )
    print_summary(document)
    echo(f"\nWrote the report to {out}")


def stress(
    model: Annotated[Path, Argument(help="A run folder, or its model/ folder.")],
    data: Annotated[Path, Argument(help="Labelled images: class folders or a manifest.")],
    out: Annotated[Path, Option(help="A new folder for the report and its tables.")],
    more: MoreSteps = None,
    formats: Formats = None,
    corruptions: Annotated[
        list[str] | None,
        Option(
            "--with",
            metavar="NAME...",
            help="Generators, each at all severities or as NAME:SEVERITY. By default, all that "
            "suit the model's modality.",
        ),
    ] = None,
    against: Annotated[
        Path | None, Option(help="A second model to set beside it, such as RUN/baseline.")
    ] = None,
    floor: Annotated[
        list[str] | None,
        Option(
            metavar="VALUE",
            help="The least acceptable value: one number for AUC, sensitivity and specificity, "
            "or METRIC=VALUE. Repeatable. 0.8 by default.",
        ),
    ] = None,
    site: Annotated[
        str | None,
        Option(help="Whose normalisation statistics MODEL uses: source or target."),
    ] = None,
    seed: Annotated[int, Option(help="For the corruptions and the intervals.")] = 0,
    column: Column = None,
    device: Device = "auto",
    other_patients: OtherPatients = False,
) -> None:
    """Find how much simulated scanner shift a model takes before it breaks."""
    if more and not corruptions:
        raise BadParameter(f"Unexpected argument '{more[0]}'. Generators follow --with.")
    result = medda.stress(
        model,
        data,
        out=out,
        formats=formats or DEFAULT_FORMATS,
        corruptions=[*(corruptions or []), *(more or [])],
        against=against,
        floor=floor or (),
        site=site,
        seed=seed,
        columns=column,
        device=device,
        other_patients=other_patients,
    )
    print_summary(result.report)
    echo(f"\nWrote the report to {out}")


def export(
    model: Annotated[Path, Argument(help="A run folder, or its model/ folder.")],
    format: Annotated[str, Option(help="onnx, bundle (MONAI's), or state_dict.")],
    out: Annotated[Path, Option(help="The new ONNX file, or the new bundle folder.")],
    site: Annotated[
        str | None,
        Option(help="Whose statistics to use, source or target. Default: the adapted site."),
    ] = None,
) -> None:
    """Write a model as ONNX or as a MONAI bundle."""
    exported = medda.export(model, format, out, site)
    echo(f"Wrote {exported.path}\n{exported.description}")
