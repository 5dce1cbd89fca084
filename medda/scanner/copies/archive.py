"""Copies of `.npz` archives, as MedMNIST publishes them."""

import shutil
from collections import defaultdict
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from medda.imaging.archives import archive_entries
from medda.imaging.reading import read_scan
from medda.progress import track
from medda.scanner.copies.raster import corrupt_to_integers
from medda.scanner.virtual import VirtualScanner


def copy_archive(source: Path, copy: Path, scanner: VirtualScanner) -> None:
    """Corrupt every image in the archive. Labels are kept; other arrays could name patients."""
    entries_of = defaultdict(list)
    for entry in archive_entries(source):
        entries_of[f"{str(entry.item).rpartition('/')[0]}.npy"].append(entry)
    with ZipFile(source) as original, ZipFile(copy, "w", ZIP_DEFLATED) as archive:
        for name in original.namelist():
            entries = entries_of.get(name)
            if not entries and not name.endswith("labels.npy"):
                continue
            with archive.open(name, "w", force_zip64=True) as member:
                if entries:
                    scans = track(map(read_scan, entries), "Corrupting", total=len(entries))
                    np.save(member, [corrupt_to_integers(s, scanner).squeeze() for s in scans])
                else:
                    shutil.copyfileobj(original.open(name), member)
