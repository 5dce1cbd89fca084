"""How a table of findings becomes one label for each image."""

from typing import Literal

from medda.settings import Settings


class FindingSettings(Settings):
    """For tables that code findings as 1, 0, -1 or blank, and labels that list several."""

    finding: str | None = None
    """The finding to label by: a column, or a name in the labels. Published sets default to
    pneumonia."""
    uncertain: Literal["unlabelled", "positive", "negative", "own_class"] = "unlabelled"
    """What -1 stands for."""
    blank: Literal["unlabelled", "positive", "negative"] | None = None
    """What an empty cell stands for. By default negative in CheXpert, and unlabelled elsewhere."""
    other_findings: Literal["negative", "unlabelled"] = "negative"
    """What an image with other findings only is: `unlabelled` leaves the healthy as
    the only negatives."""
