import zipfile
from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose

from medda.errors import InputError
from medda.imaging.discovery import find_images, ref_for
from medda.imaging.reading import read_image, read_scan


def images(*shape):
    return np.random.default_rng(0).integers(0, 64, shape, np.uint8)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_entries_of_a_large_array_are_read_in_any_order(tmp_path, save):
    stored = images(120, 100, 90, 3)  # Over three megabytes, so it is unpacked in chunks.
    save(tmp_path / "a.npz", train_labels=np.arange(120), train_images=stored)
    for index in np.random.default_rng(0).permutation(120):
        read = read_image(f"{tmp_path}/a.npz#train_images/{index}")
        assert (np.rint(read * 255) == stored[index].transpose(2, 0, 1)).all()


@pytest.mark.parametrize("shape", [(3, 8, 9), (3, 7, 8, 9)])
def test_grey_images_and_volumes(tmp_path, shape):
    np.savez_compressed(tmp_path / "a.npz", test_images=images(*shape))
    scan = read_scan(ref_for(f"{tmp_path}/a.npz#test_images/2"))
    assert_allclose(scan.pixels, images(*shape)[2].reshape(-1, 1, 8, 9) / 255, atol=1e-6)


def test_discovery_lists_the_entries_of_image_arrays(tmp_path):
    np.savez(tmp_path / "a.npz", val_images=images(11, 8, 8), val_labels=np.zeros((11, 1)))
    np.savez(tmp_path / "weights.npz", kernel=images(3, 8, 8))
    found = find_images(tmp_path)
    assert [ref.item for ref in found.images] == [f"val_images/{n}" for n in range(11)]
    assert found.not_images == 1


@pytest.mark.parametrize(
    ("item", "reason"),
    [
        ("", "name an entry"),
        ("#images/3", "only 3 entries"),
        ("#other/0", "no array 'other'"),
        ("#labels/0", "no stack of images"),
        ("#pickled/0", "plain numbers"),
    ],
)
def test_what_is_no_entry_is_refused(tmp_path, item, reason):
    pickled = np.full((3, 8, 8), None)
    np.savez(tmp_path / "a.npz", images=images(3, 8, 8), labels=np.zeros((3, 1)), pickled=pickled)
    with pytest.raises(InputError, match=reason):
        read_image(f"{tmp_path}/a.npz{item}")


def test_an_archive_with_too_many_entries_is_not_listed(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", images=np.zeros((2_000_001, 1, 1), np.uint8))
    [whole] = find_images(tmp_path).images
    with pytest.raises(InputError, match="limit of 2,000,000 images"):
        read_scan(whole)


def test_a_damaged_archive_is_refused(tmp_path):
    np.savez(tmp_path / "a.npz", images=images(30, 40, 40))
    content = bytearray((tmp_path / "a.npz").read_bytes())
    content[30_000] ^= 1
    (tmp_path / "a.npz").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        read_image(f"{tmp_path}/a.npz#images/0")


@pytest.mark.parametrize("is_damaged", [False, True])
def test_an_array_is_unpacked_once_for_all_its_entries(tmp_path, monkeypatch, is_damaged):
    np.savez_compressed(path := tmp_path / "a.npz", images=images(30, 40, 40))
    content = bytearray(path.read_bytes())
    content[30_000] ^= is_damaged
    path.write_bytes(content)
    refs, opened, unpatched = find_images(tmp_path).images, [], zipfile.ZipFile.open
    monkeypatch.setattr(zipfile.ZipFile, "open", lambda *a: opened.append(a) or unpatched(*a))
    for ref in reversed(refs):
        with pytest.raises(InputError, match="damaged") if is_damaged else nullcontext():
            read_scan(ref)
    assert (len(refs), len(opened)) == (30, 1)
