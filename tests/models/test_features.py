import errno
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from filelock import FileLock

import medda
from medda.errors import MeddaError
from medda.models.encoder import Encoder
from medda.models.features import LOTS, FeatureCache
from tests.training.arrays import ArrayPixels, squares


class CountingPixels(ArrayPixels):
    taken = 0

    def take(self, samples):
        self.taken += len(set(samples))
        return super().take(samples)


@pytest.fixture
def encoder(tmp_path, monkeypatch):
    monkeypatch.setenv("MEDDA_CACHE", str(tmp_path))
    return Encoder("test_resnet", 32, "all", "random")


def assert_are_features_of(features, images, encoder):
    np.testing.assert_allclose(features, encoder(torch.from_numpy(images) / 255), atol=1e-5)


def test_features_are_computed_once_for_each_backbone(encoder):
    images, cache = squares(6, seed=0)[0].array, FeatureCache(encoder)
    whole = cache.features(ArrayPixels(images, [0, 0, 0, 1, 2, 2]))
    assert_are_features_of(whole, images, encoder)
    part = CountingPixels(images[3:], [0, 1, 1])
    np.testing.assert_array_equal(FeatureCache(encoder).features(part), whole[3:])
    assert part.taken == 0
    other = Encoder("test_resnet", 32, "all", "random")
    assert not np.allclose(FeatureCache(other).features(part), whole[3:])
    assert {path.stat().st_mode & 0o077 for path in cache.store.folder.parent.rglob("*")} == {0}


def test_runs_that_start_together_divide_the_work(encoder):
    images = squares(200, seed=0)[0].array
    runs = [CountingPixels(images[:150]), CountingPixels(images[:49:-1].copy())]
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(FeatureCache(encoder).features, runs))
    assert sum(run.taken for run in runs) == len(images)
    for run, features in zip(runs, results, strict=True):
        assert_are_features_of(features, run.array, encoder)


def test_a_lone_image_is_computed_as_it_would_be_in_a_batch(encoder):
    pixels, sizes = squares(1, seed=0)[0], []
    with encoder.register_forward_pre_hook(lambda _, images: sizes.append(len(images[0]))):
        features = FeatureCache(encoder).features(pixels)
    assert sizes == [2]
    assert_are_features_of(features, pixels.array, encoder)


def test_an_interruption_leaves_no_lot_locked(encoder, monkeypatch):
    def interrupt(items, *_, **__):
        next(items)
        raise KeyboardInterrupt

    monkeypatch.setattr("medda.array_store.track", interrupt)
    cache = FeatureCache(encoder)
    with pytest.raises(KeyboardInterrupt) as kept_like_a_notebooks:
        cache.features(squares(6, seed=0)[0])
    locks = [FileLock(cache.store.folder / f"{lot}.lock", timeout=0) for lot in range(LOTS)]
    for lock in locks:
        with lock:
            assert lock.is_locked, kept_like_a_notebooks


def test_features_outlive_a_cleared_cache(encoder):
    pixels, cache = squares(6, seed=0)[0], FeatureCache(encoder)
    features = cache.features(pixels)
    assert medda.cache(clear=True).bytes_by_part["features"]
    assert not cache.store.folder.exists()
    assert_are_features_of(features, pixels.array, encoder)


def test_a_full_disk_is_explained_and_what_was_stored_is_kept(encoder, monkeypatch):
    def fill_small_disk(descriptor):
        shards.append(descriptor)
        if len(shards) > 3:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    shards = []
    images = squares(200, seed=0)[0].array
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fill_small_disk)
        with pytest.raises(MeddaError, match=r"No space left.*medda cache --clear.*MEDDA_CACHE"):
            FeatureCache(encoder).features(ArrayPixels(images))
    pixels = CountingPixels(images)
    assert_are_features_of(FeatureCache(encoder).features(pixels), images, encoder)
    assert 0 < pixels.taken < len(images)


def test_a_new_cache_version_computes_the_features_again(encoder, monkeypatch):
    pixels = CountingPixels(squares(4, seed=0)[0].array)
    FeatureCache(encoder).features(pixels)
    monkeypatch.setattr("medda.array_store.CACHE_VERSION", 0)
    FeatureCache(encoder).features(pixels)
    assert pixels.taken == 8
