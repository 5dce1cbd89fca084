import tracemalloc

import numpy as np
import pytest

import medda
from medda.array_store import ArrayStore, spill
from medda.errors import MeddaError
from medda.files import cache_folder


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("MEDDA_CACHE", str(tmp_path))
    return ArrayStore(cache_folder("features"), "0a" * 16)


def spell(store, words):
    """Each word as the store gives it back, and the words that had to be computed."""
    computed = []

    def compute(keys):
        computed.extend(keys)
        return ((np.frombuffer(key.encode(), np.uint8), [len(key)]) for key in keys)

    found = store.fetch(words, compute, "Spelling")
    assert all(facts == [len(key)] for key, (_, facts) in found.items())
    return [found[word][0][:].tobytes().decode() for word in words], computed


@pytest.mark.parametrize(
    "damage",
    [
        lambda shard: b"",
        lambda shard: shard[:-1],
        lambda shard: shard[1:] + bytes(1),
        lambda shard: bytes(len(shard)),
        lambda shard: shard.replace(b"[0,", b"[1,"),
    ],
)
def test_only_what_a_damaged_shard_held_is_computed_again(store, damage):
    spell(store, ["lung", "rib"])
    [shard] = store.folder.glob("*.shard")
    spell(store, ["heart"])
    shard.write_bytes(damage(shard.read_bytes()))
    assert spell(store, ["rib", "heart", "lung"]) == (["rib", "heart", "lung"], ["rib", "lung"])


def test_clearing_the_cache_while_it_is_filled_is_explained(store):
    def compute(keys):
        medda.cache(clear=True)
        yield np.ones(3), ()

    with pytest.raises(MeddaError, match="cleared while in use"):
        store.fetch(["lung"], compute, "Spelling")
    assert spell(store, ["lung"]) == (["lung"], ["lung"])


def test_spilled_rows_come_back_in_order_with_none_held_in_memory_or_left_on_disk(tmp_path):
    rows = (np.full(1000, number, np.float32).tobytes() for number in range(1000))
    tracemalloc.start()
    table = spill(rows, np.float32).reshape(-1, 1000)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < table.nbytes / 10
    assert table[[7, 999], -1].tolist() == [7, 999]
    assert not any(path.is_file() for path in tmp_path.rglob("*"))
    assert spill([]).shape == (0,)
