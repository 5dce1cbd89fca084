import nibabel as nib
import numpy as np
import pytest
from PIL import Image

from medda.data.sources import read_cases
from tests.data.toy_sets import write_images, write_lines


def write_mask(path, radius=20):
    path.parent.mkdir(parents=True, exist_ok=True)
    disc = np.hypot(*np.mgrid[-32:32, -32:32]) < radius
    if path.suffix == ".gz":
        nib.save(nib.Nifti1Image(np.dstack([disc, 2 * disc, disc]).astype("u1"), np.eye(4)), path)
    else:
        Image.fromarray(disc.astype("u1") * 255).save(path)


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        ("a/1.png b/2.png", "a/1_mask.png a/1_mask_1.png b/2_Segmentation.png"),
        ("a/images/1.png b/images/1.png", "a/masks/1.png b/masks/1.png"),
        ("images/a/1.png images/b/1.png", "masks/a/1.png masks/b/1.png"),
        ("a/1.png b/2.png", "masks/1.jpg masks/2.jpg"),
        ("a/1.png b/2.png", "a/GT/1.png b/lungMask/2.png a/mask_1.png"),
        ("a/case1.png b/case2.png", "a/case1_tumor.png b/case2_other1.png"),
        ("a/p1/p1_t1.png b/p2/p2_t1.png", "a/p1/p1_seg.nii.gz b/p2/p2_seg.nii.gz"),
        ("a/imagesTr/1_0000.png b/imagesTs/2_0000.png", "a/labelsTr/1.nii.gz"),
    ],
)
def test_masks_are_left_out_and_counted(tmp_path, images, masks):
    written = write_images(tmp_path, *images.split())
    for name in masks.split():
        write_mask(tmp_path / name)
    cases = read_cases(tmp_path)
    assert cases.table["path"].tolist() == list(map(str, written))
    assert (cases.table["label"].tolist(), cases.empty_classes) == (["a", "b"], ())
    assert f"Segmentation masks, left out: {len(masks.split())}." in cases.notes


def test_an_empty_mask_is_a_mask(tmp_path):
    write_images(tmp_path, "normal/1.png")
    write_mask(tmp_path / "normal/roi/1.png", radius=0)
    assert len(read_cases(tmp_path)) == 1


@pytest.mark.parametrize(
    "images",
    [
        "mask/1.png no_mask/1.png",
        "masks/1.png normal/1.png",
        "band/1.png seg/1_seg.png",
        "bare/1.png worn/1_mask.png",
        "seg_train/a/1.png seg_train/b/1.png",
    ],
)
def test_a_class_that_is_named_like_masks_stays(tmp_path, images):
    write_images(tmp_path, *images.split())
    cases = read_cases(tmp_path)
    assert (cases.table["label"].nunique(), cases.notes) == (2, ())


def test_cells_on_a_bright_slide_are_no_masks(tmp_path):
    write_images(tmp_path, "band/1.png", "seg/1.png")
    slide = np.random.default_rng(0).integers(235, 256, (64, 64))
    slide[20:44, 20:44] = np.random.default_rng(1).integers(40, 200, (24, 24))
    Image.fromarray(slide.astype("u1")).save(tmp_path / "seg/1.png")
    assert read_cases(tmp_path).table["label"].tolist() == ["band", "seg"]


def test_masks_alone_are_what_was_asked_for(tmp_path):
    for name in ("round/1_mask.png", "spiky/2_mask.png"):
        write_mask(tmp_path / name)
    assert len(read_cases(tmp_path)) == 2


def test_a_mask_does_not_stand_in_for_a_published_image(tmp_path):
    [image] = write_images(tmp_path, "photos/ISIC_1.jpg")
    write_mask(tmp_path / "masks/ISIC_1.png")
    write_lines(tmp_path / "HAM10000_metadata.csv", "lesion_id,image_id,dx", "L1,ISIC_1,mel")
    assert read_cases(tmp_path).table["path"].tolist() == [str(image)]
