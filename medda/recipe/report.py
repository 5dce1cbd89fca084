"""The `report:` section of a recipe."""

from typing import Literal

from pydantic import Field

from medda.settings import Settings

Endpoint = Literal["auc", "sensitivity", "specificity", "accuracy", "balanced_accuracy"]


class ReportSettings(Settings):
    """How the results are judged. Choose these before seeing any."""

    primary_endpoint: Endpoint = "auc"
    """The metric that must rise significantly for the verdict to be "helped"."""
    subgroups: tuple[str, ...] = ()
    """Columns to break the results down by, besides site, scanner, sex and age."""
    prevalence: float | None = Field(default=None, gt=0, lt=1)
    """With two classes, also give PPV and NPV at this prevalence of the positive class."""
    fixed_specificity: float = Field(default=0.9, gt=0, lt=1)
    """The specificity at which the exploratory sensitivity is read off the ROC curve."""
    fixed_sensitivity: float = Field(default=0.9, gt=0, lt=1)
    """The sensitivity at which the exploratory specificity is read off the ROC curve."""
    resamples: int = Field(default=2000, ge=200, le=20_000)
    """How many bootstrap resamples stand behind an interval."""
