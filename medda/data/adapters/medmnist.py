"""MedMNIST (Yang et al., Sci Data 2023): one `.npz` with images and labels for each split."""

from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from medda.data.adapters import Adapter, nih
from medda.data.adapters.published import files_named
from medda.data.cases import Cases
from medda.data.findings import OTHER_FINDING, choose_finding, label_finding, refuse_findings
from medda.errors import InputError, some_of
from medda.imaging.archives import array_shapes
from medda.imaging.refs import ImageRef
from medda.imaging.scan import DecodingError
from medda.recipe.findings import FindingSettings

ARCHIVE = r".*mnist.*\.npz"
CLASS_NAMES = {
    "pneumoniamnist": ("normal", "pneumonia"),
    "dermamnist": ("akiec", "bcc", "bkl", "df", "mel", "nv", "vasc"),
    "breastmnist": ("malignant", "normal or benign"),
}
"""The other archives' classes go by their numbers."""


def recognises(path: Path) -> bool:
    return (path.is_file() and path.suffix.lower() == ".npz") or bool(files_named(path, ARCHIVE))


def read(path: Path, findings: FindingSettings) -> Cases:
    archives = [path] if path.is_file() else files_named(path, ARCHIVE)
    if len(archives) != 1:
        found = some_of([archive.name for archive in archives]) or "no MedMNIST archive"
        raise InputError(f"{path} holds {found}. Give the path of one .npz file.")
    [archive] = archives
    by_split = _read_labels(archive)
    places = [(split, index) for split, rows in by_split.items() for index in range(len(rows))]
    refs = [ImageRef((archive,), f"{split}_images/{index}") for split, index in places]
    dataset = archive.stem.lower().partition("_")[0]
    numbers, notes = np.concatenate(list(by_split.values())), []
    if numbers.shape[1] == len(nih.FINDINGS):
        labels, note = _label_chest_finding(numbers, findings)
        notes.append(note)
    else:
        refuse_findings(findings, archive)
        names = dict(enumerate(CLASS_NAMES.get(dataset, ())))
        labels = pd.Series([names.get(number, str(number)) for number in numbers[:, 0].tolist()])
    splits = [split for split, _ in places]
    return Cases.build(refs, {"label": labels, "split": splits}, notes=notes)


def _read_labels(archive: Path) -> dict[str, NDArray[np.int64]]:
    try:
        array_shapes(archive)  # NumPy would set aside whatever a header announces.
        with np.load(archive, allow_pickle=False) as arrays:
            by_split = {
                split: np.column_stack([arrays[f"{split}_labels"]]).astype(np.int64)
                for split in ("train", "val", "test")
                if f"{split}_images" in arrays
            }
    except DecodingError as error:
        raise InputError(f"{archive} cannot be read: {error}.") from error
    except (BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{archive} is damaged or not from MedMNIST. Fetch it again.") from error
    widths = {labels.shape[1] for labels in by_split.values()}
    if widths not in ({1}, {len(nih.FINDINGS)}):
        raise InputError(
            f"{archive} is not laid out like MedMNIST. It needs train_images, and train_labels "
            "with one class number for each image; or the same for val or test."
        )
    return by_split


def _label_chest_finding(
    flags: NDArray[np.int64], findings: FindingSettings
) -> tuple[pd.Series, str]:
    """ChestMNIST has a column for each finding of the NIH set."""
    finding = choose_finding(findings, nih.FINDINGS)
    has_finding = flags[:, nih.FINDINGS.index(finding)] == 1
    codes = np.select([has_finding, flags.any(axis=1)], ["1", OTHER_FINDING], "0")
    return label_finding(pd.Series(codes), finding, findings)


ADAPTER = Adapter(recognises, read)
