"""Where the public datasets are and on what terms, and fetching those that are open."""

import logging
import shutil
from importlib.metadata import version
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from zipfile import ZipFile

import pooch
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

from medda.errors import MeddaError
from medda.files import new_folder
from medda.imaging.discovery import is_clutter
from medda.progress import track

CHUNK_BYTES = 2**20

log = logging.getLogger(__name__)


class RemoteFile(NamedTuple):
    name: str
    address: str
    checksum: str


class OpenDataset(NamedTuple):
    """A set with an open address and a checksum."""

    credit: str
    licence: str
    folder: str
    """The default name of its folder. An archive's own folder of this name is not repeated."""
    files: tuple[RemoteFile, ...]
    recipe: str
    overrides: tuple[str, ...] = ()
    """What the recipe needs to be told for this set."""


def _medmnist(name: str, md5: str, licence: str, *overrides: str) -> OpenDataset:
    file = f"{name}_224.npz"
    address = f"https://zenodo.org/records/10519652/files/{file}?download=1"
    return OpenDataset(
        "MedMNIST: Yang et al., Scientific Data 2023",
        licence,
        name,
        (RemoteFile(file, address, f"md5:{md5}"),),
        "pneumonia_dsan.yaml",
        ("data.dataset=medmnist", *overrides),
    )


_DATAVERSE = "https://dataverse.harvard.edu/api/access/datafile"
_ATTRIBUTION = "CC BY 4.0 (credit the authors)"
_NON_COMMERCIAL = "CC BY-NC 4.0 (credit the authors; no commercial use)"

OPEN_DATASETS = {
    "kermany": OpenDataset(
        "Kermany et al., Cell 2018",
        _ATTRIBUTION,
        "chest_xray",
        (
            RemoteFile(
                "ChestXRay2017.zip",
                "https://data.mendeley.com/public-files/datasets/rscbjbr9sj/files/"
                "f12eaf6d-6023-432f-acc9-80c9d7393433/file_downloaded",
                "sha256:13efc055629733dbab07877f8b3c9f81097840dbcdaa326a8542322c2281ce36",
            ),
        ),
        "pneumonia_dsan.yaml",
    ),
    "ham10000": OpenDataset(
        "Tschandl et al., Scientific Data 2018",
        _NON_COMMERCIAL,
        "ham10000",
        (
            RemoteFile(
                "HAM10000_metadata.csv",
                f"{_DATAVERSE}/4338392?format=original",
                "sha256:de17ec44cb25ea9c3f6378ba18d69224c740afd62e86ec2edc6a894d6aa663d3",
            ),
            RemoteFile(
                "HAM10000_images_part_1.zip",
                f"{_DATAVERSE}/3172585",
                "md5:4639bfa73ab251610530a97c898e6e46",
            ),
            RemoteFile(
                "HAM10000_images_part_2.zip",
                f"{_DATAVERSE}/3172584",
                "md5:da43d6cc50f6613013be07e8986b384b",
            ),
        ),
        "ham10000_dsan.yaml",
    ),
    "pneumoniamnist": _medmnist("pneumoniamnist", "d6a3c71de1b945ea11211b03746c1fe1", _ATTRIBUTION),
    "dermamnist": _medmnist(
        "dermamnist",
        "8974907d8e169bef5f5b96bc506ae45d",
        _NON_COMMERCIAL,
        "preprocessing.modality=dermoscopy",
    ),
}

WHERE_TO_ASK = {
    "brain_tumor": "Kaggle, which needs an account: "
    "https://www.kaggle.com/datasets/sartajbhuvaji/brain-tumor-classification-mri",
    "nih": "the NIH Clinical Center: https://nihcc.app.box.com/v/ChestXray-NIHCC",
    "rsna": "Kaggle, after accepting the challenge's rules: "
    "https://www.kaggle.com/c/rsna-pneumonia-detection-challenge",
    "chexpert": "Stanford, after accepting its research use agreement: "
    "https://stanfordmlgroup.github.io/competitions/chexpert/",
    "tuberculosis": "the US National Library of Medicine, which asks that it not be passed on: "
    "https://data.lhncbc.nlm.nih.gov/public/Tuberculosis-Chest-X-ray-Datasets/",
    "medmnist": "https://medmnist.com/ (medda fetches pneumoniamnist and dermamnist by name)",
    "office": "the authors of Office-31 (Saenko et al., ECCV 2010): "
    "https://faculty.cc.gatech.edu/~judy/domainadapt/",
}


def install(dataset: OpenDataset, folder: Path) -> None:
    """Make `folder` whole or not at all. Files that arrived before a failure are kept for later."""
    workspace = folder.with_name(f".{folder.name}.medda-download")
    with new_folder(folder) as draft:
        for file in [_fetch(remote, workspace) for remote in dataset.files]:
            if file.suffix != ".zip":
                shutil.copyfile(file, draft / file.name)
            else:
                place = draft / file.stem if len(dataset.files) > 1 else draft
                _unpack(file, place, own_folder=dataset.folder)
    shutil.rmtree(workspace)


def _fetch(remote: RemoteFile, workspace: Path) -> Path:
    log.info("Fetching %s from %s", remote.name, remote.address)
    pooch.get_logger().setLevel(logging.WARNING)
    columns = BarColumn(), DownloadColumn(), TimeRemainingColumn()
    # Dataverse and Zenodo have refused the default name of requests.
    headers = {"User-Agent": f"medda/{version('medda')}"}
    try:
        with Progress(*columns, console=Console(stderr=True)) as progress:
            downloader = pooch.HTTPDownloader(
                progressbar=_Bar(progress), chunk_size=CHUNK_BYTES, headers=headers
            )
            pooch.retrieve(
                remote.address, remote.checksum, remote.name, workspace, downloader=downloader
            )
    except OSError as error:
        raise MeddaError(
            f"Could not fetch {remote.name} ({error}). Check the connection and the free disk "
            f"space, and run the command again. Or save {remote.address} as "
            f"{workspace / remote.name}, and it will be used."
        ) from error
    except ValueError as error:
        raise MeddaError(
            f"{remote.name} does not match its checksum, so it was deleted. Run the command "
            "again; if that fails too, the publisher has changed the file or a proxy is in the way."
        ) from error
    return workspace / remote.name


class _Bar:
    """A rich progress bar, driven as pooch drives tqdm's."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self._task = progress, progress.add_task("", total=None)
        self.total = 0

    def update(self, size: int) -> None:
        self._progress.update(self._task, total=self.total or None, advance=size)

    def reset(self) -> None:
        self._progress.reset(self._task)

    def close(self) -> None:
        self._progress.refresh()


def _unpack(archive: Path, folder: Path, own_folder: str) -> None:
    """`ZipFile.extract` makes no links, and keeps every member inside `folder`."""
    with ZipFile(archive) as opened:
        members = [member for member in opened.infolist() if not member.is_dir()]
        for member in track(members, f"Unpacking {archive.name}", total=len(members)):
            if not any(is_clutter(Path(part)) for part in PurePosixPath(member.filename).parts):
                member.filename = member.filename.removeprefix(f"{own_folder}/")
                opened.extract(member, folder)
