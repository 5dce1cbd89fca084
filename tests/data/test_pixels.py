import errno
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import get_args

import nibabel
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import medda
from medda import array_store
from medda.data.pixels import (
    THUMBNAIL_SIDE,
    Pixels,
    PreparedCase,
    load_pixels,
    require_pixels,
    stream_pixels,
)
from medda.errors import InputError, MeddaError
from medda.imaging import reading
from medda.imaging.discovery import find_images, ref_for
from medda.imaging.pipelines import pipeline_for
from medda.imaging.settings import Modality, Preprocessing
from medda.scanner.virtual import VirtualScanner
from tests.imaging.writers import (
    picture,
    volume,
    write_in_every_encoding,
    write_nifti,
    write_raster,
)

CHEST = Preprocessing(modality="chest_xray", image_size=32)
IN_ANOTHER_PROCESS = """
import os, sys
from medda.data import pixels as module
from medda.imaging.discovery import find_images
from medda.imaging.settings import Preprocessing
refs, chest = find_images(sys.argv[1]).images, Preprocessing(modality="chest_xray", image_size=32)
"""


class Negative:
    """A scanner that notes what it is given."""

    key = "negative"

    def __init__(self):
        self.seen = []

    def __call__(self, pixels, case_digest):
        self.seen.append((pixels.shape, case_digest))
        return 1 - pixels


@pytest.fixture(autouse=True)
def cache_root(tmp_path_factory, monkeypatch):
    root = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("MEDDA_CACHE", str(root))
    return root


@pytest.fixture
def refs(tmp_path):
    return [ref_for(write_raster(tmp_path / f"{n}.png", picture(seed=n))) for n in range(6)]


@pytest.fixture
def decoded(monkeypatch):
    """The names of the files decoded so far."""
    names, read_scan = [], reading.read_scan

    def noting(ref, **options):
        names.append(ref.files[0].name)
        return read_scan(ref, **options)

    monkeypatch.setattr(reading, "read_scan", noting)
    return names


def thumbnails(pixels):
    return pixels.thumbnails(range(pixels.case_count))


def everything(pixels):
    return pixels.take(np.arange(len(pixels)))


def expected(refs):
    return [(pipeline_for(CHEST)(medda.read_image(ref.name)) * 255).round() for ref in refs]


def test_the_cache_holds_what_the_public_pipeline_gives(refs):
    pixels = require_pixels(refs, CHEST)
    assert_array_equal(everything(pixels), expected(refs))
    assert pixels.original_shapes.tolist() == [[48, 64]] * 6
    assert (thumbnails(pixels)[:, :8, :8] == 255).all()


@pytest.mark.parametrize("modality", get_args(Modality))
def test_one_picture_in_every_encoding_gives_one_tensor(tmp_path, modality):
    refs = [ref_for(path) for path in write_in_every_encoding(tmp_path, picture()).values()]
    samples = everything(require_pixels(refs, Preprocessing(modality=modality, image_size=32)))
    assert len(samples) == 6
    assert np.ptp(samples, axis=0).max() <= 1


def test_a_subset_or_a_reordering_decodes_nothing_again(refs, decoded):
    first = require_pixels([*refs[:4], refs[0]], CHEST)
    again = require_pixels([refs[3], refs[1]], CHEST)
    assert sorted(decoded) == ["0.png", "1.png", "2.png", "3.png"]
    assert_array_equal(everything(again), first.take([3, 1]))
    backwards = require_pixels(refs[::-1], CHEST)
    assert sorted(decoded[4:]) == ["4.png", "5.png"]
    assert_array_equal(everything(backwards), expected(refs[::-1]))


def test_an_edit_is_noticed_even_with_the_same_size_and_mtime(tmp_path):
    path = write_raster(tmp_path / "a.bmp", picture())
    before, status = require_pixels([ref_for(path)], CHEST), path.stat()
    write_raster(path, 255 - picture())
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    after = require_pixels([ref_for(path)], CHEST)
    assert_allclose(everything(after), 255 - everything(before), atol=1)


