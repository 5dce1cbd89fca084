"""`corrupt`: write a copy of the data as a simulated scanner would have made it."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from medda.cores import in_threads
from medda.data.cases import Cases
from medda.data.identities import person_key
from medda.data.sources import read_cases
from medda.data.sources.headers import read_headers, with_headers
from medda.errors import InputError, some_of
from medda.files import new_folder, require_unused
from medda.imaging.discovery import find_images
from medda.imaging.refs import ImageRef, file_bytes
from medda.imaging.scan import DecodingError, UnreadableImageError
from medda.names import NamedColumns
from medda.progress import track
from medda.scanner.profile import ScannerLike
from medda.scanner.virtual import VirtualScanner
from medda.tables import write_csv
from medda.workflows.objects import takes_objects


@dataclass(frozen=True)
class Corrupted:
    """Where the copy lies, and how many cases it holds."""

    folder: Path
    cases: int

    @property
    def manifest(self) -> Path:
        """The copies, with their originals' labels, patients and other columns."""
        return self.folder / "manifest.csv"

    @property
    def parameters(self) -> Path:
        """A row for each case and step: its physical parameters and what was drawn."""
        return self.folder / "parameters.csv"


@takes_objects(images=["data"])
def corrupt(
    data: str | Path,
    scanner: ScannerLike,
    *,
    out: str | Path,
    seed: int = 0,
    columns: NamedColumns = None,
) -> Corrupted:
    """Copy `data` to `out` in the same layout and formats, through a profile or chain of steps.

    The copy appears only when it is complete. Its images' headers name nobody, but its paths and
    its manifest are the original's.
    """
    virtual = VirtualScanner(scanner, seed)
    place, folder = Path(data).expanduser().resolve(), require_unused(Path(out))
    if folder.resolve().is_relative_to(place):
        raise InputError(
            f"{folder} is inside {place}, where the copies would pass for originals. "
            "Choose an --out elsewhere."
        )
    cases = read_cases(place, columns=columns)
    base = place if place.is_dir() else place.parent
    root = Path(os.path.commonpath([base, *(ref.files[0].parent for ref in cases.refs)]))
    with new_folder(folder) as scratch:
        draft = Corrupted(scratch, len(cases))
        digests = _copy_all(cases, root, draft.folder, virtual)
        names = _names_of_copies(cases, root, draft.folder)
        known = {name: cells for name, cells in cases.known_columns().items() if any(cells)}
        write_csv(pd.DataFrame({"path": names, **known}), draft.manifest)
        write_csv(pd.DataFrame(_parameter_rows(names, digests, virtual)), draft.parameters)
    return Corrupted(folder, len(cases))


def _copy_all(cases: Cases, root: Path, folder: Path, scanner: VirtualScanner) -> list[list[str]]:
    from medda.scanner.copies import copy_case

    def copy(case: tuple[ImageRef, str]) -> list[str] | str:
        """Its digests, or what is wrong with it."""
        ref, patient = case
        copy_of = {path: folder / path.relative_to(root) for path in ref.files}
        try:
            return copy_case(ref, copy_of, scanner, patient)
        except UnreadableImageError as error:
            return f"{error.name}: {error.reason}"
        except DecodingError as error:
            return f"{ref.name}: {error}"

    with_patients = zip(cases.refs, _patient_ids(cases), strict=True)
    copies = in_threads(copy, with_patients, lambda case: file_bytes(case[0]))
    outcomes = list(track(copies, "Corrupting", total=len(cases)))
    if problems := [one for one in outcomes if isinstance(one, str)]:
        listing = some_of(list(dict.fromkeys(problems)), 20, "\n  ")
        raise InputError(f"Nothing was written. Repair or remove these images:\n  {listing}")
    return [one for one in outcomes if isinstance(one, list)]


def _patient_ids(cases: Cases) -> list[str]:
    """Each copy's PatientID. A placeholder gets no pseudonym, which would pass for a person."""
    stated = with_headers(Cases.build(cases.refs, {})).known_columns()["patient"]
    synthetic = read_headers(cases.refs, ["SyntheticData"])["SyntheticData"] == "YES"
    return stated.where(synthetic, stated.map(person_key)).tolist()


def _names_of_copies(cases: Cases, root: Path, folder: Path) -> list[str]:
    """Paths relative to the manifest. A series may be named by its UID, which has changed."""
    has_series = any(len(ref.files) > 1 for ref in cases.refs)
    found = {ref.files[0]: ref for ref in find_images(folder).images} if has_series else {}
    names = []
    for ref in cases.refs:
        first = folder / ref.files[0].relative_to(root)
        copy = found[first] if len(ref.files) > 1 else ImageRef((first,), ref.item)
        files = tuple(path.relative_to(folder) for path in copy.files)
        names.append(Path(ImageRef(files, copy.item).name).as_posix())
    return names


def _parameter_rows(
    names: list[str], digests: list[list[str]], scanner: VirtualScanner
) -> Iterator[dict[str, object]]:
    steps = [json.dumps(step) for step in scanner.steps]
    for name, volumes in zip(names, digests, strict=True):
        for volume, digest in enumerate(volumes):
            for step, drawn in zip(steps, scanner.draw(digest), strict=True):
                yield {"path": name, "volume": volume, "step": step, "drawn": json.dumps(drawn)}
