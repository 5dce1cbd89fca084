"""`download`: fetch a public dataset that has an open address and a checksum."""

import logging
import shlex
from dataclasses import dataclass
from pathlib import Path

from medda.data.datasets.downloads import OPEN_DATASETS, WHERE_TO_ASK, install
from medda.errors import InputError, unknown_name

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Download:
    folder: Path
    train_command: str
    """A shell command that trains on the folder."""


def download(dataset: str, out: str | Path | None = None) -> Download:
    """Fetch, check and unpack `dataset` into `out`: by default a new folder in the working one."""
    name = dataset.lower()
    if name in WHERE_TO_ASK:
        raise InputError(
            f"medda has no open address and checksum for {name}. Get it from {WHERE_TO_ASK[name]}\n"
            "Unpack it as published, and give its folder to `medda train --data`."
        )
    if name not in OPEN_DATASETS:
        raise InputError(unknown_name("dataset", dataset, [*OPEN_DATASETS, *WHERE_TO_ASK]))
    chosen = OPEN_DATASETS[name]
    folder = Path(out or chosen.folder)
    log.info("%s. Licence: %s.", chosen.credit, chosen.licence)
    install(chosen, folder.resolve())
    words = ["medda", "train", "--recipe", chosen.recipe, "--data", str(folder)]
    words += [word for override in chosen.overrides for word in ("--set", override)]
    return Download(folder, shlex.join(words))