def test_preprocessing_and_scanner_change_the_keys_but_not_the_digests(tmp_path):
    refs, scanner = [ref_for(write_raster(tmp_path / "a.jpg", picture(600, 700)))], Negative()
    plain = require_pixels(refs, CHEST)
    larger = require_pixels(refs, Preprocessing(modality="chest_xray", image_size=512))
    scanned = require_pixels(refs, CHEST, scanner)
    assert plain.digests == larger.digests == scanned.digests
    assert len({*plain.keys, *larger.keys, *scanned.keys}) == 3
    assert scanner.seen == [((1, 1, 600, 700), plain.digests[0])]
    assert np.corrcoef(everything(plain).ravel(), everything(scanned).ravel())[0, 1] < -0.999
    assert_allclose(thumbnails(scanned), thumbnails(plain), atol=1)


def test_a_volume_is_one_case_of_several_samples(tmp_path, refs):
    head = ref_for(write_nifti(tmp_path / "a.nii", volume()))
    three, five = (
        require_pixels([refs[0], head, refs[1]], Preprocessing(image_size=16, slices=count))
        for count in (3, 5)
    )
    assert three.case_of.tolist() == [0, 1, 1, 1, 2]
    assert (len(five), five.digests) == (7, three.digests)
    assert_array_equal(thumbnails(five), thumbnails(three))


def test_a_thumbnail_keeps_the_contrast_of_a_sliver_of_the_range(tmp_path):
    faint = write_raster(tmp_path / "a.png", picture(64, 64).astype(np.uint16) + 30_000)
    assert_allclose(
        require_pixels([ref_for(faint)], CHEST).thumbnails([0])[0], picture(64, 64), atol=1
    )


def test_a_scanners_noise_does_not_drown_a_sliver_of_the_range(tmp_path):
    faint = write_raster(tmp_path / "faint.png", picture().astype(np.uint16) + 30_000)
    noisy = VirtualScanner("gaussian_noise:1")
    [sample] = everything(require_pixels([ref_for(faint)], CHEST, noisy))
    assert np.corrcoef(sample.ravel(), expected([ref_for(faint)])[0].ravel())[0, 1] > 0.95


def test_one_pass_reports_every_unreadable_file_until_it_is_repaired(refs):
    refs[0].files[0].write_bytes(b"")
    refs[4].files[0].unlink()
    pixels, unreadable = load_pixels(refs, CHEST)
    assert unreadable == {0: "the file is empty", 4: "the file does not exist"}
    assert_array_equal(everything(pixels), expected([*refs[1:4], refs[5]]))
    with pytest.raises(InputError, match=r"(?s)2 of 6 images.*0\.png: the file is empty.*4\.png"):
        require_pixels(refs, CHEST)
    write_raster(refs[0].files[0], picture())
    assert list(load_pixels(refs, CHEST)[1]) == [4]


def test_only_the_owner_can_read_the_cache(refs, cache_root):
    require_pixels(refs, CHEST)
    modes = {(path.is_dir(), path.stat().st_mode & 0o777) for path in cache_root.rglob("*")}
    assert modes == {(True, 0o700), (False, 0o600)}


def test_concurrent_runs_decode_each_file_once(refs, decoded):
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: everything(require_pixels(refs, CHEST)), range(3)))
    assert len(decoded) == 6
    assert_array_equal(results, [expected(refs)] * 3)


