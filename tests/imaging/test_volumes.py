import nibabel
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

from medda.errors import InputError
from medda.imaging.discovery import find_images, ref_for
from medda.imaging.reading import read_image, read_scan
from medda.imaging.scan import choose_slices
from tests.imaging.writers import (
    AXIAL,
    CORONAL,
    SAGITTAL,
    item,
    volume,
    write_dicom,
    write_nifti,
    write_series,
)

VOLUME = volume()


def slices_of(path, **options):
    return read_scan(ref_for(path), **options).pixels[:, 0]


@pytest.mark.parametrize("codes", ["LPS", "RAS", "LAS", "PIR", "SLA"])
def test_the_same_anatomy_gives_the_same_slices_however_nifti_stores_it(tmp_path, codes):
    lps = nibabel.load(write_nifti(tmp_path / "lps.nii", VOLUME))
    turn = nibabel.orientations.ornt_transform(
        *map(nibabel.orientations.axcodes2ornt, ("LPS", codes))
    )
    lps.as_reoriented(turn).to_filename(tmp_path / "turned.NII.GZ")
    assert_allclose(slices_of(tmp_path / "turned.NII.GZ"), VOLUME / 255, atol=1e-6)


def test_an_oblique_affine_takes_the_nearest_axes(tmp_path):
    affine = np.diag([-1.0, -1, 2, 1])
    affine[:3, :3] = Rotation.from_euler("xz", (20, 15), degrees=True).as_matrix() @ affine[:3, :3]
    nibabel.Nifti1Image(VOLUME.T, affine).to_filename(tmp_path / "a.nii")
    assert_allclose(slices_of(tmp_path / "a.nii"), VOLUME / 255, atol=1e-6)


def test_nifti_scaling_is_applied_in_either_byte_order(tmp_path):
    header = nibabel.Nifti1Header(endianness=">")
    header.set_data_dtype(np.int16)
    image = nibabel.Nifti1Image(VOLUME.T.astype(np.int16), np.diag([-1, -1, 1, 1]), header)
    image.header.set_slope_inter(-2, 10)
    image.to_filename(tmp_path / "a.nii")
    assert_allclose(slices_of(tmp_path / "a.nii"), 1 - VOLUME / 255, atol=1e-6)


def test_voxels_that_are_not_finite_become_finite(tmp_path):
    voxels, expected = VOLUME.astype(np.float32), VOLUME / 255
    voxels[4, 5, 5:8], expected[4, 5, 5:8] = (np.nan, np.inf, -np.inf), (0, 1, 0)
    assert_allclose(slices_of(write_nifti(tmp_path / "a.nii", voxels)), expected, atol=1e-6)


def test_four_dimensions_need_an_index_only_for_several_volumes(tmp_path):
    single = write_nifti(tmp_path / "one.nii", VOLUME[None])
    several = write_nifti(tmp_path / "two.nii.gz", np.stack([255 - VOLUME, VOLUME]))
    assert_allclose(slices_of(single), VOLUME / 255, atol=1e-6)
    assert_allclose(read_image(several, volume_index=1)[0], VOLUME[5] / 255, atol=1e-6)
    for index in (None, 2):
        with pytest.raises(InputError, match="2 volumes; set volume_index to 0 to 1"):
            slices_of(several, volume_index=index)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (nibabel.Nifti1Pair, "a.img"),
        (nibabel.Nifti1Pair, "A.IMG"),
        (nibabel.Nifti2Pair, "a.img.gz"),
        (nibabel.AnalyzeImage, "a.img"),
    ],
)
def test_a_pair_of_files_is_one_case_under_either_name(tmp_path, kind, name):
    kind(VOLUME.T[:, ::-1], np.diag([-1.0, 1, 2, 1])).to_filename(tmp_path / name)
    [ref], not_images = find_images(tmp_path)
    assert (ref.files, not_images) == ((tmp_path / name,), 0)
    assert set(ref.all_files) == set(tmp_path.iterdir())
    for half in ref.all_files:
        assert_allclose(slices_of(half), VOLUME / 255, atol=1e-6)


@pytest.mark.parametrize("lost", ["a.hdr", "a.img"])
def test_half_a_pair_is_a_case_that_names_the_other_half(tmp_path, lost):
    nibabel.Nifti1Pair(VOLUME, np.eye(4)).to_filename(tmp_path / "a.img")
    (tmp_path / lost).unlink()
    [ref] = find_images(tmp_path).images
    with pytest.raises(InputError, match=f"{lost} is missing"):
        read_scan(ref)


def test_analyze_in_another_plane_is_refused(tmp_path):
    image = nibabel.AnalyzeImage(VOLUME, np.eye(4))
    image.header["orient"] = b"\2"
    image.to_filename(tmp_path / "a.img")
    with pytest.raises(InputError, match="convert it to NIfTI"):
        slices_of(tmp_path / "a.img")


