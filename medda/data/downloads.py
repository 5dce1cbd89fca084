"""Fetching a dataset, checking it, and laying it out as its adapter reads it."""

import logging
import shutil
from importlib.metadata import version
from pathlib import Path, PurePosixPath
from zipfile import ZipFile

import pooch
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

from medda.data.downloads_catalogue import OpenDataset, RemoteFile
from medda.errors import MeddaError
from medda.files import new_folder
from medda.imaging.discovery import is_clutter
from medda.progress import track

CHUNK_BYTES = 2**20

log = logging.getLogger(__name__)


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