def test_a_killed_writer_leaves_no_entry_and_no_lock(tmp_path, refs, cache_root):
    dying = IN_ANOTHER_PROCESS + (
        "import numpy\n"
        "def prepare(*_):\n"
        "    yield module.PreparedCase(numpy.zeros(10**5, 'u1'), '', 'wrong', 1, 1, 1)\n"
        "    os.kill(os.getpid(), 9)\n"
        "module._Preparation.of_all = prepare\n"
        "module.load_pixels(refs, chest)"
    )
    assert subprocess.run([sys.executable, "-c", dying, tmp_path]).returncode == -signal.SIGKILL
    assert list(cache_root.rglob("*.unfinished"))
    assert_array_equal(everything(require_pixels(refs, CHEST)), expected(refs))
    assert not list(cache_root.rglob("*.unfinished"))


def test_a_warm_cache_needs_neither_monai_nor_torch(tmp_path, refs):
    (tmp_path / "empty.png").touch()
    load_pixels(find_images(tmp_path).images, CHEST)
    script = IN_ANOTHER_PROCESS + (
        "pixels, unreadable = module.load_pixels(refs, chest)\n"
        "print(len(pixels.take(range(6))), len(unreadable), {'torch', 'monai'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True)
    assert output == "6 1 set()\n"


def test_a_full_disk_is_explained_and_leaves_nothing_behind(refs, cache_root, monkeypatch):
    def no_space(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", no_space)
        with pytest.raises(MeddaError, match=r"No space left.*medda cache --clear.*MEDDA_CACHE"):
            require_pixels(refs, CHEST)
    assert {path.name for path in cache_root.glob("pixels/*/*")} <= {"0.lock"}
    assert_array_equal(everything(require_pixels(refs, CHEST)), expected(refs))


def test_a_shard_that_was_cut_short_is_not_trusted(refs, cache_root):
    require_pixels(refs, CHEST)
    [shard] = cache_root.rglob("*.shard")
    os.truncate(shard, shard.stat().st_size - 1)
    assert_array_equal(everything(require_pixels(refs, CHEST)), expected(refs))


def test_an_archive_that_finds_no_room_is_not_called_unreadable(tmp_path, monkeypatch):
    def no_space(dir):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    np.savez(tmp_path / "a.npz", images=picture()[None])
    monkeypatch.setattr(array_store, "TemporaryFile", no_space)
    with pytest.raises(MeddaError, match="No space left"):
        load_pixels(find_images(tmp_path).images, CHEST)


def test_many_shards_do_not_use_up_file_descriptors(tmp_path, cache_root, monkeypatch):
    stored = np.stack([picture(16, 16, seed) for seed in range(300)])
    np.savez(tmp_path / "a.npz", images=stored)
    refs = find_images(tmp_path).images
    wanted, open_before = expected(refs), len(os.listdir("/dev/fd"))  # noqa: PTH208
    monkeypatch.setattr(array_store, "SHARD_BYTES", 1)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    samples = everything(require_pixels(refs, CHEST))
    assert len(list(cache_root.rglob("*.shard"))) == 300
    assert len(os.listdir("/dev/fd")) - open_before <= 128  # noqa: PTH208
    assert_array_equal(samples, wanted)


def test_a_run_outlives_the_clearing_of_the_cache(refs):
    pixels = require_pixels(refs, CHEST)
    medda.cache(clear=True)
    assert_array_equal(everything(pixels), expected(refs))


def test_a_stream_gives_the_cached_pixels_and_writes_nothing(refs, cache_root, monkeypatch):
    monkeypatch.setattr("medda.data.pixels.CHUNK_BYTES", 20_000)
    chunks = list(stream_pixels(refs, CHEST))
    assert [chunk.case_count for chunk in chunks] == [4, 2]
    assert not list(cache_root.iterdir())
    streamed, cached = Pixels.concatenate(chunks), require_pixels(refs, CHEST)
    assert_array_equal(everything(streamed), everything(cached))
    assert streamed.keys == cached.keys


def test_a_stream_never_skips_a_file_and_lists_all_the_unreadable(refs, monkeypatch):
    monkeypatch.setattr("medda.data.pixels.CHUNK_BYTES", 1)
    for position in (1, 5):
        refs[position].files[0].write_bytes(b"")
    chunks = []
    with pytest.raises(InputError, match=r"(?s)2 of 6.*1\.png.*5\.png"):
        chunks.extend(stream_pixels(refs, CHEST))
    assert len(chunks) == 1


def test_reduced_decoding_of_real_radiographs_stays_close_to_full_decoding(real_data):
    refs = find_images(real_data / "kermany_fullres").images[:2]
    refs += find_images(real_data / "rsna").images[:2]
    difference = everything(require_pixels(refs, CHEST)) - np.array(expected(refs))
    assert np.abs(difference).mean() < 1.5


def test_a_new_cache_version_decodes_again_and_keeps_the_fingerprint(refs, decoded, monkeypatch):
    before = require_pixels(refs, CHEST)
    monkeypatch.setattr(array_store, "CACHE_VERSION", array_store.CACHE_VERSION + 1)
    assert require_pixels(refs, CHEST).fingerprint == before.fingerprint
    assert len(decoded) == 2 * len(refs)


def test_an_edited_header_of_a_pair_is_read_again(tmp_path):
    voxels = np.random.default_rng(0).random((12, 10, 4), np.float32)
    nibabel.Nifti1Pair(voxels, np.eye(4)).to_filename(tmp_path / "a.img")
    nibabel.Nifti1Pair(voxels, np.diag([-1, 1, 1, 1])).to_filename(tmp_path / "mirrored.img")
    refs = [ref_for(tmp_path / "a.img")]
    before = require_pixels(refs, CHEST).digests
    (tmp_path / "a.hdr").write_bytes((tmp_path / "mirrored.hdr").read_bytes())
    assert require_pixels(refs, CHEST).digests != before


def case(number, slices):
    """The thumbnail holds the case's number; slice s holds ten times that, plus s."""
    content = [number] * THUMBNAIL_SIDE**2 + [
        10 * number + s for s in range(slices) for _ in "abcd"
    ]
    return PreparedCase(np.array(content, np.uint8), "plain", f"digest{number}", slices, number, 7)


@pytest.fixture
def pixels():
    return Pixels([case(1, 1), case(2, 3), case(3, 2)], (1, 2, 2))


def contents(pixels):
    return pixels.take(range(len(pixels)))[:, 0, 0, 0].tolist()


def test_samples_are_the_slices_of_the_cases(pixels):
    assert (len(pixels), pixels.case_count) == (6, 3)
    assert pixels.case_of.tolist() == [0, 1, 1, 1, 2, 2]
    assert pixels.take([3, 0, -1, 3])[:, 0, 1, 1].tolist() == [22, 10, 31, 22]
    with pytest.raises(IndexError):
        pixels.take([6])


def test_a_selection_carries_everything_known_about_its_cases(pixels):
    chosen = pixels.select([2, 0])
    assert contents(chosen) == [30, 31, 10]
    assert chosen.case_of.tolist() == [0, 0, 1]
    assert chosen.digests == ["digest3", "digest1"]
    assert chosen.thumbnails([0, 1])[:, 63, 63].tolist() == [3, 1]
    assert chosen.original_shapes.tolist() == [[3, 7], [1, 7]]
    assert contents(pixels.select([True, False, True])) == [10, 30, 31]


def test_the_fingerprint_follows_content_and_order(pixels):
    joined = Pixels.concatenate([pixels.select([0]), pixels.select([]), pixels.select([1, 2])])
    assert contents(joined) == contents(pixels)
    assert joined.fingerprint == pixels.fingerprint != pixels.select([1, 0, 2]).fingerprint


def test_no_cases_keep_their_shapes(pixels):
    nothing = pixels.select([])
    assert nothing.take([]).shape == (0, 1, 2, 2)
    assert (nothing.thumbnails([]).shape, nothing.original_shapes.shape) == ((0, 64, 64), (0, 2))
