"""Single images out of `.npz` archives, as MedMNIST publishes them. Nothing is unpickled."""

import math
import struct
import threading
import zipfile
import zlib
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib import format as npy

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

_BLOCK = 2**20
_LOCAL_HEADER = struct.Struct("<26xHH")  # Of a zip member; it ends on two lengths to skip.
_one_reader_at_a_time = threading.Lock()


class _Header(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype
    length: int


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
    with zipfile.ZipFile(path) as archive:
        names = [name for name in sorted(archive.namelist()) if name.endswith(".npy")]
        return {name.removesuffix(".npy"): _read_header(archive, name).shape for name in names}


def read_entry(path: Path, item: str | None) -> Scan:
    """Decode an entry such as `train_images/12`: grey, colour (channels last) or a volume."""
    name, _, index = (item or "").rpartition("/")
    if not (name and index.isdecimal()):
        archive_entries(path)  # Whatever kept its entries from being listed is the better reason.
        raise DecodingError(f"it is an archive; name an entry, as in {path.name}#train_images/0")
    status = path.stat()
    with _one_reader_at_a_time:
        entry = _open_array(path, name, (status.st_ino, status.st_ctime_ns)).entry(int(index))
    return Scan.of(to_unit_range(entry))


def _read_header(archive: zipfile.ZipFile, name: str) -> _Header:
    member = archive.getinfo(name)
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise DecodingError("its compression is not NumPy's; save it with numpy.savez_compressed")
    with archive.open(member) as file:
        major, _ = npy.read_magic(file)
        read = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
        header = _Header(*read(file), file.tell())
    inflation = 1 if member.compress_type == zipfile.ZIP_STORED else MOST_INFLATION
    require_held(member.file_size, inflation * Path(str(archive.filename)).stat().st_size)
    if not header.dtype.hasobject:  # Pickled objects have no fixed size.
        announced = header.length + math.prod(header.shape) * header.dtype.itemsize
        require_held(announced, member.file_size)
    return header


class _ImageArray:
    """Random access to one array, which may be compressed and larger than memory.

    A deflate stream can only be read forwards. One pass therefore keeps the decompressor's
    state (40 kB) at every megabyte, and any entry is later inflated from the nearest one.
    """

    def __init__(self, path: Path, name: str) -> None:
        self._path = path
        with zipfile.ZipFile(path) as archive:
            if f"{name}.npy" not in archive.namelist():
                raise DecodingError(f"the archive has no array '{name}'")
            self._member = archive.getinfo(f"{name}.npy")
            self._header = _read_header(archive, f"{name}.npy")
        self._shape = self._entry_shape()
        check_size(*self._shape[1:3], self._shape[0] * self._shape[3])
        with path.open("rb") as file:
            file.seek(self._member.header_offset)
            self._start = sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))) + file.tell()
        self._restarts = [(self._start, zlib.decompressobj(-zlib.MAX_WBITS))]
        self._block = lru_cache(maxsize=4)(self._read_block)
        checksum = 0
        for number in range(math.ceil(self._member.file_size / _BLOCK)):
            checksum = zlib.crc32(self._block(number), checksum)
        if checksum != self._member.CRC:
            raise DecodingError("the archive is damaged; download it again")

    def entry(self, index: int) -> np.ndarray:
        """Slices × channels × rows × columns."""
        if index >= self._header.shape[0]:
            raise DecodingError(f"the array has only {self._header.shape[0]:,} entries")
        length = math.prod(self._shape) * self._header.dtype.itemsize
        first, skip = divmod(self._header.length + index * length, _BLOCK)
        numbers = range(first, first + math.ceil((skip + length) / _BLOCK))
        content = b"".join(map(self._block, numbers))[skip : skip + length]
        entry = np.frombuffer(content, self._header.dtype).reshape(self._shape)
        return entry.transpose(0, 3, 1, 2)[:, :3]

    def _entry_shape(self) -> tuple[int, int, int, int]:
        if self._header.dtype.kind not in "iuf" or self._header.fortran_order:
            raise DecodingError("the array must hold plain numbers, in C order")
        match self._header.shape:
            case (_, rows, columns):
                return 1, rows, columns, 1
            case (_, rows, columns, 1 | 3 | 4 as channels):
                return 1, rows, columns, channels
            case (_, slices, rows, columns):
                return slices, rows, columns, 1
        raise DecodingError(f"an array of shape {self._header.shape} is no stack of images")

    def _read_block(self, number: int) -> bytes:
        length = min(_BLOCK, self._member.file_size - number * _BLOCK)
        with self._path.open("rb") as file:
            if self._member.compress_type == zipfile.ZIP_STORED:
                file.seek(self._start + number * _BLOCK)
                return file.read(length)
            position, state = self._restarts[number]
            file.seek(position)
            inflater, block = state.copy(), b""
            while len(block) < length and not inflater.eof:
                compressed = inflater.unconsumed_tail or file.read(2**14)
                block += inflater.decompress(compressed, length - len(block))
                if not compressed:
                    break
            if number + 1 == len(self._restarts):
                self._restarts.append((file.tell(), inflater))
            return block


@lru_cache(maxsize=8)
def _open_array(path: Path, name: str, file_version: tuple[int, int]) -> _ImageArray:
    return _ImageArray(path, name)
