"""Whole volumes: slabs, frames, windows and sequences."""

from hashlib import sha256

import nibabel
import numpy as np
import pytest
from pydantic import ValidationError
from pydicom import uid

from medda.data.pixels import load_pixels, require_pixels, settled_for
from medda.imaging.discovery import find_images, ref_for
from medda.imaging.reading import read_scan
from medda.imaging.refs import ImageRef
from medda.imaging.settings import Preprocessing
from tests.imaging.writers import AXIAL, picture, write_dicom, write_raster, write_series


def head(spacing, shape, origin=(0, 0, 0), spot=1.0):
    """Slices × rows × columns of an egg of 100 × 120 × 80 mm, with a spot high on its left."""
    axes = zip(np.indices(shape, sparse=True), spacing, origin, strict=True)
    z, y, x = ((places + 0.5) * step + start for places, step, start in axes)
    egg = ((z - 60) / 50) ** 2 + ((y - 70) / 60) ** 2 + ((x - 70) / 40) ** 2 < 1
    return (egg * 1.0 + spot * (np.abs(z - 82.5) < 2.5) * (np.hypot(y - 70, x - 85) < 9)).astype(
        np.float32
    )


def write_volume(path, slices, spacing, origin=(0, 0, 0), turn=None, unit="mm"):
    affine = np.diag([-spacing[2], -spacing[1], spacing[0], 1.0])
    affine[:3, 3] = np.add(origin, np.divide(spacing, 2))[::-1] * (-1, -1, 1)
    affine[:3] /= {"mm": 1, "meter": 1000}[unit]
    image = nibabel.Nifti1Image(slices.T, affine)
    image = image.as_reoriented(turn) if turn else image
    image.header.set_xyzt_units(unit)
    image.to_filename(path)
    return ref_for(path)


def prepared(ref, modality="mri", **options):
    settings = Preprocessing(image_size=32, modality=modality, whole_volume=True, **options)
    pixels = require_pixels([ref], settings)
    return pixels.take(np.arange(len(pixels))).astype(int)


def why_unreadable(ref, **options):
    return load_pixels([ref], Preprocessing(image_size=32, **options))[1][0]


THICK, THIN = ((5, 2, 2), (24, 70, 70)), ((1, 1.25, 2.5), (120, 130, 64))


@pytest.fixture
def thick(tmp_path):
    return write_volume(tmp_path / "thick.nii", head(*THICK), THICK[0])


@pytest.mark.parametrize("unit", ["mm", "meter"])
def test_thin_slices_in_another_field_and_order_match_thick_ones(thick, tmp_path, unit):
    turn = [[2, 1], [0, -1], [1, 1]]
    thin = write_volume(tmp_path / "thin.nii", 700 * head(*THIN), THIN[0], turn=turn, unit=unit)
    ours, theirs = prepared(thick, plane="axial"), prepared(thin, plane="axial")
    assert ours.shape == theirs.shape == (20, 1, 32, 32)
    assert np.abs(ours - theirs).mean() < 8
    for slabs in (ours, theirs):  # The spot is brighter than all tissue, in its slab alone.
        assert np.flatnonzero((slabs > 240).any(axis=(1, 2, 3))).tolist() == [14]


def test_proportions_are_true_and_a_stated_spacing_fixes_the_scale(thick):
    def extents(**options):
        tissue = prepared(thick, **options).max(axis=(0, 1)) > 100
        return tissue.any(axis=1).sum(), tissue.any(axis=0).sum()

    assert extents() == pytest.approx((32, 21), abs=1)
    assert extents(pixel_spacing=8) == pytest.approx((15, 10), abs=1)
    assert extents(pixel_spacing=2) == (32, 32)


def test_the_number_of_slabs(thick, tmp_path):
    assert len(prepared(thick, slice_spacing=10)) == 10
    assert len(prepared(thick, plane="sagittal")) == pytest.approx(16, abs=1)
    capped = prepared(thick, most_slices=5)
    assert (len(capped), capped.max(axis=(1, 2, 3)).argmax()) == (5, 3)
    placeholder = write_volume(tmp_path / "a.nii", head(*THICK)[4:20], (1, 1, 1))
    assert len(prepared(placeholder)) == 8


def write_ct(folder, units, depths):
    tags = {"SOPClassUID": uid.CTImageStorage, "SeriesInstanceUID": uid.generate_uid()}
    tags |= {"Modality": "CT", "RescaleSlope": 1, "RescaleIntercept": -1024, "PixelSpacing": [2, 2]}
    tags |= {"ImageOrientationPatient": list(AXIAL), "WindowCenter": -600, "WindowWidth": 1500}
    for number, depth in enumerate(depths):
        stored = (units[number] + 1024).astype(np.uint16)
        write_dicom(folder / f"{number}.dcm", stored, ImagePositionPatient=[0, 0, depth], **tags)
    return ref_for(folder)


@pytest.fixture
def units():
    """Air, brain of 30 units, and a spot that is 4 denser."""
    egg = head(*THICK, spot=0)
    return -1000 + 1030 * egg + 4 * (head(*THICK) - egg)


