import shutil

import pytest
from pydicom import uid
from pydicom.data import get_testdata_file

from medda.errors import InputError
from medda.imaging.discovery import find_images, is_clutter, ref_for
from medda.imaging.reading import read_scan
from tests.imaging.writers import picture, volume, write_dicom, write_raster, write_series


def names(folder):
    return [ref.name.removeprefix(f"{folder}/") for ref in find_images(folder).images]


def test_clutter_is_not_counted_and_capitals_are_read(tmp_path):
    clutter = [".DS_Store", "._x.jpg", "Thumbs.db", "__MACOSX/x.jpg", ".ipynb_checkpoints/x.png"]
    for name in [*clutter, "b/X.JPG", "a/deep/y.png", "a/z.TIFF"]:
        write_raster(tmp_path / name, picture(), format="PNG")
    assert names(tmp_path) == ["a/deep/y.png", "a/z.TIFF", "b/X.JPG"]
    assert find_images(tmp_path).not_images == 0
    assert is_clutter(tmp_path / "__MACOSX")
    assert not is_clutter(tmp_path / ".hidden" / "NORMAL")


def test_dicom_is_found_without_an_extension_and_other_objects_are_counted(tmp_path):
    write_dicom(tmp_path / "IM0001", picture())
    write_dicom(tmp_path / "1.2.840.5", picture())
    for name in ("DICOMDIR", "reportsi.dcm", "rtdose.dcm"):
        shutil.copy(get_testdata_file(name, download=False), tmp_path)
    state = uid.GrayscaleSoftcopyPresentationStateStorage
    write_dicom(tmp_path / "PS0001", picture(), SOPClassUID=state)
    (tmp_path / "notes.txt").write_text("no image")
    assert names(tmp_path) == ["1.2.840.5", "IM0001"]
    assert find_images(tmp_path).not_images == 5


def test_series_are_kept_apart_and_names_lead_back_to_them(tmp_path):
    write_series(tmp_path / "alone", volume(3))
    write_series(tmp_path / "both#2", volume(3), prefix="A", series_uid="1.2.3")
    write_series(tmp_path / "both#2", volume(4), prefix="B", series_uid="1.2.4")
    write_series(tmp_path / "both#2", volume(1), prefix="C")
    write_raster(tmp_path / "odd#name.png", picture())
    assert names(tmp_path) == [
        "alone", "both#2#1.2.3", "both#2#1.2.4", "both#2/C0000", "odd#name.png",
    ]  # fmt: skip
    refs = find_images(tmp_path).images
    assert [len(ref.files) for ref in refs] == [3, 3, 4, 1, 1]
    assert [ref_for(ref.name) for ref in refs] == refs
    with pytest.raises(InputError, match="3 images or series"):
        ref_for(tmp_path / "both#2")


def test_radiographs_of_one_series_stay_separate_cases(tmp_path):
    for view in ("frontal", "lateral"):
        write_dicom(tmp_path / view, picture(), SeriesInstanceUID="1.2.3")
    assert names(tmp_path) == ["frontal", "lateral"]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_damaged_files_that_look_like_images_surface_as_unreadable(tmp_path):
    whole = write_dicom(tmp_path / "whole", picture()).read_bytes()
    (tmp_path / "whole").unlink()
    for length in range(132, len(whole) - picture().size + 30, 7):
        (tmp_path / f"cut{length}").write_bytes(whole[:length])
    for name in ("a.dcm", "a.jpg", "a.nii.gz", "a.npz", "a.heic"):
        (tmp_path / name).write_bytes(b"not what the name says")
        (tmp_path / f"empty-{name}").touch()
    (tmp_path / "link.dcm").symlink_to(tmp_path / "gone")
    found = find_images(tmp_path)
    assert (len(found.images), found.not_images) == (len(list(tmp_path.iterdir())), 0)
    for ref in found.images:
        with pytest.raises(InputError, match=ref.files[0].name):
            read_scan(ref)


def test_linked_folders_are_followed_without_going_round(tmp_path):
    write_raster(tmp_path / "store/a.png", picture())
    (tmp_path / "data").mkdir()
    (tmp_path / "data/linked").symlink_to(tmp_path / "store")
    (tmp_path / "store/back").symlink_to(tmp_path / "data")
    assert names(tmp_path / "data") == ["linked/a.png"]


def test_a_missing_folder_is_an_error(tmp_path):
    with pytest.raises(InputError, match=r"Cannot list the folder .*absent"):
        find_images(tmp_path / "absent")
