import numpy as np
import pytest

from medda.data.pixels import THUMBNAIL_SIDE, InMemory, Pixels, StoredCase


def case(number, slices):
    """The thumbnail holds the case's number; slice s holds ten times that, plus s."""
    content = [number] * THUMBNAIL_SIDE**2 + [
        10 * number + s for s in range(slices) for _ in "abcd"
    ]
    store = InMemory(np.array([99, *content], np.uint8))
    return StoredCase(store, 1, slices, (number, 7), f"digest{number}", "treatment")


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