def test_a_window_is_applied_to_all_the_bits_whatever_the_file_states(units, tmp_path):
    series = write_ct(tmp_path / "ct", units, 5 * np.arange(24))
    converted = write_volume(tmp_path / "ct.nii", units, THICK[0])
    slabs = prepared(series, "ct", window="brain")
    assert (slabs[5, 0, 16, 16], slabs.max()) == (96, 108)  # 30 and 34 of 0 to 80.
    np.testing.assert_allclose(prepared(converted, "ct", window="40/80"), slabs, atol=1)
    for modality in ("ct", "neutral"):
        blended = prepared(series, modality)
        np.testing.assert_allclose(prepared(converted, modality), blended, atol=1)
        assert blended[5, 0, 16, 16] == round(255 * np.mean([0.92, 0.475, 0.2944]))
    assert prepared(series, "ct", window=["brain", "lung"])[5, :, 16, 16].tolist() == [96, 235, 165]


def test_a_window_needs_hounsfield_units(thick, tmp_path):
    png = ref_for(write_raster(tmp_path / "a.png", picture()))
    for ref in (thick, png):
        assert "not Hounsfield units" in why_unreadable(ref, modality="ct", window="lung")


def test_unevenly_spaced_slices_keep_their_places(units, tmp_path):
    depths = [*np.arange(0, 60, 2.5), *np.arange(60, 120, 5)]
    uneven = write_ct(tmp_path / "a", units[np.floor_divide(depths, 5).astype(int)], depths)
    slabs = prepared(uneven, "ct", window="brain")
    assert len(slabs) == pytest.approx(20, abs=1)
    assert slabs.max(axis=(1, 2, 3)).argmax() == pytest.approx(14, abs=1)


def test_the_affine_follows_the_turn_to_viewing_order(tmp_path):
    voxels = np.zeros((6, 7, 8), np.float32)
    voxels[1, 2, 3] = 1
    ref = write_volume(tmp_path / "a.nii", voxels, (2, 3, 4), turn=[[1, -1], [2, 1], [0, -1]])
    scan = read_scan(ref)
    [place] = np.argwhere(scan.pixels[:, 0])
    np.testing.assert_allclose(scan.affine @ [*place, 1], [14, 7.5, 3, 1])


def test_sequences_become_channels_by_name_on_one_grid(tmp_path):
    origin = (-5, 10, 20)
    refs = [
        write_volume(tmp_path / "p1_T1.nii", head(*THICK, spot=0), THICK[0]),
        write_volume(tmp_path / "p1_T1_post.nii", head(*THIN, origin), THIN[0], origin),
        write_volume(tmp_path / "p1_t1ce.nii", 1 - head(*THICK), THICK[0]),
    ]
    slabs = prepared(ImageRef.bag(refs), sequences=["t1", "t1 post"])
    assert slabs.shape == (20, 3, 32, 32)
    assert (slabs[:, :2] > 240).any(axis=(2, 3)).sum(axis=0).tolist() == [0, 1]
    assert np.abs(slabs[:, 0] - slabs[:, 1]).mean() < 10

    plain = prepared(ImageRef.bag(refs), sequences=["t1"])
    assert plain.max() < 240

    def reason(ref, *names):
        return why_unreadable(ref, modality="mri", sequences=names)

    assert "none of its scans (p1_T1.nii," in reason(ImageRef.bag(refs), "t1", "flair")
    assert "2 of its scans" in reason(ImageRef.bag(refs), "p1")
    assert "data.bag_by" in reason(refs[0], "t1", "t2")
    assert "holds one volume" in reason(refs[0], 0, 1)


def test_sequences_by_series_description_and_by_number(tmp_path):
    stored = (100 * head(*THICK)).astype(np.uint16)
    for name, slices in (("Ax FLAIR", stored), ("T2 TSE", stored.clip(0, 100))):
        write_series(tmp_path / "study", slices, prefix=name[0], SeriesDescription=name)
    study = ImageRef.bag(find_images(tmp_path / "study").images)
    by_name = prepared(ref_for(study.name), sequences=["t2", "flair"])
    both = write_volume(tmp_path / "a.nii", np.stack([stored, stored.clip(0, 100)]), (2.5, 1, 1))
    np.testing.assert_allclose(prepared(both, sequences=[1, 0]), by_name, atol=1)
    assert by_name[:, 0].max() < by_name[:, 1].max()


def test_the_data_settle_whether_volumes_are_whole(thick, tmp_path):
    png, plain = ref_for(write_raster(tmp_path / "a.png", picture())), Preprocessing(image_size=32)
    assert settled_for([thick], plain).whole_volume
    assert not settled_for([thick], Preprocessing(image_size=32, slices=4)).whole_volume
    unstated, sampled = (Preprocessing(image_size=32, whole_volume=one) for one in (None, False))
    assert require_pixels([thick], sampled).keys == require_pixels([thick], unstated).keys
    as_released = (  # The text that fingerprints are of.
        b'1 {"modality":"neutral","crop_border":false,"equalise":false,"colour_constancy":true,'
        b'"crop_foreground":true,"slices":16,"slice_span":0.6,"volume_index":null,"image_size":32}'
        b" None"
    )
    [key] = require_pixels([png], settled_for([png], plain)).keys
    assert key.endswith(sha256(as_released).hexdigest()[:32])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"modality": "ct", "window": "lungs"}, "Did you mean"),
        ({"modality": "ct", "window": "40/0"}, "like 40/400"),
        ({"window": "lung"}, "belongs to the ct pipeline"),
        ({"slice_spacing": 3, "slices": 4}, "does not go with slices"),
        ({"plane": "axial", "whole_volume": False}, "does not go with whole_volume: false"),
        ({"modality": "mri", "sequences": [0, 1], "volume_index": 0}, "leave volume_index out"),
    ],
)
def test_options_that_cannot_work(options, message):
    with pytest.raises(ValidationError, match=message):
        Preprocessing(image_size=32, **options)
