import json
import shutil

import imagecodecs
import nibabel
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom.data import get_testdata_file
from pydicom.uid import MRImageStorage, generate_uid

import medda
from medda.data.domains import read_domains
from medda.data.identities import identify_people
from medda.data.notes import Notes
from medda.data.phantom import write_phantom
from medda.data.sources import read_cases
from medda.imaging.discovery import ref_for
from medda.imaging.reading import read_scan
from medda.imaging.scan import stretch
from medda.recipe.data import DataSettings
from medda.scanner.virtual import VirtualScanner
from medda.tables import read_table
from tests.imaging.writers import dicom, item, save, write_dicom

# The markers make any flip or transposition visible.
CHAIN = ["gamma:2", "gaussian_noise:sigma=0.03", "markers:1,height_percent=30"]
SAGITTAL = [0, 1, 0, 0, 0, -1]


def noise(*shape, most=255, dtype=np.uint8):
    return np.random.default_rng(shape).integers(0, most, shape, endpoint=True).astype(dtype)


def assert_corrupted(original, copy, tolerance=1e-4, volume_index=None):
    """The copy decodes to what the virtual scanner makes of the original."""
    before, after = (read_scan(ref_for(p), volume_index=volume_index) for p in (original, copy))
    expected = VirtualScanner(CHAIN)(before.pixels, before.digest)
    assert after.pixels.shape == expected.shape
    np.testing.assert_allclose(after.pixels, expected, atol=tolerance)


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def write_series(folder, prefix, volumes=1):
    folder.mkdir(parents=True, exist_ok=True)
    series = generate_uid()
    for number, plane in enumerate(noise(4 * volumes, 12, 10, most=4095, dtype=np.uint16)):
        dataset = pydicom.Dataset()
        dataset.SOPClassUID, dataset.Modality = MRImageStorage, "MR"
        dataset.SeriesInstanceUID, dataset.InstanceNumber = series, number
        dataset.ImageOrientationPatient = SAGITTAL
        dataset.ImagePositionPatient = [(3 * number) % 4, 0, 0]
        dataset.set_pixel_data(plane, "MONOCHROME2", 12)
        dataset.save_as(folder / f"{prefix}{number}", enforce_file_format=True)


@pytest.fixture(scope="module")
def phantom(tmp_path_factory):
    return write_phantom(
        tmp_path_factory.mktemp("sites"), source_images=6, target_images=3, size=48
    )


def test_the_copy_has_the_same_layout_and_cases_and_the_originals_are_untouched(
    cli, phantom, tmp_path
):
    before = contents(phantom.source)
    assert cli("corrupt", phantom.source, "--with", *CHAIN, "--out", tmp_path).status == 0
    assert contents(phantom.source) == before
    assert {str(p) for p in contents(tmp_path).keys() ^ before} == {
        "manifest.csv",
        "parameters.csv",
    }
    original = read_cases(phantom.source).table.drop(columns="path")
    for copy in (tmp_path, tmp_path / "manifest.csv"):
        assert read_cases(copy).table.drop(columns="path").equals(original)
    for name in before:
        assert_corrupted(phantom.source / name, tmp_path / name)


def test_the_recorded_parameters_replay_a_case(phantom, tmp_path):
    result = medda.corrupt(phantom.manifest, "xray_portable", out=tmp_path, seed=7)
    rows = read_table(result.parameters, ["path"])
    name = rows["path"].iloc[-1]
    steps, draws = (rows[rows["path"] == name][key].map(json.loads) for key in ("step", "drawn"))
    original = medda.read_image(phantom.manifest.parent / name)
    replayed = VirtualScanner(list(steps)).apply(original[None], list(draws))[0]
    np.testing.assert_allclose(medda.read_image(tmp_path / name), replayed, atol=1e-4)


def test_a_case_is_corrupted_alike_under_any_name_and_in_any_company(phantom, tmp_path):
    last = sorted(phantom.source.rglob("*.dcm"))[-1]
    medda.corrupt(phantom.source, CHAIN, out=tmp_path / "all")
    medda.corrupt(shutil.copy(last, tmp_path / "renamed"), CHAIN, out=tmp_path / "one")
    among_all = tmp_path / "all" / last.relative_to(phantom.source)
    assert among_all.read_bytes() == (tmp_path / "one" / "renamed").read_bytes()


