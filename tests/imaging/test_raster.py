import shutil
import struct
import zlib

import cv2
import imagecodecs
import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import ExifTags, Image

import medda
from medda.errors import InputError
from medda.imaging.reading import read_image, read_scan
from medda.imaging.refs import ImageRef
from tests.imaging.writers import colour_picture, picture, volume, write_raster

GREY, COLOUR = picture(), colour_picture()


@pytest.mark.parametrize("suffix", ["png", "tif", "bmp", "PNG"])
def test_rows_and_columns_are_neither_transposed_nor_mirrored(tmp_path, suffix):
    grey = medda.read_image(str(write_raster(tmp_path / f"grey.{suffix}", GREY)))
    colour = read_image(write_raster(tmp_path / f"colour.{suffix}", COLOUR))
    assert grey.dtype == colour.dtype == np.float32
    assert_allclose(grey, GREY[None] / 255, atol=1e-6)
    assert_allclose(colour, COLOUR.transpose(2, 0, 1) / 255, atol=1e-6)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_values_of_any_depth_in_sixteen_bits_have_full_contrast(tmp_path, suffix, bits):
    top = 2**bits - 1
    grey, colour = (np.rint(p * (top / 255)).astype(np.uint16) for p in (GREY, COLOUR))
    cv2.imwrite(tmp_path / f"colour.{suffix}", colour[..., ::-1])
    grey_path = write_raster(tmp_path / f"grey.{suffix}", grey)
    assert_allclose(read_image(grey_path)[0], grey / top, atol=1e-6)
    read = read_image(tmp_path / f"colour.{suffix}")
    assert_allclose(read, colour.transpose(2, 0, 1) / top, atol=1e-6)


@pytest.mark.parametrize(
    "stored",
    [GREY.astype(np.float32) * 7 - 1000, GREY.astype(np.int32) - 100, GREY / np.float32(255)],
)
def test_float_and_signed_tiff_are_scaled_by_their_range(tmp_path, stored):
    assert_allclose(read_image(write_raster(tmp_path / "a.tif", stored))[0], GREY / 255, atol=1e-6)


@pytest.mark.parametrize("picture", [GREY, COLOUR])
def test_a_jpeg_file_of_twelve_bits_is_read(tmp_path, picture):
    deep = picture.astype(np.uint16) * 16
    stream = imagecodecs.jpeg8_encode(deep, 100, bitspersample=12, subsampling="444")
    (tmp_path / "a.jpg").write_bytes(stream)
    expected = np.atleast_3d(deep).transpose(2, 0, 1) / 4095
    assert_allclose(read_image(tmp_path / "a.jpg"), expected, atol=2e-3)


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("options", [{"subsampling": 0}, {"subsampling": 2}, {"keep_rgb": True}])
def test_a_small_jpeg_has_exactly_pillows_pixels_which_saved_models_know(tmp_path, mode, options):
    noise = np.random.default_rng(0).integers(256, size=(37, 51, 3), dtype=np.uint8)
    Image.fromarray(noise).convert(mode).save(path := tmp_path / "a.jpg", **options)
    with Image.open(path) as image:
        expected = np.atleast_3d(image).transpose(2, 0, 1) / np.float32(255)
    assert np.array_equal(read_image(path), expected)


def test_a_jpeg_with_a_broken_table_is_called_damaged(tmp_path):
    stream = bytearray(imagecodecs.jpeg8_encode(np.eye(40, dtype=np.uint8) * 200))
    stream[stream.index(b"\xff\xc4") + 5] = 255
    (path := tmp_path / "a.jpg").write_bytes(stream)
    with pytest.raises(InputError, match="truncated or damaged"):
        read_image(path)


def test_deep_tiff_where_zero_is_white_is_inverted(tmp_path):
    stored = (255 - GREY).astype(np.uint16) * 257
    path = write_raster(tmp_path / "a.tif", stored, tiffinfo={262: 0})
    assert_allclose(read_image(path)[0], GREY / 255, atol=1e-6)


def test_tiff_pages_are_slices_and_a_preview_is_not(tmp_path):
    first, *rest = map(Image.fromarray, volume(3))
    first.save(tmp_path / "a.tif", save_all=True, append_images=[*rest, first.resize((4, 4))])
    assert_allclose(read_scan(ImageRef((tmp_path / "a.tif",))).pixels[:, 0], volume(3) / 255, 1e-6)


