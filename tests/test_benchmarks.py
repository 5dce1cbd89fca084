"""The benchmarks reach into the trainer, and must keep up with it. Nothing here is timed."""

import pytest

from benchmarks.speed import others, ours
from benchmarks.speed.workload import Workload


@pytest.mark.parametrize("loop", [ours.medda, ours.bare, others.research_loop])
@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_a_turn_takes_the_workloads_steps(loop, sites):
    turn = loop(Workload(sites.source, "test_resnet", "dsan", "cpu", steps=2, image_size=32))
    first, second = turn()
    assert first != second
