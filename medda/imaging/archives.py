"""Single images out of `.npz` archives, as MedMNIST publishes them. Nothing is unpickled.

`numpy.load` sets aside whatever a header announces, and cannot map an archive's arrays, which may
be larger than memory. So headers are checked first, and an array is unpacked once, to disk.
"""

import math
import threading
import zipfile
import zlib
from functools import lru_cache, partial
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from medda.array_store import spill
from medda.imaging.refs import ImageRef
from medda.imaging.scan import (
    MOST_INFLATION,
    DecodingError,
    Scan,
    check_size,
    require_held,
    to_unit_range,
)

MOST_ENTRIES = 2_000_000
"""In one archive. The largest of MedMNIST has 236,386."""

_CHUNK_BYTES = 2**20
_one_unpacking_at_a_time = threading.Lock()


def read_entry(path: Path, item: str | None) -> Scan:
    """Decode an entry such as `train_images/12`: grey, colour (channels last) or a volume."""
    name, _, index = (item or "").rpartition("/")
    if not (name and index.isdecimal()):
        archive_entries(path)  # Whatever kept its entries from being listed is the better reason.
        raise DecodingError(f"it is an archive; name an entry, as in {path.name}#train_images/0")
    status = path.stat()
    with _one_unpacking_at_a_time:
        images = _unpack(path, name, (status.st_ino, status.st_ctime_ns))
    if images is None:
        raise DecodingError("the archive is damaged; download it again")
    if int(index) >= len(images):
        raise DecodingError(f"the array has only {len(images):,} entries")
    return Scan(to_unit_range(images[int(index)].transpose(0, 3, 1, 2)[:, :3]))


def archive_entries(path: Path) -> list[ImageRef]:
    """Every entry of the arrays whose names end in `images`."""
    counts = {
        name: shape[0] for name, shape in array_shapes(path).items() if name.endswith("images")
    }
    if sum(counts.values()) > MOST_ENTRIES:
        raise DecodingError(f"it is past the limit of {MOST_ENTRIES:,} images; split it")
    return [
        ImageRef((path,), f"{name}/{index}") for name in counts for index in range(counts[name])
    ]


def array_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    """The shape of each array, once it is known that the archive can hold that much."""
    shapes = {}
    with zipfile.ZipFile(path) as archive:
        for name in sorted(archive.namelist()):
            if name.endswith(".npy"):
                with _open(archive, name) as file:
                    shape, _, _ = _read_header(file, archive.getinfo(name).file_size)
                shapes[name.removesuffix(".npy")] = shape
    return shapes


@lru_cache(maxsize=8)
def _unpack(path: Path, name: str, file_version: tuple[int, int]) -> np.ndarray | None:
    """Entries × slices × rows × columns × channels. Damage gives None, which is remembered too."""
    member = f"{name}.npy"
    with zipfile.ZipFile(path) as archive:
        if member not in archive.namelist():
            raise DecodingError(f"the archive has no array '{name}'")
        with _open(archive, member) as file:
            shape, fortran_order, dtype = _read_header(file, archive.getinfo(member).file_size)
            if dtype.kind not in "iuf" or fortran_order:
                raise DecodingError("the array must hold plain numbers, in C order")
            slices, rows, columns, channels = _entry_shape(shape)
            check_size(rows, columns, slices * channels)
            try:
                content = spill(iter(partial(file.read, _CHUNK_BYTES), b""))
            except (zipfile.BadZipFile, zlib.error, EOFError):
                return None
    require_held(math.prod(shape) * dtype.itemsize, len(content))
    return np.ndarray((shape[0], slices, rows, columns, channels), dtype, content)


def _open(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    member = archive.getinfo(name)
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise DecodingError("its compression is not NumPy's; save it with numpy.savez_compressed")
    inflation = 1 if member.compress_type == zipfile.ZIP_STORED else MOST_INFLATION
    require_held(member.file_size, inflation * Path(str(archive.filename)).stat().st_size)
    return archive.open(member)


def _read_header(file: IO[bytes], size: int) -> tuple[tuple[int, ...], bool, np.dtype]:
    major, _ = npy.read_magic(file)
    read = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
    shape, fortran_order, dtype = read(file)
    if not dtype.hasobject:  # Pickled objects have no fixed size.
        require_held(file.tell() + math.prod(shape) * dtype.itemsize, size)
    return shape, fortran_order, dtype


def _entry_shape(shape: tuple[int, ...]) -> tuple[int, int, int, int]:
    match shape:
        case (_, rows, columns):
            return 1, rows, columns, 1
        case (_, rows, columns, 1 | 3 | 4 as channels):
            return 1, rows, columns, channels
        case (_, slices, rows, columns):
            return slices, rows, columns, 1
    raise DecodingError(f"an array of shape {shape} is no stack of images")