def test_a_flat_nifti_is_one_slice(tmp_path):
    read = slices_of(write_nifti(tmp_path / "a.nii", VOLUME[0]))
    assert_allclose(read, VOLUME[:1] / 255, atol=1e-6)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_a_truncated_nifti_is_unreadable(tmp_path, name):
    path = write_nifti(tmp_path / name, VOLUME)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match="truncated or damaged"):
        read_image(path)


def test_an_oversized_nifti_is_refused_from_its_header(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((2000, 2000, 2000))
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(4))
    with pytest.raises(InputError, match="limit of 2,147,483,648"):
        read_image(tmp_path / "a.nii")


def test_a_series_is_ordered_by_position_and_equals_its_nifti_twin(tmp_path):
    write_series(tmp_path / "series", VOLUME)
    assert_allclose(slices_of(tmp_path / "series"), VOLUME / 255, atol=1e-6)
    twin = write_nifti(tmp_path / "a.nii", VOLUME)
    assert_array_equal(read_image(tmp_path / "series"), read_image(twin))


def sagittal(axial):
    """Head at the top, face to the left; its normal runs to the patient's right."""
    return axial.transpose(2, 0, 1)[::-1, ::-1]


def coronal(axial):
    return axial.transpose(1, 0, 2)[:, ::-1]


@pytest.mark.parametrize(("cut", "orientation"), [(sagittal, SAGITTAL), (coronal, CORONAL)])
def test_a_full_volume_is_sliced_axially_whatever_plane_it_was_taken_in(tmp_path, cut, orientation):
    write_series(tmp_path, cut(VOLUME), orientation)
    assert_allclose(slices_of(tmp_path), VOLUME / 255, atol=1e-6)


def test_a_thin_stack_keeps_its_own_plane(tmp_path):
    write_series(tmp_path, volume(4), CORONAL)
    assert_allclose(slices_of(tmp_path), volume(4) / 255, atol=1e-6)


def test_a_series_without_geometry_goes_by_instance_number(tmp_path):
    paths = write_series(tmp_path, VOLUME, ImageOrientationPatient=None)
    assert_allclose(slices_of(tmp_path), VOLUME[np.argsort(paths)] / 255, atol=1e-6)


def test_repeated_positions_are_further_volumes(tmp_path):
    write_series(tmp_path, VOLUME, prefix="B", series_uid="1.2.3", InstanceNumber=1)
    later = write_series(tmp_path, 255 - VOLUME, prefix="A", series_uid="1.2.3", InstanceNumber=2)
    assert_allclose(slices_of(tmp_path, volume_index=0), VOLUME / 255, atol=1e-6)
    with pytest.raises(InputError, match="2 volumes"):
        slices_of(tmp_path)
    later[0].unlink()
    with pytest.raises(InputError, match="some slice positions occur more often"):
        slices_of(tmp_path, volume_index=0)


TWO = np.stack([VOLUME[:4], 255 - VOLUME[:4]])
IN_TURN = np.arange(8).reshape(2, 4)
SHUFFLED = np.array([[5, 0, 7, 2], [1, 6, 4, 3]])


def write_two_volumes(folder, numbers, shift=0.0, **pairs):
    """Each keyword has a value for the first volume and one for the second."""
    for which, depth in np.ndindex(2, 4):
        write_dicom(
            folder / f"IM{SHUFFLED[which, depth]}",
            TWO[which, depth],
            Modality="MR",
            SeriesInstanceUID="1.2.3",
            InstanceNumber=int(numbers[which, depth]),
            SliceThickness=5,
            ImageOrientationPatient=list(AXIAL),
            ImagePositionPatient=[0, 0, round(5 * depth + 0.004 + shift * which, 3)],
            **{keyword: pair[which] for keyword, pair in pairs.items()},
        )


def assert_two_volumes(place):
    for index in (0, 1):
        assert_allclose(slices_of(place, volume_index=index), TWO[index] / 255, atol=1e-6)
    with pytest.raises(InputError, match="2 volumes"):
        slices_of(place)


@pytest.mark.parametrize(
    "pairs",
    [
        {"EchoNumbers": (1, 2)},
        {"EchoTime": (9, 100)},
        {"EchoNumbers": (1, 1), "EchoTime": (9, 100)},
        {"TemporalPositionIdentifier": (9, 10)},
        {"ImageType": (["ORIGINAL", "PRIMARY", "M"], ["ORIGINAL", "PRIMARY", "P"])},
        {"DiffusionBValue": (0.0, 1000.0)},
        {"AcquisitionNumber": (1, 2)},
        {"AcquisitionTime": ("235950", "000010")},
        {"TriggerTime": (0, 40)},
    ],
)
def test_acquisitions_are_told_apart_whatever_the_instance_numbers(tmp_path, pairs):
    write_two_volumes(tmp_path, SHUFFLED, **pairs)
    assert_two_volumes(tmp_path)


