import io

import jpeg_ls
import numpy as np
import pytest
from imagecodecs import jpeg8_encode
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from pydicom import dcmread, uid
from pydicom.data import get_testdata_file
from pydicom.encaps import encapsulate, get_frame
from pydicom.pixels import apply_windowing, convert_color_space, pixel_array

from medda.errors import InputError
from medda.imaging.dicom_tags import read_tags
from medda.imaging.reading import read_image, read_scan
from medda.imaging.refs import ImageRef
from tests.imaging.writers import (
    colour_picture,
    dicom,
    item,
    picture,
    save,
    table,
    volume,
    with_stream,
    write_dicom,
    write_raster,
)

DEEP = picture().astype(np.uint16) * 16
COLOUR = colour_picture()
COMPRESSED = [uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.RLELossless]


@pytest.fixture
def shown(tmp_path):
    def write_and_read(pixels=DEEP, photometric="MONOCHROME2", bits=12, **tags):
        return read_image(write_dicom(tmp_path / "a.dcm", pixels, photometric, bits, **tags))

    return write_and_read


def sample(name):
    return get_testdata_file(name, download=False)


def window(values, centre, width):
    return np.clip((values - (centre - 0.5)) / (width - 1) + 0.5, 0, 1)[None]


@pytest.mark.parametrize("tags", [{}, {"PresentationLUTShape": "INVERSE"}])
def test_monochrome1_is_rescaled_then_windowed_then_inverted_once(shown, tags):
    assert_allclose(shown(4095 - DEEP, "MONOCHROME1", **tags), shown(), atol=1e-6)
    chain = {"RescaleSlope": 2, "RescaleIntercept": -100, "WindowCenter": 3000, "WindowWidth": 4000}
    expected = 1 - window(DEEP * 2.0 - 100, 3000, 4000)
    assert_allclose(shown(DEEP, "MONOCHROME1", **chain, **tags), expected, atol=1e-6)


@pytest.mark.parametrize(
    "tags",
    [
        {},
        {"RescaleSlope": "", "RescaleIntercept": ""},
        {"RescaleSlope": 2, "RescaleIntercept": -1024},
        {"WindowCenter": "", "WindowWidth": ""},
        {"WindowCenter": 100, "WindowWidth": 0},
        {"WindowCenter": 100},
        {"VOILUTSequence": [], "ModalityLUTSequence": []},
    ],
)
def test_without_a_usable_window_the_stored_range_is_shown(shown, tags):
    assert_allclose(shown(**tags)[0], DEEP / 4095, atol=1e-6)


def test_signed_values_keep_their_order(shown):
    assert_allclose(shown(DEEP.astype(np.int16) - 2048)[0], DEEP / 4095, atol=1e-6)


def test_the_first_of_several_windows_is_used(shown):
    read = shown(WindowCenter=[2000, 100], WindowWidth=[1000, 50])
    assert_allclose(read, window(DEEP, 2000, 1000), atol=1e-6)


@pytest.mark.parametrize("function", ["LINEAR", "LINEAR_EXACT", "SIGMOID"])
def test_window_functions_agree_with_pydicom(shown, function):
    tags = {"WindowCenter": 2000, "WindowWidth": 300, "VOILUTFunction": function}
    expected = apply_windowing(DEEP, dicom(DEEP, bits=12, **tags)) / 4095
    assert_allclose(shown(**tags)[0], expected, atol=1e-5)


@pytest.mark.parametrize(("count", "first", "bits"), [(2065, 736, 16), (4096, 0, 8), (900, 5, 12)])
def test_a_voi_lut_is_scaled_by_its_depth_with_no_window_on_top(shown, count, first, bits):
    entries = np.rint(np.linspace(0, 0.9, count) ** 2 * (2**bits - 1))
    read = shown(VOILUTSequence=[table(first, entries, bits)], WindowCenter=10, WindowWidth=20)
    expected = entries[np.clip(DEEP.astype(int) - first, 0, count - 1)] / (2**bits - 1)
    assert_allclose(read[0], expected, atol=1e-6)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