@pytest.mark.parametrize(
    ("name", "shape"), [("a.jpg", (48, 64)), ("large.jpg", (520, 600)), ("a.tif", (48, 64))]
)
@pytest.mark.parametrize(
    ("orientation", "store"), [(6, np.rot90), (3, np.flip), (2, np.fliplr), (5, np.transpose)]
)
def test_exif_orientation_is_applied_once(tmp_path, name, shape, orientation, store):
    upright, exif = picture(*shape), Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    options = {"quality": 100} if name.endswith("jpg") else {}
    scan = read_scan(
        ImageRef((write_raster(tmp_path / name, store(upright), exif=exif, **options),))
    )
    assert scan.original_shape == shape
    assert_allclose(scan.pixels[0, 0], upright / 255, atol=0.02)


@pytest.mark.parametrize(
    ("mode", "suffix"), [("LA", "png"), ("RGBA", "png"), ("P", "png"), ("CMYK", "tif")]
)
def test_every_colour_mode_gives_the_picture_and_alpha_is_no_signal(tmp_path, mode, suffix):
    image = Image.fromarray(GREY).convert(mode)
    if mode.endswith("A"):
        image.putalpha(Image.fromarray(picture(seed=5)[::-1]))
    image.save(tmp_path / f"a.{suffix}")
    read = read_image(tmp_path / f"a.{suffix}")
    assert len(read) == (1 if mode == "LA" else 3)
    assert_allclose(read, np.broadcast_to(GREY / 255, read.shape), atol=1e-6)


def test_content_decides_the_format_whatever_the_name(tmp_path):
    path = write_raster(tmp_path / "wrong.dcm", GREY, format="PNG")
    assert_allclose(read_image(path)[0], GREY / 255, atol=1e-6)


def test_a_large_jpeg_is_reduced_under_one_digest_that_ignores_metadata(tmp_path):
    large = picture(1100, 1300)
    ref = ImageRef((write_raster(tmp_path / "a.jpg", large),))
    tagged = ImageRef((write_raster(tmp_path / "b.jpg", large, comment="ward 5"),))
    other = ImageRef((write_raster(tmp_path / "c.jpg", picture(1100, 1300, seed=1)),))
    full, reduced = read_scan(ref), read_scan(ref, least_side=300)
    assert (full.pixels.shape, reduced.pixels.shape) == ((1, 1, 1100, 1300), (1, 1, 550, 650))
    assert reduced.original_shape == (1100, 1300)
    assert full.digest == reduced.digest == read_scan(tagged).digest != read_scan(other).digest


def test_the_digest_follows_the_pixels_across_formats(tmp_path):
    png = write_raster(tmp_path / "a.png", GREY)
    paths = [png, shutil.copy(png, tmp_path / "b.png"), write_raster(tmp_path / "a.bmp", GREY)]
    paths.append(write_raster(tmp_path / "c.png", GREY.reshape(64, 48)))
    a, b, c, reshaped = (read_scan(ImageRef((path,))).digest for path in paths)
    assert a == b == c != reshaped


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "bmp"])
def test_a_truncated_file_is_named_and_never_padded(tmp_path, suffix):
    path = write_raster(tmp_path / f"a.{suffix}", GREY)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(InputError, match=rf"a\.{suffix}: it is truncated or damaged"):
        read_image(path)


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("a.png", b"", "the file is empty"),
        ("a.jpg", b"<html>404</html>", "not an image"),
        ("a.nrrd", b"NRRD0004", "not supported; convert it"),
        ("a.png", None, "does not exist"),
    ],
)
def test_what_is_no_image_is_refused_with_a_reason(tmp_path, name, content, reason):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=reason):
        read_image(tmp_path / name)


@pytest.mark.parametrize("shade", [(0,), (200,), (200, 30, 30)])
def test_a_constant_image_is_unreadable(tmp_path, shade):
    flat = np.full((8, 9, len(shade)), shade, np.uint8).squeeze()
    with pytest.raises(InputError, match="constant"):
        read_image(write_raster(tmp_path / "a.png", flat))


@pytest.mark.parametrize("side", [9_000, 100_000])
def test_an_oversized_image_is_refused_from_its_header(tmp_path, side):
    path = write_raster(tmp_path / "a.png", GREY)
    content = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(InputError, match="limit of 80,000,000"):
        read_image(path)