@pytest.mark.parametrize("shift", [0.002, -0.03, 0.3])
@pytest.mark.parametrize("numbers", [IN_TURN, np.arange(8).reshape(4, 2).T])
def test_positions_that_nearly_repeat_are_further_volumes(tmp_path, numbers, shift):
    write_two_volumes(tmp_path, numbers, shift)
    assert_two_volumes(tmp_path)


def test_echoes_between_each_others_slices_are_not_interleaved(tmp_path):
    write_two_volumes(tmp_path, SHUFFLED, shift=2.5, EchoNumbers=(1, 2))
    assert_two_volumes(tmp_path)


def test_interleaved_passes_of_one_volume_stay_together(tmp_path):
    write_two_volumes(tmp_path, IN_TURN, 2.5, AcquisitionNumber=(1, 2), EchoTime=(101.9, 102.3))
    assert_allclose(slices_of(tmp_path), TWO.swapaxes(0, 1).reshape(8, 14, 12) / 255, atol=1e-6)


def test_volumes_go_by_instance_number_where_that_mixes_nothing(tmp_path):
    write_two_volumes(tmp_path, IN_TURN, EchoTime=(100, 9))
    assert_two_volumes(tmp_path)


@pytest.mark.parametrize("numbers", [SHUFFLED, IN_TURN % 4])
def test_repeats_that_nothing_tells_apart_are_refused(tmp_path, numbers):
    write_two_volumes(tmp_path, numbers)
    with pytest.raises(InputError, match="nothing in the headers says which files"):
        slices_of(tmp_path, volume_index=0)


def test_echoes_without_geometry_are_further_volumes(tmp_path):
    for number, pixels in enumerate(TWO.swapaxes(0, 1).reshape(8, 14, 12)):
        tags = {"SeriesInstanceUID": "1.2", "InstanceNumber": number, "EchoNumbers": number % 2}
        write_dicom(tmp_path / f"IM{number}", pixels, Modality="MR", **tags)
    assert_two_volumes(tmp_path)


def test_echoes_in_an_enhanced_file_are_told_apart(tmp_path):
    order = [divmod(int(place), 4) for place in np.argsort(SHUFFLED, axis=None)]
    groups = [
        item(
            MREchoSequence=[item(EffectiveEchoTime=(9.0, 100.0)[echo])],
            PlanePositionSequence=[item(ImagePositionPatient=[0, 0, depth])],
            PlaneOrientationSequence=[item(ImageOrientationPatient=list(AXIAL))],
        )
        for echo, depth in order
    ]
    frames = np.stack([TWO[place] for place in order])
    assert_two_volumes(write_dicom(tmp_path / "a", frames, PerFrameFunctionalGroupsSequence=groups))


def test_a_series_in_several_planes_is_refused(tmp_path):
    write_series(tmp_path, VOLUME[:2], series_uid="1.2.3")
    write_series(tmp_path, VOLUME[:2], SAGITTAL, prefix="S", series_uid="1.2.3")
    with pytest.raises(InputError, match="different planes"):
        slices_of(tmp_path)


def test_patients_that_an_anonymiser_gave_one_series_uid_are_never_merged(tmp_path):
    for patient in "AB":
        write_series(tmp_path, VOLUME[:1], prefix=patient, series_uid="1.2.3", PatientID=patient)
    with pytest.raises(InputError, match="another patient shares"):
        slices_of(tmp_path)


def test_a_damaged_slice_is_named(tmp_path):
    damaged = write_series(tmp_path, VOLUME)[4]
    damaged.write_bytes(damaged.read_bytes()[:-20])
    with pytest.raises(InputError, match=f"in {damaged.name}, it is truncated"):
        slices_of(tmp_path)


@pytest.mark.parametrize(
    ("most", "span", "expected"),
    [
        (3, 0.6, [13, 15, 17]),
        (16, 0.6, [12, 13, 14, 15, 16, 17]),
        (1, 1, [15]),
        (9, 0.01, [14, 15]),
    ],
)
def test_slices_are_spread_over_the_centre_of_what_is_not_blank(most, span, expected):
    pixels = np.zeros((23, 1, 2, 2))
    pixels[10:20, 0, 0, 0] = range(10, 20)
    assert choose_slices(pixels, most, span)[:, 0, 0, 0].tolist() == expected


def test_real_volumes_have_their_axial_shapes(real_data):
    assert slices_of(real_data / "mri/series").shape == (12, 384, 274)
    assert slices_of(real_data / "mri/chris_PD.nii.gz").shape[1:] == (256, 191)
    assert slices_of(real_data / "mri/pcasl.nii.gz", volume_index=1).shape[1:] == (68, 52)
