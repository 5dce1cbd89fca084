"""The `report:` section of a recipe."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal, get_args

from pydantic import Field, field_validator

from medda.errors import InputError, unknown_name
from medda.settings import Settings

Endpoint = Literal["auc", "sensitivity", "specificity", "accuracy", "balanced_accuracy"]
Goals = Mapping[str, float | str] | Iterable[str]
"""The least acceptable value by metric, or the `METRIC=VALUE` strings of `--goal`."""

GOAL_METRICS = (*get_args(Endpoint), "ppv", "npv")


class ReportSettings(Settings):
    """How the results are judged. Choose these before seeing any."""

    primary_endpoint: Endpoint = "auc"
    """The metric that must rise significantly for the verdict to be "helped"."""
    goals: dict[str, float] = {}
    """The least acceptable value by metric, such as `{sensitivity: 0.9}`. Among several classes,
    `sensitivity:CLASS` is one class's."""
    title: str | None = None
    """The report's heading."""
    intended_use: str | None = None
    """What the model is for, in whom, and who acts on its result."""
    model_name: str | None = None
    """What the report calls the model."""
    site_name: str | None = None
    """The hospital of the evaluated cases, where no `site` column names it."""
    source_name: str | None = None
    """The same for the hospital that the model was developed at."""
    smallest_group: int = Field(default=10, ge=1)
    """A subgroup with fewer patients is neither named nor counted."""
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

    @field_validator("goals", mode="before")
    @classmethod
    def _read_goals(cls, given: Any) -> dict[str, float]:
        if not isinstance(given, Mapping | list | tuple | str):
            raise ValueError("write them like {sensitivity: 0.9}.")
        return parse_goals(given)


def parse_goals(given: Goals) -> dict[str, float]:
    if isinstance(given, Mapping):
        given = [f"{metric}={value}" for metric, value in given.items()]
    goals: dict[str, float] = {}
    for text in map(str, [given] if isinstance(given, str) else given):
        if not (match := re.fullmatch(r"(.+?)(?:>?=|≥)\s*(\d*[.,]?\d+)\s*(%?)", text.strip())):
            raise InputError(f"Write the goal '{text}' as METRIC=VALUE, such as sensitivity=0.9.")
        metric, colon, finding = (part.strip() for part in match[1].partition(":"))
        if (metric := re.sub("[ -]", "_", metric.lower())) not in GOAL_METRICS:
            raise InputError(
                f"In the goal '{text}': {unknown_name('metric', metric, GOAL_METRICS)}"
            )
        if not 0 < (value := float(match[2].replace(",", ".")) / (100 if match[3] else 1)) < 1:
            raise InputError(f"The goal '{text}' must lie between 0 and 1, such as 0.9 or 90%.")
        if goals.setdefault(metric + colon + finding, value) != value:
            raise InputError(f"Two goals are given for {metric}. Keep one.")
    return goals
