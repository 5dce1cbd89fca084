"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

_IMAGES = "class folders, a flat folder or a manifest"
FORMATS = "Any of html, pdf, xlsx, csv, json, markdown, latex and svg; or all."
RECIPE = "A YAML file, or a name from `medda list recipes`."

Recipe = Annotated[str, Option(help=RECIPE)]
# Text, not Path: an unset shell variable must not turn into the working folder.
Data = Annotated[str | None, Option(metavar="DIR", help="The root of the recipe's dataset.")]
Source = Annotated[str | None, Option(metavar="PATH", help=f"Labelled images: {_IMAGES}.")]
Target = Annotated[str | None, Option(metavar="PATH", help=f"Images to adapt to: {_IMAGES}.")]
Test = Annotated[
    str | None, Option(metavar="PATH", help="Other images of the target site, to score.")
]
Overrides = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable.")
]
Column = Annotated[
    list[str] | None,
    Option(
        "--column",
        metavar="ROLE=NAME",
        help="A table's own name for a column, such as label=diagnosis. Repeatable.",
    ),
]
RunOut = Annotated[Path | None, Option(help="The run folder. By default a new one under runs/.")]
Resume = Annotated[bool, Option("--resume", help="Go on with an interrupted run.")]
Model = Annotated[Path, Argument(help="A run folder, or its model/ folder.")]
Site = Annotated[
    str | None,
    Option(help="Whose normalisation statistics to use: source or target. By default the model's."),
]
OtherPatients = Annotated[
    bool,
    Option("--other-patients", help="Identifiers equal to the training data's are other people's."),
]
AnyImage = Annotated[
    bool, Option("--any-image", help="Decide even for an image of another kind than the model's.")
]
Device = Annotated[str, Option(help="auto, cpu, cuda or mps. By default a GPU, if there is one.")]
Formats = Annotated[
    list[str] | None, Option("--format", metavar="NAME,...", help=FORMATS, show_default="html,json")
]
MoreSteps = Annotated[list[str] | None, Argument(hidden=True, metavar="STEP")]
"""An option takes one value, so the rest of `--with a b c` arrives as arguments."""