@pytest.mark.parametrize(
    ("stored", "intercept", "first"),
    [(DEEP, -1024, -160), (DEEP, -1024, 160), (DEEP.astype(np.int16), 40_000, 40_100)],
)
def test_a_voi_lut_starts_where_its_input_says_in_either_vr(
    shown, syntax, stored, intercept, first
):
    lut = [table(first, np.arange(2000) * 32, 16)]
    tags = {"RescaleSlope": 1, "RescaleIntercept": intercept, "VOILUTSequence": lut}
    expected = np.clip(stored.astype(int) + intercept - first, 0, 1999) * 32 / 65535
    assert_allclose(shown(stored, bits=16, syntax=syntax, **tags)[0], expected, atol=1e-6)


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize(
    "tags",
    [
        {"WindowCenter": 128, "WindowWidth": 256},
        {"WindowCenter": 128, "WindowWidth": 256, "Modality": "CT"},
        {"WindowCenter": 512, "WindowWidth": 1024},
        {"WindowCenter": 0, "WindowWidth": 1},
        {"WindowCenter": 30_000, "WindowWidth": 20_000, "VOILUTFunction": "SIGMOID"},
        {"VOILUTSequence": [table(9000, range(256), 8)]},
    ],
)
def test_a_window_that_misses_the_pixels_counts_as_absent(shown, photometric, tags):
    on_black = np.pad(DEEP, 40)
    assert_array_equal(shown(on_black, photometric, **tags), shown(on_black, photometric))


def test_the_air_around_a_hand_does_not_cost_a_negative_its_window(shown):
    stored = np.random.default_rng(0).integers(3600, 3900, (64, 64)).astype(np.uint16)
    stored[:, :20] = np.linspace(1000, 2000, 20)
    read = shown(stored, "MONOCHROME1", WindowCenter=1500, WindowWidth=1200)
    assert_allclose(read, 1 - window(stored, 1500, 1200), atol=1e-6)


def test_a_later_window_stands_in_for_one_that_misses(shown):
    read = shown(WindowCenter=[128, 2000], WindowWidth=[256, 1000])
    assert_allclose(read, window(DEEP, 2000, 1000), atol=1e-6)


@pytest.mark.parametrize(("around", "rows"), [(-1000, 1), (1000, 40)])
def test_a_ct_window_holds_for_a_slice_of_air_or_of_bone(shown, around, rows):
    units = picture().astype(np.int16) // 8 + around
    units[:rows, 30:42] = np.arange(20, 80, 5)
    read = shown(units, Modality="CT", WindowCenter=40, WindowWidth=80)
    assert_allclose(read, window(units, 40, 80), atol=1e-6)


@pytest.fixture
def padded(tmp_path):
    def write_and_read(pixels, photometric, vr, *ends, **tags):
        dataset = dicom(pixels, photometric, **tags)
        for keyword, end in zip(
            ("PixelPaddingValue", "PixelPaddingRangeLimit"), ends, strict=False
        ):
            dataset.add_new(keyword, vr, end)
        return read_image(save(tmp_path / "padded.dcm", dataset))

    return write_and_read


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize("tags", [{}, {"WindowCenter": 0, "WindowWidth": 20_000}])
@pytest.mark.parametrize(
    ("fill", "declared"),
    [
        ([-32768], ("SS", -32768)),
        ([-2000], ("US", 2**16 - 2000)),
        ([32767], ("SS", 32767)),
        ([-3000, -2500, -2000], ("SS", -2000, -3000)),
    ],
)
def test_padding_is_as_dark_as_the_darkest_anatomy(padded, photometric, tags, fill, declared):
    pixels, twin = DEEP.astype(np.int16), DEEP.astype(np.int16)
    pixels[20:40, :9] = np.resize(fill, 9)
    twin[20:40, :9] = DEEP.max() if photometric == "MONOCHROME1" else DEEP.min()
    expected = padded(twin, photometric, "SS", **tags)
    assert_array_equal(padded(pixels, photometric, *declared, **tags), expected)


