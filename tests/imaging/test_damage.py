"""Damage is refused cheaply and called damage. A sound file is never called damaged."""

import gzip
import io
import struct
import tracemalloc
import zipfile
import zlib

import imagecodecs
import nibabel
import numpy as np
import pytest
from numpy.lib import format as npy
from PIL import Image
from pydicom import dcmread, uid
from pydicom.data import get_testdata_file

from medda.errors import InputError
from medda.imaging.discovery import find_images
from medda.imaging.reading import read_image, read_scan
from tests.imaging.writers import (
    dicom,
    picture,
    save,
    volume,
    with_stream,
    write_dicom,
    write_nifti,
    write_raster,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

GREY = picture()


def assert_refused_cheaply(folder):
    tracemalloc.start()
    try:
        [ref] = find_images(folder).images
        with pytest.raises(InputError, match="truncated or damaged"):
            read_scan(ref, volume_index=0)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 2**25


def overwrite(path, marker, skip, new):
    content = bytearray(path.read_bytes())
    start = content.index(marker) + skip
    content[start : start + len(new)] = new
    path.write_bytes(content)


@pytest.mark.parametrize(
    "syntax",
    [None, uid.DeflatedExplicitVRLittleEndian, uid.RLELossless, uid.JPEGLSLossless],
)
@pytest.mark.parametrize(
    "tags",
    [
        {"Rows": 8000, "Columns": 8000, "NumberOfFrames": 30},
        {"NumberOfFrames": 600_000},
        {"NumberOfFrames": 3},
    ],
)
def test_dicom_that_announces_more_pixels_than_it_holds(tmp_path, syntax, tags):
    dataset = dcmread(write_dicom(tmp_path / "a.dcm", GREY, syntax=syntax))
    dataset.update(tags)
    save(tmp_path / "a.dcm", dataset)
    assert_refused_cheaply(tmp_path)


def test_a_dicom_element_that_announces_four_gigabytes(tmp_path):
    path = write_dicom(tmp_path / "a.dcm", GREY, syntax=uid.ImplicitVRLittleEndian)
    overwrite(path, b"\x08\x00\x60\x00", 4, struct.pack("<I", 2**32 - 2))
    assert_refused_cheaply(tmp_path)


def test_jpeg_2000_that_announces_more_tiles_than_it_holds(tmp_path):
    path = write_dicom(tmp_path / "a.dcm", GREY, syntax=uid.JPEG2000Lossless)
    overwrite(path, b"\x28\x00\x10\x00US", 8, struct.pack("<H", 8000))
    overwrite(path, b"\xff\x4f\xff\x51", 12, struct.pack(">I", 8000))
    assert_refused_cheaply(tmp_path)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize("shape", [(1000, 1000, 1000), (12, 14, 10, 30_000)])
def test_nifti_that_announces_more_voxels_than_it_holds(tmp_path, name, shape):
    header = nibabel.Nifti1Header()
    header.set_data_shape(shape)
    header.set_data_offset(352)
    content = header.binaryblock + bytes(4) + volume().astype(np.float32).tobytes()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    assert_refused_cheaply(tmp_path)


def test_nifti_with_a_changed_voxel_fails_its_gzip_checksum(tmp_path):
    plain = write_nifti(tmp_path / "a.nii", volume(100))
    content = bytearray(gzip.compress(plain.read_bytes(), compresslevel=0))
    content[1000] ^= 1
    plain.rename(tmp_path / "a.nii.gz").write_bytes(content)
    assert_refused_cheaply(tmp_path)


@pytest.mark.parametrize("shape", [(10**6, 28, 28), (1, 1000, 1000, 1000)])
def test_an_archive_that_announces_more_images_than_it_holds(tmp_path, shape):
    member = io.BytesIO()
    npy.write_array_header_1_0(member, {"descr": "|u1", "fortran_order": False, "shape": shape})
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("train_images.npy", member.getvalue() + GREY.tobytes())
    assert_refused_cheaply(tmp_path)


@pytest.mark.parametrize(("rows", "columns"), [(96, 64), (8000, 8000)])
@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "bmp"])
def test_a_picture_that_announces_more_rows_than_it_holds(tmp_path, suffix, rows, columns):
    path = write_raster(tmp_path / f"a.{suffix}", GREY)
    if suffix == "png":
        chunk = b"IHDR" + struct.pack(">II", columns, rows) + path.read_bytes()[24:29]
        overwrite(path, b"IHDR", 0, chunk + struct.pack(">I", zlib.crc32(chunk)))
    elif suffix == "jpg":
        overwrite(path, b"\xff\xc0", 5, struct.pack(">HH", rows, columns))
    elif suffix == "bmp":
        overwrite(path, b"BM", 18, struct.pack("<II", columns, rows))
    else:
        for tag, side in ((256, columns), (257, rows)):
            overwrite(path, struct.pack("<HHI", tag, 4, 1), 8, struct.pack("<I", side))
    assert_refused_cheaply(tmp_path)


@pytest.mark.parametrize("syntax", [uid.JPEGBaseline8Bit, uid.JPEGLosslessSV1])
def test_a_jpeg_scan_that_was_cut_and_closed_is_never_padded(tmp_path, syntax):
    stream = imagecodecs.jpeg8_encode(GREY, lossless=syntax == uid.JPEGLosslessSV1)
    cut = stream[: len(stream) // 2] + stream[-2:]
    save(tmp_path / "a.dcm", with_stream(dicom(GREY), syntax, cut))
    assert_refused_cheaply(tmp_path)


@pytest.mark.parametrize(("name", "shade"), [("a.jpg", 128), ("a.png", 0)])
@pytest.mark.parametrize("options", [{}, {"progressive": True}])
def test_a_picture_that_really_ends_in_plain_rows_is_read(tmp_path, name, shade, options):
    path = write_raster(tmp_path / name, np.pad(GREY, 16, constant_values=shade), **options)
    np.testing.assert_allclose(read_image(path)[0], np.asarray(Image.open(path)) / 255, atol=1e-6)


def reason(path):
    with pytest.raises(InputError) as refusal:
        read_image(path)
    assert "damaged" not in refusal.value.reason
    return refusal.value.reason


def test_sound_files_that_are_refused_are_told_the_true_cause(tmp_path):
    assert "RT Plan" in reason(get_testdata_file("rtplan.dcm", download=False))
    dataset = dicom(GREY)
    del dataset.PixelRepresentation
    assert "Pixel Representation" in reason(save(tmp_path / "a.dcm", dataset))
    del dataset.PixelData
    assert "without pixels" in reason(save(tmp_path / "a.dcm", dataset))
    overwrite(write_dicom(tmp_path / "a.dcm", GREY, RescaleSlope="1.25"), b"1.25", 1, b",")
    assert "RescaleSlope is '1,25'" in reason(tmp_path / "a.dcm")
    (tmp_path / "a.dcm").write_text("<html>Please sign in</html>")
    assert "not a DICOM file" in reason(tmp_path / "a.dcm")
    (tmp_path / "a.tif").write_bytes(imagecodecs.tiff_encode(GREY / 255))
    assert "pixel type is not supported" in reason(tmp_path / "a.tif")
    assert "not an image" in reason(write_raster(tmp_path / "a.png", GREY, format="GIF"))
    plain = write_nifti(tmp_path / "a.nii", volume())
    assert "gzip" in reason(plain.rename(tmp_path / "a.nii.gz"))
