"""The layout of a comparison's folder."""

from pathlib import Path
from typing import NamedTuple

from medda.runs.folder import RunFolder
from medda.runs.versioned import FORMAT_VERSION, read_document


class Trial(NamedTuple):
    """One run of a comparison."""

    task: str
    method: str
    seed: int
    root: Path

    @property
    def folder(self) -> RunFolder:
        return RunFolder(self.root)

    @property
    def is_from_earlier_release(self) -> bool:
        return bool(read_document(self.folder.record)["format_version"] < FORMAT_VERSION)

    def finished_seed(self) -> RunFolder | None:
        """A finished run of this task and method, with any seed."""
        folders = map(RunFolder, sorted(self.root.parent.glob("seed-*")))
        return next((folder for folder in folders if folder.is_finished), None)

    @property
    def embedding(self) -> Path:
        """t-SNE places of source and target cases: `x, y, site, label`. For the first seed."""
        return self.root / "embedding.csv"

    @property
    def checkup_predictions(self) -> Path:
        """With `--oracle`: a file per checkup, of the class predicted for each evaluated case."""
        return self.root / "checkup_predictions"
