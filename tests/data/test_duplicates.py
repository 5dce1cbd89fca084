import numpy as np
import pytest
from PIL import Image

from medda.data.duplicates import duplicate_groups, find_duplicates
from tests.data.pictures import picture, recompressed


def search(stack):
    return find_duplicates(stack.__getitem__, len(stack))


def thumbnails(images):
    return np.stack([image.convert("L").resize((64, 64), Image.BILINEAR) for image in images])


def pairs_in(found):
    return set(zip(found["a"], found["b"], strict=True))


@pytest.fixture(scope="module")
def planted():
    """600 distinct pictures, then an exact, a recompressed and a darkened copy of 20 each."""
    images = [picture(seed) for seed in range(600)]
    images += images[:20] + [recompressed(image) for image in images[20:40]]
    images += [image.point(lambda value: 0.7 * value + 10) for image in images[40:60]]
    return thumbnails(images)


def test_every_planted_copy_is_found_and_nothing_else(planted):
    found = search(planted)
    assert pairs_in(found) == {(original, 600 + original) for original in range(60)}
    assert list(found["similarity"] == 1) == [True] * 20 + [False] * 40


def views(square):
    return [np.rot90(side, turns) for side in (square, square[:, ::-1]) for turns in range(4)]


def test_mirrored_and_turned_copies_are_found_and_nothing_else(planted):
    turned = [views(copy)[1 + number % 7] for number, copy in enumerate(planted[600:])]
    found = search(np.concatenate([planted[:600], turned]))
    assert pairs_in(found) == {(original, 600 + original) for original in range(60)}
    unturned = search(planted)["similarity"].clip(upper=0.9999)
    assert list(found["similarity"]) == pytest.approx(list(unturned), abs=2e-4)


@pytest.mark.parametrize("asymmetry", [0, 0.02, 0.1, 0.3])
def test_a_nearly_symmetric_image_is_found_in_every_orientation(asymmetry):
    plain = np.asarray(picture(0), float)
    blend = (1 - asymmetry) * (plain + plain[:, ::-1]) / 2 + asymmetry * plain
    copies = [Image.fromarray(view.astype(np.uint8)) for view in views(blend)]
    found = search(thumbnails([picture(1), *map(recompressed, copies)]))
    assert list(duplicate_groups(found, 9)) == [0] + [1] * 8


def test_the_order_of_the_input_does_not_matter(planted):
    noise = np.random.default_rng(0).integers(0, 3, (100, 64, 64), dtype=np.uint8)
    images = np.concatenate([planted, planted[99] // 2 + noise])
    order = np.random.default_rng(1).permutation(len(images))
    shuffled = search(images[order]).itertuples(index=False)
    restored = sorted((*sorted(order[[a, b]]), similarity) for a, b, similarity in shuffled)
    assert restored == list(search(images).itertuples(index=False, name=None))


def test_a_small_group_is_listed_in_full():
    images = [picture(0), picture(1), picture(0), recompressed(picture(0))]
    assert pairs_in(search(thumbnails(images))) == {(0, 2), (0, 3), (2, 3)}


@pytest.mark.parametrize("noise_levels", [1, 3])
def test_thousands_of_copies_need_one_pair_each(planted, noise_levels):
    noise = np.random.default_rng(0).integers(0, noise_levels, (2000, 64, 64), dtype=np.uint8)
    images = np.concatenate([planted[0] // 2 + noise, planted[1:3]])
    found = search(images)
    assert len(found) == 1999
    assert sorted(np.bincount(duplicate_groups(found, len(images)))) == [1, 1, 2000]


def test_a_shared_field_of_view_does_not_make_copies(planted):
    inside = np.hypot(*np.indices((64, 64)) - 31.5) < 30
    faint = (planted[[*range(100), 620]] // 25 + 180) * inside
    assert pairs_in(search(faint)) == {(20, 100)}


def test_blank_images_match_only_their_equals():
    levels = np.array([0, 10, 200, 10], np.uint8)
    assert pairs_in(search(np.tile(levels[:, None, None], (64, 64)))) == {(1, 3)}


@pytest.mark.parametrize("count", [0, 1])
def test_too_few_images_give_an_empty_table(planted, count):
    assert search(planted[:count]).to_dict("list") == {"a": [], "b": [], "similarity": []}


def copies_between_splits(folder, test_split):
    files = sorted(folder.rglob("*.jp*g"))
    found = search(thumbnails(map(Image.open, files)))
    pairs = [(files[a], files[b]) for a, b in pairs_in(found)]
    in_test = {file: file.parts[-3] == test_split for file in files}
    return [(a, b) if in_test[a] else (b, a) for a, b in pairs if in_test[a] != in_test[b]]


def test_the_brain_tumour_set_leaks(real_data):
    copies = copies_between_splits(real_data / "brain_tumor", "Testing")
    assert 250 <= len({tested for tested, _ in copies}) <= 265
    conflicts = {(a.parent.name, a.name, b.parent.name) for a, b in copies}
    assert ("glioma_tumor", "image(2).jpg", "meningioma_tumor") in conflicts
    assert ("glioma_tumor", "image(48).jpg", "meningioma_tumor") in conflicts


def test_kermany_does_not_leak(real_data):
    assert copies_between_splits(real_data / "kermany", "test") == []