@pytest.mark.parametrize("value", [0, int(DEEP[30, 30])])
def test_padding_next_to_or_amid_the_anatomy_changes_nothing(padded, value):
    pixels = np.pad(DEEP.clip(16), 4)
    expected = padded(pixels, "MONOCHROME2", "US")
    assert_array_equal(padded(pixels, "MONOCHROME2", "US", value), expected)


@pytest.mark.parametrize("sign", ["image type", "count"])
def test_a_mosaic_is_refused_with_the_remedy(tmp_path, sign):
    dataset = dicom(DEEP, ImageType=["ORIGINAL", "PRIMARY", "M" if sign == "count" else "MOSAIC"])
    if sign == "count":
        dataset.private_block(0x19, "SIEMENS MR HEADER", create=True).add_new(0x0A, "US", 16)
    with pytest.raises(InputError, match=r"mosaic.*dcm2niix"):
        read_image(save(tmp_path / "a.dcm", dataset))


def test_a_modality_lut_comes_before_the_window(shown):
    lut = [table(0, np.arange(4096)[::-1] * 3, 16)]
    values = (4095 - DEEP) * 3.0
    assert_allclose(shown(ModalityLUTSequence=lut)[0], values / 65535, atol=1e-6)
    read = shown(ModalityLUTSequence=lut, WindowCenter=6000, WindowWidth=9000)
    assert_allclose(read, window(values, 6000, 9000), atol=1e-6)


