import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from pydicom import dcmread, uid
from pydicom.data import get_testdata_file
from pydicom.encaps import encapsulate, get_frame
from pydicom.pixels import apply_windowing, convert_color_space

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


def test_big_endian_gives_the_same_pixels():
    big, little = read_image(sample("MR_small_bigendian.dcm")), read_image(sample("MR_small.dcm"))
    assert_array_equal(big, little)


def test_a_file_with_no_preamble_meta_or_extension_is_read(tmp_path):
    dataset = dicom(DEEP, bits=12)
    del dataset.file_meta
    dataset.save_as(tmp_path / "IM1", implicit_vr=True, little_endian=True)
    assert_allclose(read_image(tmp_path / "IM1")[0], DEEP / 4095, atol=1e-6)


def test_a_syntax_with_no_decoder_names_the_file_the_syntax_and_the_package(tmp_path):
    with pytest.raises(InputError, match=r"JPGExtended\.dcm.*JPEG Extended.*pylibjpeg-libjpeg"):
        read_image(sample("JPGExtended.dcm"))
    video = dicom(DEEP, PixelData=encapsulate([b"film"]))
    video.file_meta.TransferSyntaxUID = uid.MPEG2MPML
    with pytest.raises(InputError, match=r"a\.dcm.*MPEG2.*export the image uncompressed"):
        read_image(save(tmp_path / "a.dcm", video))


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
