"""Two made-up hospitals' chest X-rays, as DICOM files, for trying medda without any data."""

import logging
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from filelock import FileLock
from pydicom import Dataset
from pydicom.uid import ComputedRadiographyImageStorage, generate_uid

from medda.data.phantom_chest import Anatomy, draw_chest
from medda.files import cache_folder, cache_is_unusable, require_unused, writing
from medda.progress import track
from medda.scanner.virtual import SIMULATION_VERSION, VirtualScanner
from medda.tables import write_csv

PHANTOM_VERSION = 3
"""Raise it when the images change, so that cached copies are not reused."""

NOTICE = "SYNTHETIC: drawn by medda. Not a patient, and not for clinical use."
OPACITY_RANGE = 0.045, 0.32
"""Drawn evenly on a logarithmic scale, so that many opacities are subtle."""
BITS = 12

log = logging.getLogger(__name__)


class Phantom(NamedTuple):
    """Each site's folder of class folders, NORMAL and PNEUMONIA."""

    source: Path
    target: Path

    @property
    def manifest(self) -> Path:
        """Both sites in one table: path, label, patient, site, sex and age."""
        return self.source.parent / "manifest.csv"


@dataclass(frozen=True)
class _Site:
    letter: str
    kvp: int
    scanner: tuple[str, ...]

    @property
    def name(self) -> str:
        return f"SYNTHETIC site {self.letter}"


SOURCE = _Site("A", 120, ("gaussian_noise:sigma=0.008",))
TARGET = _Site("B", 90, ("blur:sigma_percent=0.4", "gamma:gamma=1.6", "gaussian_noise:sigma=0.06"))


@dataclass(frozen=True)
class _Exposure:
    name: str
    patient: str
    sex: str
    age: int
    label: str
    pixels: np.ndarray


def write_phantom(
    folder: str | Path,
    *,
    source_images: int = 900,
    target_images: int = 400,
    size: int = 160,
    seed: int = 0,
) -> Phantom:
    """Write both sites into a new folder. The same arguments give the same bytes."""
    root = require_unused(Path(folder))
    phantom = _phantom_in(root)
    rows = []
    for site, home, total in (
        (SOURCE, phantom.source, source_images),
        (TARGET, phantom.target, target_images),
    ):
        exposures = islice(_exposures(site, size, seed), total)
        for exposure in track(exposures, f"Drawing {site.name}", total=total):
            path = home / exposure.label / f"{exposure.name}.dcm"
            path.parent.mkdir(parents=True, exist_ok=True)
            _as_dicom(exposure, site, f"{seed}/{size}").save_as(path, enforce_file_format=True)
            rows.append(
                {
                    "path": path.relative_to(root).as_posix(),
                    "label": exposure.label,
                    "patient": exposure.patient,
                    "site": site.name,
                    "sex": exposure.sex,
                    "age": exposure.age,
                }
            )
    write_csv(pd.DataFrame(rows), phantom.manifest)
    return phantom


def cached_phantom() -> Phantom:
    """The default phantom, drawn on first use. It appears in the cache whole or not at all."""
    root = cache_folder("phantom") / f"SYNTHETIC-{PHANTOM_VERSION}.{SIMULATION_VERSION}"
    unfinished = root.with_name("unfinished")
    with FileLock(root.with_name("lock")):
        if not _phantom_in(root).manifest.exists():
            log.info("Drawing the SYNTHETIC chest phantom in %s", root)
            for leftover in (unfinished, root):
                shutil.rmtree(leftover, ignore_errors=True)
            try:
                with writing(unfinished):
                    write_phantom(unfinished)
            except OSError as error:
                shutil.rmtree(unfinished, ignore_errors=True)
                raise cache_is_unusable(root.parent, error) from error
            unfinished.rename(root)
    return _phantom_in(root)


def _phantom_in(root: Path) -> Phantom:
    return Phantom(root / "source", root / "target")


def _exposures(site: _Site, size: int, seed: int) -> Iterator[_Exposure]:
    """Endless patients, of whom about a quarter come back for more images."""
    scanner = VirtualScanner(site.scanner, seed)
    for number in count(1):
        rng = np.random.default_rng([seed, ord(site.letter), number])
        patient, anatomy = f"SYNTHETIC-{site.letter}{number:04}", Anatomy.draw(rng)
        sex, age = str(rng.choice(["F", "M"])), int(rng.integers(18, 90))
        # Alternating gives even the smallest phantom both classes.
        label = "PNEUMONIA" if number % 2 else "NORMAL"
        for visit in range(rng.choice([1, 2, 3], p=[0.75, 0.18, 0.07])):
            name = f"{patient}-{visit + 1}"
            opacity = np.exp(rng.uniform(*np.log(OPACITY_RANGE))) if label == "PNEUMONIA" else 0
            chest = draw_chest(anatomy, opacity, size, rng)
            yield _Exposure(name, patient, sex, age, label, scanner(chest[None, None], name)[0, 0])


def _as_dicom(exposure: _Exposure, site: _Site, edition: str) -> Dataset:
    dataset = Dataset()
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"):
        identity = f"medda phantom {PHANTOM_VERSION}/{edition}/{exposure.name}/{keyword}"
        setattr(dataset, keyword, generate_uid(entropy_srcs=[identity]))
    dataset.SOPClassUID = ComputedRadiographyImageStorage
    dataset.ImageType = ["DERIVED", "SECONDARY"]
    dataset.SyntheticData = "YES"
    dataset.ImageComments = NOTICE
    dataset.PatientName = "SYNTHETIC^PHANTOM"
    dataset.PatientID = exposure.patient
    dataset.PatientSex = exposure.sex
    dataset.PatientAge = f"{exposure.age:03}Y"
    dataset.InstitutionName = site.name
    dataset.Manufacturer = f"SYNTHETIC scanner {site.letter}"
    dataset.Modality = "CR"
    dataset.BodyPartExamined = "CHEST"
    dataset.ViewPosition = "PA"
    dataset.KVP = site.kvp
    dataset.PixelSpacing = [round(400 / len(exposure.pixels), 3)] * 2
    dataset.WindowCenter, dataset.WindowWidth = 2 ** (BITS - 1), 2**BITS
    stored = np.rint(exposure.pixels * (2**BITS - 1)).astype(np.uint16)
    dataset.set_pixel_data(stored, "MONOCHROME2", BITS, generate_instance_uid=False)
    return dataset
