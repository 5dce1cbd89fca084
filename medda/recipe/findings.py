"""How a table of findings becomes one label for each image."""

from typing import Literal

from medda.settings import Settings


class FindingSettings(Settings):
    """For NIH, CheXpert, ChestMNIST and manifests that code findings as 1, 0, -1 or blank."""

    finding: str | None = None
    """The finding, or a manifest's column, to label by. Published sets default to pneumonia."""
    uncertain: Literal["unlabelled", "positive", "negative", "own_class"] = "unlabelled"
    """What -1 stands for."""
    blank: Literal["unlabelled", "positive", "negative"] | None = None
    """What an empty cell stands for. By default negative in CheXpert, and unlabelled elsewhere."""
    other_findings: Literal["negative", "unlabelled"] = "negative"
    """In published sets, what an image with other findings only is: `unlabelled` leaves the
    healthy as the only negatives."""
