"""`seen_images.json`: lets a model that has left its run recognise the images it was made from."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

from medda.runs.versioned import Versioned

SEEN_FILE = "seen_images.json"
MARK_LENGTH = 16


class SeenImages(Versioned):
    """Salted digests of pixels. They name nobody, and mean nothing without the image itself."""

    synthetic: bool
    salt: str
    """Keeps the lists of two models from being joined."""
    labelled: tuple[str, ...] | None
    """Trained or validated on. Unknown after adapting a model that had no such list."""
    unlabelled: tuple[str, ...] = ()
    """Adapted to."""
    calibrated: tuple[str, ...] = ()
    """Their labels set the threshold or the probabilities."""

    @classmethod
    def of(cls, labelled: Sequence[str] | None, unlabelled: Sequence[str], synthetic: bool) -> Self:
        """From the images' content digests."""
        salt = short_digest(" ".join([*(labelled or ()), *unlabelled]))
        seen = cls(synthetic=synthetic, salt=salt, labelled=None).adapted_to(unlabelled)
        marks = None if labelled is None else tuple(sorted(set(seen.marks(labelled))))
        return seen.model_copy(update={"labelled": marks})

    @classmethod
    def beside(cls, model: Path) -> Self | None:
        """Those of the model in this folder. Format 1 has none."""
        return cls.read(model / SEEN_FILE) if (model / SEEN_FILE).exists() else None

    def marks(self, digests: Iterable[str]) -> list[str]:
        return [short_digest(self.salt + digest) for digest in digests]

    def calibrated_on(self, digests: Iterable[str]) -> Self:
        marks = tuple(sorted({*self.calibrated, *self.marks(digests)}))
        return self.model_copy(update={"calibrated": marks})

    def trained_on(self, digests: Iterable[str]) -> Self:
        if self.labelled is None:  # A list of these alone would pass for all.
            return self.calibrated_on(digests)
        marks = tuple(sorted({*self.labelled, *self.marks(digests)}))
        return self.model_copy(update={"labelled": marks})

    def adapted_to(self, digests: Iterable[str]) -> Self:
        marks = tuple(sorted({*self.unlabelled, *self.marks(digests)}))
        return self.model_copy(update={"unlabelled": marks})


def short_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:MARK_LENGTH]