def test_enhanced_frames_take_rescale_window_and_position_from_functional_groups(tmp_path):
    frames, slopes, depths = volume(3).astype(np.uint16), [1, 2, 3], [5, 0, 10]
    shared = item(
        FrameVOILUTSequence=[item(WindowCenter=300, WindowWidth=800)],
        PlaneOrientationSequence=[item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
    )
    per_frame = [
        item(
            PixelValueTransformationSequence=[item(RescaleSlope=slope, RescaleIntercept=-50)],
            PlanePositionSequence=[item(ImagePositionPatient=[0, 0, depth])],
        )
        for slope, depth in zip(slopes, depths, strict=True)
    ]
    path = write_dicom(
        tmp_path / "a.dcm",
        frames,
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=per_frame,
    )
    expected = [window(frames[n] * float(slopes[n]) - 50, 300, 800) for n in (1, 0, 2)]
    assert_allclose(read_scan(ImageRef((path,))).pixels, expected, atol=1e-6)


def test_plain_frames_keep_their_order_and_read_image_gives_the_middle(tmp_path):
    path = write_dicom(tmp_path / "a.dcm", volume(5))
    assert_allclose(read_scan(ImageRef((path,))).pixels[:, 0], volume(5) / 255, atol=1e-6)
    assert_allclose(read_image(path)[0], volume(5)[2] / 255, atol=1e-6)


def test_rgb_and_ybr_give_rgb_converted_once(shown):
    expected = COLOUR.transpose(2, 0, 1) / 255
    assert_allclose(shown(COLOUR, "RGB", 8), expected, atol=1e-6)
    ybr = convert_color_space(COLOUR, "RGB", "YBR_FULL")
    assert_allclose(shown(ybr, "YBR_FULL", 8), expected, atol=0.01)


def test_ybr_inside_jpeg_is_converted_once(tmp_path):
    stream = io.BytesIO()
    Image.fromarray(COLOUR).save(stream, "JPEG", quality=100, subsampling=0)
    dataset = dicom(COLOUR, "YBR_FULL", PixelData=encapsulate([stream.getvalue()]))
    dataset.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    read = read_image(save(tmp_path / "a.dcm", dataset))
    assert_allclose(read, COLOUR.transpose(2, 0, 1) / 255, atol=0.03)


def test_a_palette_gives_rgb(shown):
    levels = np.arange(256)
    palette = np.array([levels, 255 - levels, levels // 2])
    tags = {}
    for colour, entries in zip(("Red", "Green", "Blue"), palette, strict=True):
        tags[f"{colour}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        tags[f"{colour}PaletteColorLookupTableData"] = (entries * 257).astype("<u2").tobytes()
    read = shown(picture(), "PALETTE COLOR", 8, **tags)
    assert_allclose(read, palette[:, picture()] / 255, atol=1e-6)


@pytest.mark.parametrize(
    "syntax", [*COMPRESSED, uid.DeflatedExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]
)
def test_lossless_syntaxes_give_the_same_pixels(shown, tmp_path, syntax):
    assert_array_equal(shown(), shown(syntax=syntax))
    assert dcmread(tmp_path / "a.dcm").file_meta.TransferSyntaxUID == syntax


@pytest.mark.parametrize("bits", [2, 6, 7, 12])
def test_jpeg_ls_of_any_depth(tmp_path, bits):
    stored = (DEEP >> (12 - bits)).astype(np.uint8 if bits <= 8 else np.uint16)
    stream = bytes(jpeg_ls.encode_buffer(stored.tobytes(), *stored.shape, 1, bits))
    dataset = with_stream(dicom(stored, bits=bits), uid.JPEGLSLossless, stream)
    read = read_image(save(tmp_path / "a.dcm", dataset))
    assert_allclose(read[0], stored / (2**bits - 1), atol=1e-6)


def test_lossy_jpeg_of_twelve_bits(tmp_path):
    stream = jpeg8_encode(DEEP, level=100, bitspersample=12)
    dataset = with_stream(dicom(DEEP, bits=12), uid.JPEGExtended12Bit, stream)
    assert_allclose(read_image(save(tmp_path / "a.dcm", dataset))[0], DEEP / 4095, atol=1e-3)
    assert read_image(sample("JPGExtended.dcm")).shape == (1, 1024, 256)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "name",
    [
        "SC_rgb_jpeg.dcm", "SC_rgb_jpeg_app14_dcmd.dcm", "SC_jpeg_no_color_transform.dcm",
        "SC_rgb_dcmtk_+eb+cr.dcm", "SC_rgb_dcmtk_+eb+cy+s2.dcm",
    ],
)  # fmt: skip
def test_colour_jpeg_from_other_encoders_agrees_with_pillow(name):
    expected = pixel_array(dcmread(sample(name)), decoding_plugin="pillow") / 255
    assert_allclose(read_image(sample(name)), expected.transpose(2, 0, 1), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "twin"),
    [
        ("SC_rgb_jpeg_gdcm.dcm", "SC_rgb_rle.dcm"),
        ("MR_small_jpeg_ls_lossless.dcm", "MR_small.dcm"),
    ],
)
def test_lossless_jpeg_from_other_encoders_is_exact(name, twin):
    assert_array_equal(read_image(sample(name)), read_image(sample(twin)))


def test_big_endian_gives_the_same_pixels():
    big, little = read_image(sample("MR_small_bigendian.dcm")), read_image(sample("MR_small.dcm"))
    assert_array_equal(big, little)


def test_a_file_with_no_preamble_meta_or_extension_is_read(tmp_path):
    dataset = dicom(DEEP, bits=12)
    del dataset.file_meta
    dataset.save_as(tmp_path / "IM1", implicit_vr=True, little_endian=True)
    assert_allclose(read_image(tmp_path / "IM1")[0], DEEP / 4095, atol=1e-6)


def test_a_syntax_with_no_decoder_names_the_file_and_the_syntax(tmp_path):
    video = dicom(DEEP, PixelData=encapsulate([b"film"]))
    video.file_meta.TransferSyntaxUID = uid.MPEG2MPML
    with pytest.raises(InputError, match=r"a\.dcm.*MPEG2.*export the image uncompressed"):
        read_image(save(tmp_path / "a.dcm", video))


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("overlay", [0x1000, 0x8000])
def test_bits_above_the_stored_ones_are_not_shown(tmp_path, shown, signed, overlay):
    values = DEEP.astype(np.int16) - 2048 if signed else DEEP
    marked = values.astype(np.uint16)
    marked[5, 7] ^= overlay
    dataset = dicom(values, bits=12, PixelData=marked.tobytes())
    assert_array_equal(read_image(save(tmp_path / "marked.dcm", dataset)), shown(values))


@pytest.mark.parametrize("syntax", [None, uid.DeflatedExplicitVRLittleEndian, *COMPRESSED])
def test_a_case_that_is_too_large_to_read_ahead_has_the_same_pixels(shown, monkeypatch, syntax):
    expected = shown(syntax=syntax)
    monkeypatch.setattr("medda.imaging.dicom._MOST_BYTES_READ_UNCHECKED", 0)
    assert_array_equal(shown(syntax=syntax), expected)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("syntax", [None, *COMPRESSED])
@pytest.mark.parametrize("kept", [0.05, 0.5, 0.95])
def test_a_truncated_file_is_named_and_never_padded(tmp_path, syntax, kept):
    path = write_dicom(tmp_path / "a.dcm", DEEP, bits=12, syntax=syntax)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(InputError, match=r"a\.dcm.*truncated"):
        read_image(path)


@pytest.mark.parametrize("syntax", COMPRESSED)
def test_a_short_stream_inside_a_whole_file_is_never_padded(tmp_path, syntax):
    dataset = dcmread(write_dicom(tmp_path / "a.dcm", DEEP, bits=12, syntax=syntax))
    stream = get_frame(dataset.PixelData, 0)
    dataset.PixelData = encapsulate([stream[: len(stream) // 4 * 2]])
    with pytest.raises(InputError, match="truncated"):
        read_image(save(tmp_path / "a.dcm", dataset))


@pytest.mark.parametrize(
    ("syntax", "marker", "skip"),
    [
        (uid.JPEGLosslessSV1, b"\xff\xc3", 4),  # The bit depth.
        (uid.JPEGLosslessSV1, b"\xff\xc4", 0),  # A marker.
        (uid.JPEGLSLossless, b"\xff\xf7", 5),  # The rows.
        (uid.JPEG2000Lossless, b"\xff\x51", 7),  # The columns.
    ],
)
def test_a_damaged_stream_header_never_reaches_the_codec(tmp_path, syntax, marker, skip):
    path = write_dicom(tmp_path / "a.dcm", DEEP, bits=12, syntax=syntax)
    content = bytearray(path.read_bytes())
    content[content.index(marker) + skip] = 0x7F
    path.write_bytes(content)
    with pytest.raises(InputError, match="compressed pixel data is truncated or damaged"):
        read_image(path)


@pytest.mark.parametrize(
    ("tags", "limit"),
    [
        ({"Rows": 60_000, "Columns": 60_000}, "80,000,000"),
        ({"Rows": 512, "Columns": 512, "NumberOfFrames": 9_000}, "2,147,483,648"),
    ],
)
def test_oversized_files_are_refused_from_the_header(shown, tags, limit):
    with pytest.raises(InputError, match=f"limit of {limit}"):
        shown(**tags)


def test_a_deflated_file_is_not_inflated_past_the_limit(shown, monkeypatch):
    monkeypatch.setattr("medda.imaging.dicom_tags.MOST_INFLATED_BYTES", 2**20)
    with pytest.raises(InputError, match="limit of 1 MiB"):
        shown(np.eye(1024, dtype=np.uint16), syntax=uid.DeflatedExplicitVRLittleEndian)


def test_tags_are_text_and_only_dicom_has_them(tmp_path):
    tags = {"PatientID": "007", "Manufacturer": "", "ImageType": ["ORIGINAL", "PRIMARY"]}
    scan = ImageRef((write_dicom(tmp_path / "a", DEEP, **tags),))
    photograph = ImageRef((write_raster(tmp_path / "a.png", picture()),))
    assert read_tags(scan, [*tags, "Rows", "PatientSex"]) == {
        "PatientID": "007",
        "ImageType": "ORIGINAL\\PRIMARY",
        "Rows": "48",
    }
    assert read_tags(photograph, tags) == {}
