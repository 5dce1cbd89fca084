from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pydicom
import pytest
from PIL import Image

from medda.data import phantom as module
from medda.data.phantom import Anatomy, cached_phantom, draw_chest, write_phantom
from medda.errors import InputError

write_tiny = partial(write_phantom, source_images=5, target_images=4, size=32)


def contents(phantom):
    root = phantom.source.parent
    return {path.relative_to(root): path.read_bytes() for path in root.rglob("*.*")}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    root = tmp_path_factory.mktemp("phantom")
    table = pd.read_csv(write_phantom(root, source_images=60, target_images=30).manifest)
    return table.assign(dicom=[pydicom.dcmread(root / path) for path in table.path])


def test_files_are_marked_and_agree_with_the_manifest(table):
    assert table.groupby("site").size().tolist() == [60, 30]
    assert table.groupby("site").label.nunique().tolist() == [2, 2]
    assert len({dicom.SeriesInstanceUID for dicom in table.dicom}) == 90
    for row in table.itertuples():
        assert row.path.split("/")[1] == row.label
        assert row.dicom.ImageComments.startswith("SYNTHETIC")
        assert (row.dicom.PatientID, row.dicom.PatientSex) == (row.patient, row.sex)
        assert row.dicom.PatientAge == f"{row.age:03}Y"


def test_patients_return_but_never_at_the_other_site(table):
    assert table.groupby("patient").size().max() > 1
    assert (table.groupby("patient")[["site", "label", "sex", "age"]].nunique() == 1).all(axis=None)


def test_no_two_images_are_near_duplicates(table):
    images = [Image.fromarray(dicom.pixel_array.astype(np.float32)) for dicom in table.dicom]
    similarity = np.corrcoef([np.ravel(image.resize((64, 64))) for image in images])
    assert np.triu(similarity, 1).max() < 0.99


def test_the_second_scanner_is_darker_and_noisier(table):
    pixels = np.array([dicom.pixel_array / 4095 for dicom in table.dicom])
    source, target = pixels[:60], pixels[60:]
    assert target.mean() < 0.85 * source.mean()
    assert np.diff(target, 2).std() > 2 * np.diff(source, 2).std()


def test_an_opacity_only_whitens_part_of_the_chest():
    anatomy = Anatomy.draw(np.random.default_rng(0))
    clear, ill = (draw_chest(anatomy, level, 96, np.random.default_rng(1)) for level in (0, 0.3))
    assert (ill >= clear - 1e-6).all()
    assert 0.01 < (ill - clear > 0.1).mean() < 0.25


def test_bytes_depend_on_the_seed_alone(tmp_path):
    first = contents(write_tiny(tmp_path / "a"))
    assert first == contents(write_tiny(tmp_path / "b"))
    assert first != contents(write_tiny(tmp_path / "c", seed=1))
    with pytest.raises(InputError, match="never overwritten"):
        write_tiny(tmp_path / "a")


def test_the_cache_is_drawn_once_despite_interruption_and_rivals(tmp_path, monkeypatch):
    calls = []

    def write_but_fail_at_first(folder):
        calls.append(write_tiny(folder))
        if len(calls) == 1:
            raise KeyboardInterrupt

    monkeypatch.setenv("MEDDA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(module, "write_phantom", write_but_fail_at_first)
    with pytest.raises(KeyboardInterrupt):
        cached_phantom()
    with ThreadPoolExecutor(3) as pool:
        (phantom,) = set(pool.map(lambda _: cached_phantom(), range(3)))
    assert len(calls) == 2
    assert contents(phantom) == contents(write_tiny(tmp_path / "fresh"))
