"""`audit.json`: counts and scores, free of patient identifiers and file names."""

from medda.runs.record import Unit
from medda.runs.versioned import Versioned
from medda.settings import Settings


class Part(Settings):
    """One split of one set, or a whole set that has no splits."""

    name: str
    images: int
    patients: int | None
    """None where no patient or lesion is known."""
    unreadable: int
    constant: int


class Overlap(Settings):
    """What `part` has in common with `other`."""

    part: str
    other: str
    patients: int
    images_of_those_patients: int
    """In `part`."""
    images_with_a_copy: int
    """Images of `part` that have a copy in `other`."""


class Patients(Settings):
    in_several_parts: int
    at_several_sites: int
    namesakes: int
    """Identifiers that occur in two datasets, and were taken as different people."""


class Duplicates(Settings):
    groups: int
    images: int
    """All the members of those groups."""
    exact: int
    """Those of them whose decoded pixels equal another's."""
    in_several_parts: int
    at_several_sites: int
    largest_group: int


class Conflict(Settings):
    """Groups of copies that carry these different labels."""

    labels: tuple[str, ...]
    groups: int
    images: int


class Balance(Settings):
    place: str
    """The part and the site, in words."""
    part: str
    site: str
    counts: dict[str, int]
    """Readable images by class."""
    unlabelled: int


class Shortcut(Settings):
    """How well one fact about an image predicts its label."""

    feature: str
    label: str
    """The class that it most surely tells from the rest."""
    auc: float
    predicts: bool


class AuditResults(Versioned):
    images: int
    unit: Unit
    findings: tuple[str, ...] = ()
    """One sentence for each problem; empty when the audit found none."""
    limits: tuple[str, ...] = ()
    """What could not be checked, or was assumed."""
    parts: tuple[Part, ...]
    patients: Patients
    overlaps: tuple[Overlap, ...]
    duplicates: Duplicates
    conflicts: tuple[Conflict, ...]
    classes: tuple[str, ...]
    balance: tuple[Balance, ...]
    shortcuts: tuple[Shortcut, ...]
    notes: tuple[str, ...]
    """What was decided or left out in reading the sets."""