@pytest.mark.parametrize(
    "name",
    [
        "CT_small.dcm", "MR_small_implicit.dcm", "MR_small_bigendian.dcm", "MR_small_RLE.dcm",
        "MR_small_jp2klossless.dcm", "image_dfl.dcm", "examples_palette.dcm",
        "SC_rgb_jpeg_dcmtk.dcm", "SC_rgb_rle_2frame.dcm",
    ],
)  # fmt: skip
def test_dicom_stays_dicom_with_new_uids_and_is_marked_derived(name, tmp_path):
    source = get_testdata_file(name, download=False)
    medda.corrupt(source, CHAIN, out=tmp_path)
    original, copy = pydicom.dcmread(source), pydicom.dcmread(tmp_path / name)
    assert_corrupted(source, tmp_path / name, 1e-4 if copy.SamplesPerPixel == 1 else 0.002)
    for keyword in ("SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID"):
        assert copy[keyword].value.is_valid
        assert copy[keyword].value != original[keyword].value
    assert copy.file_meta.MediaStorageSOPInstanceUID == copy.SOPInstanceUID
    assert copy.ImageType[0] == "DERIVED"
    assert "gaussian_noise" in copy.DerivationDescription
    assert copy.SourceImageSequence[0].ReferencedSOPInstanceUID == original.SOPInstanceUID


def test_inversion_and_functional_groups_are_not_applied_twice(tmp_path):
    dataset, group, rescale, window = (pydicom.Dataset() for _ in range(4))
    rescale.RescaleSlope, rescale.RescaleIntercept = 2, -100
    window.WindowCenter, window.WindowWidth = 150, 400
    group.PixelValueTransformationSequence, group.FrameVOILUTSequence = [rescale], [window]
    dataset.SharedFunctionalGroupsSequence, dataset.PresentationLUTShape = [group], "INVERSE"
    dataset.SOPClassUID = pydicom.uid.EnhancedMRImageStorage
    dataset.set_pixel_data(noise(3, 12, 10), "MONOCHROME1", 8)
    dataset.save_as(tmp_path / "a.dcm", enforce_file_format=True)
    medda.corrupt(tmp_path / "a.dcm", CHAIN, out=tmp_path / "out")
    assert_corrupted(tmp_path / "a.dcm", tmp_path / "out/a.dcm")


def test_series_that_share_a_folder_stay_apart_and_keep_their_geometry(tmp_path):
    write_series(tmp_path / "data", "a")
    write_series(tmp_path / "data", "b", volumes=2)
    result = medda.corrupt(tmp_path / "data", CHAIN, out=tmp_path / "out")
    originals, copies = read_cases(tmp_path / "data").refs, read_cases(result.manifest).refs
    assert [len(ref.files) for ref in copies] == [4, 8]
    for case, volume in [(0, 0), (1, 0), (1, 1)]:
        assert_corrupted(originals[case].name, copies[case].name, volume_index=volume)
    assert len({pydicom.dcmread(path).SOPInstanceUID for path in copies[1].files}) == 8


@pytest.mark.parametrize("shape", [(10, 12), (10, 12, 9), (10, 12, 9, 2)])
def test_nifti_keeps_its_affine_axes_and_units(shape, tmp_path):
    affine = np.array([[0, -2, 0.1, 5], [1.5, 0, 0, -7], [0, 0, -3, 9], [0, 0, 0, 1]])
    image = nibabel.Nifti1Image(noise(*shape, most=1000, dtype=np.int16), affine)
    image.to_filename(source := tmp_path / "t1.nii.gz")
    medda.corrupt(source, CHAIN, out=tmp_path / "out")
    copy = nibabel.load(tmp_path / "out" / source.name)
    np.testing.assert_array_equal(copy.affine, nibabel.load(source).affine)
    assert copy.shape == shape
    assert copy.get_fdata().max() == pytest.approx(1000, abs=30)
    before, after = (read_scan(ref_for(p), volume_index=1) for p in (source, copy.get_filename()))
    # Reading stretches a NIfTI volume to its own range.
    expected = stretch(VirtualScanner(CHAIN)(before.pixels, before.digest))
    np.testing.assert_allclose(after.pixels, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "array", "tolerance"),
    [
        ("grey.png", noise(20, 30), 0.002),
        ("alpha.png", noise(20, 30, 4), 0.002),
        ("deep.png", noise(20, 30, most=4095, dtype=np.uint16), 1e-4),
        ("deep.tif", noise(20, 30, most=4095, dtype=np.uint16), 1e-4),
        ("colour.JPG", noise(20, 30, 3), 0.02),
        ("colour.bmp", noise(20, 30, 3), 0.002),
        ("colour.webp", noise(20, 30, 3), 0.002),
    ],
)
def test_pictures_keep_their_format_and_depth(name, array, tolerance, tmp_path):
    Image.fromarray(array).save(source := tmp_path / name)
    medda.corrupt(source, CHAIN, out=tmp_path / "out")
    assert Image.open(tmp_path / "out" / name).format == Image.open(source).format
    assert_corrupted(source, tmp_path / "out" / name, tolerance)


