"""Where one case's pixels are stored."""

from dataclasses import dataclass
from pathlib import Path

from medda.imaging.formats import other_half


@dataclass(frozen=True)
class ImageRef:
    """One image or volume: a file, the files of a DICOM series, or an entry of an archive."""

    files: tuple[Path, ...]
    item: str | None = None
    """The entry of an `.npz` archive (`train_images/12`), or a series that shares its folder."""

    @property
    def name(self) -> str:
        """What tables and messages call it: the file or the series' folder, and the item."""
        place = self.files[0] if len(self.files) == 1 else self.files[0].parent
        return str(place) if self.item is None else f"{place}#{self.item}"

    @property
    def all_files(self) -> tuple[Path, ...]:
        """Every file that the pixels depend on: with an `.img`, its `.hdr` too."""
        other = other_half(self.files[0])
        return (*self.files, other) if other else self.files
