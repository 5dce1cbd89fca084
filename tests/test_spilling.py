import tracemalloc

import numpy as np

from medda.spilling import spill


def test_rows_come_back_in_order_with_none_held_in_memory_or_left_on_disk(tmp_path):
    rows = (np.full(1000, number, np.float32).tobytes() for number in range(1000))
    tracemalloc.start()
    table = spill(rows, 1000, tmp_path)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < table.nbytes / 10
    assert table[[7, 999], -1].tolist() == [7, 999]
    assert not any(tmp_path.iterdir())
    assert spill([], 3, tmp_path).shape == (0, 3)