def test_a_tiff_stack_keeps_its_pages(tmp_path):
    first, *rest = map(Image.fromarray, noise(3, 20, 30))
    first.save(tmp_path / "stack.tif", save_all=True, append_images=rest)
    medda.corrupt(tmp_path / "stack.tif", CHAIN, out=tmp_path / "out")
    assert_corrupted(tmp_path / "stack.tif", tmp_path / "out/stack.tif", 0.002)


def test_an_archive_keeps_its_labels(tmp_path):
    arrays = {f"{split}_images": noise(2, 12, 12, 3) for split in ("train", "val", "test")}
    labels = {name.replace("images", "labels"): np.array([[0], [1]]) for name in arrays}
    np.savez(source := tmp_path / "set.npz", **arrays, **labels)
    result = medda.corrupt(source, CHAIN, out=tmp_path / "out")
    assert np.load(result.folder / "set.npz")["val_labels"].tolist() == [[0], [1]]
    assert_corrupted(f"{source}#test_images/1", read_cases(result.manifest).refs[-1].name, 0.002)


def test_a_deep_jpeg_stays_deep(tmp_path):
    stream = imagecodecs.jpeg8_encode(noise(20, 30, most=4095, dtype=np.uint16), bitspersample=12)
    (tmp_path / "a.jpg").write_bytes(stream)
    medda.corrupt(tmp_path / "a.jpg", CHAIN, out=tmp_path / "out")
    assert_corrupted(tmp_path / "a.jpg", tmp_path / "out/a.jpg")


@pytest.mark.parametrize("kind", [nibabel.Nifti1Pair, nibabel.AnalyzeImage])
def test_a_pair_stays_a_pair(tmp_path, kind):
    kind(noise(10, 12, 9), np.diag([-1.0, 1, 2, 1])).to_filename(tmp_path / "a.img")
    result = medda.corrupt(tmp_path / "a.img", CHAIN, out=tmp_path / "out")
    before, after = (
        read_scan(ref_for(tmp_path / "a.img")),
        read_scan(*read_cases(result.folder).refs),
    )
    expected = stretch(VirtualScanner(CHAIN)(before.pixels, before.digest))
    np.testing.assert_allclose(after.pixels, expected, atol=1e-5)


def test_no_image_file_keeps_text_that_identifies_anyone(tmp_path):
    (data := tmp_path / "data").mkdir()
    secrets = ("DOE", "19610203", "51.4771", "1.2.777")
    code = item(CodeMeaning="DOE")
    dataset = dicom(
        noise(12, 10),
        PatientName="DOE^JANE",
        PatientID="DOE-1",
        PatientBirthDate="19610203",
        StudyDescription="Mrs DOE",
        AccessionNumber="DOE7",
        GPSLatitude=["51.4771", 0, 0],
        FrameOfReferenceUID="1.2.777",
        OtherPatientIDsSequence=[item(PatientID="DOE-2")],
        OperatorIdentificationSequence=[item(PersonIdentificationCodeSequence=[code])],
        SharedFunctionalGroupsSequence=[item(FrameContentSequence=[item(FrameComments="DOE")])],
    )
    for parent in (dataset, dataset.SharedFunctionalGroupsSequence[0]):
        parent.private_block(0x11, "VENDOR", create=True).add_new(1, "OB", b"DOE ")
    dataset.add_new(0x60003000, "OW", b"DOE ")  # An overlay.
    dataset.preamble, dataset.file_meta.SourceApplicationEntityTitle = b"DOE " * 32, "DOE"
    save(data / "a.dcm", dataset)
    volume = nibabel.Nifti1Image(noise(9, 9, 9), np.eye(4))
    analyze = nibabel.AnalyzeImage(noise(9, 9, 9), np.eye(4))
    for field in ("descrip", "aux_file", "db_name", "intent_name"):
        volume.header[field] = analyze.header["patient_id"] = "DOE"
    volume.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"DOE"))
    volume.to_filename(data / "b.nii")
    analyze.to_filename(data / "c.img")
    (exif := Image.Exif()).update({270: "DOE"})
    for suffix in ("jpg", "png", "tif", "webp"):
        Image.fromarray(noise(12, 10)).save(data / f"d.{suffix}", exif=exif)
    np.savez(data / "e.npz", images=noise(1, 12, 10), DOE=["DOE"])
    (data / "list.csv").write_text(
        "path\na.dcm\nb.nii\nc.img\nd.jpg\nd.png\nd.tif\nd.webp\ne.npz#images/0"
    )

    result = medda.corrupt(data / "list.csv", "blur:1", out=tmp_path / "out")
    copies = {path: c for path, c in contents(result.folder).items() if path.suffix != ".csv"}
    assert len(copies) == 9
    assert [(p, s) for p, content in copies.items() for s in secrets if s.encode() in content] == []
    assert read_scan(ref_for(result.folder / "b.nii")).pixels.shape == (9, 1, 9, 9)


def test_copies_group_by_pseudonym_and_the_manifest_leads_back_to_the_patients(tmp_path):
    for number, patient in enumerate(["A17", "a17", "B2", "anonymous"]):
        tags = {"PatientID": patient, "InstitutionName": "St Mary", "ViewPosition": "AP"}
        write_dicom(tmp_path / f"data/{number}.dcm", noise(12, 10 + number), **tags)
    result = medda.corrupt(tmp_path / "data", "blur:1", out=tmp_path / "out")
    original = read_cases(tmp_path / "data").known_columns()
    assert read_cases(result.manifest).known_columns()["patient"].equals(original["patient"])
    copies = read_cases(result.folder).known_columns()
    first, second, third, unknown = copies["patient"]
    assert first == second != third
    assert not {first, third} & {"", *original["patient"]}
    assert unknown == ""
    assert copies["site"].equals(original["site"])
    assert pydicom.dcmread(result.folder / "0.dcm").ViewPosition == "AP"


def test_an_interrupted_copy_leaves_nothing_and_can_be_repeated(phantom, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("medda.workflows.corrupt._parameter_rows", interrupt)
        with pytest.raises(KeyboardInterrupt):
            medda.corrupt(phantom.target, "blur:1", out=tmp_path / "out")
    assert not list(tmp_path.iterdir())
    assert medda.corrupt(phantom.target, "blur:1", out=tmp_path / "out").parameters.is_file()


def test_unreadable_images_are_listed_and_leave_no_partial_copy(cli, phantom, tmp_path):
    data = shutil.copytree(phantom.source, tmp_path / "data")
    (data / "NORMAL/empty.png").touch()
    (data / "PNEUMONIA/zz.dcm").write_bytes(b"not an image")
    finished = cli("corrupt", data, "--with", "blur:1", "--out", tmp_path / "out")
    assert finished.status == 2
    assert "empty.png" in finished.err
    assert "zz.dcm" in finished.err
    assert list(tmp_path.iterdir()) == [data]


@pytest.mark.parametrize(
    ("out", "steps", "message"),
    [
        ("source", ["blur:1"], "never overwritten"),
        ("source/copy", ["blur:1"], "is inside"),
        ("copy", ["blurr:1"], "Did you mean 'blur'"),
        ("copy", ["blur:1", "gamma:1", "--with", "jpeg:1"], "order is unclear"),
    ],
)
def test_refusals_come_before_any_writing(cli, phantom, out, steps, message):
    root = phantom.source.parent
    before = set(root.rglob("*"))
    finished = cli("corrupt", phantom.source, "--with", *steps, "--out", root / out)
    assert finished.status == 2
    assert message in finished.err
    assert set(root.rglob("*")) == before


@pytest.mark.parametrize("site", [{}, {"InstitutionName": "St Mary"}])
@pytest.mark.parametrize("copy", ["out", "out/manifest.csv"])
def test_a_copy_shows_the_same_people_as_its_original(tmp_path, site, copy):
    for number, patient in enumerate(["007", "B2"]):
        write_dicom(tmp_path / f"data/{number}.dcm", noise(12, 12), PatientID=patient, **site)
    medda.corrupt(tmp_path / "data", "blur:1", out=tmp_path / "out")
    domains = read_domains(DataSettings(source=tmp_path / "data", target=tmp_path / copy), Notes())
    assert identify_people(domains, "per_site").tolist() == [0, 1, 0, 1]


def test_a_manifests_columns_can_be_named(cli, tmp_path):
    Image.fromarray(noise(12, 12)).save(tmp_path / "a.png")
    (tmp_path / "m.csv").write_text("where,what\na.png,ill\n")
    named = ["--column", "path=where", "--column", "label=what"]
    out = tmp_path / "out"
    assert cli("corrupt", tmp_path / "m.csv", "--with", "blur:1", "--out", out, *named).status == 0
    assert read_cases(out / "manifest.csv").table["label"].tolist() == ["ill"]


def test_a_profile_is_read_within_the_limits_on_yaml(cli, tmp_path):
    (tmp_path / "deep.yaml").write_text("[" * 5000 + "]" * 5000)
    finished = cli("corrupt", "data", "--with", tmp_path / "deep.yaml", "--out", tmp_path / "out")
    assert finished.status == 2
    assert "nested more than 20 deep" in finished.err
