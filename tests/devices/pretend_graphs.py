"""CUDA graphs on the pretend device."""

from contextlib import contextmanager

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from tests.devices.pretend_tensors import DEVICE


class Graph:
    """Like CUDA's, it repeats the recorded calls on the recorded memory, and runs no Python."""

    def __init__(self):
        self.calls, self.originals = [], []

    def record(self, op, args, kwargs):
        if op.is_view or torch.Tag.inplace_view in op.tags:
            return op(*args, **kwargs)
        self.originals += [(tensor, tensor.clone()) for tensor in _tensors((args, kwargs))]
        result = op(*args, **kwargs)
        given = tree_map_only(torch.Tensor, torch.Tensor.detach, (args, kwargs))
        self.calls.append((op, *given, _tensors(result)))
        return result

    def replay(self):
        for op, args, kwargs, results in self.calls:
            for recorded, fresh in zip(results, _tensors(op(*args, **kwargs)), strict=True):
                recorded.copy_(fresh)


class Stream:
    def wait_stream(self, other):
        """The CPU has finished each call by the time it returns."""


@contextmanager
def capture(graph, stream):
    with DEVICE.never_waiting(graph.record):
        yield
    for tensor, original in reversed(graph.originals):  # A real recording computes nothing.
        if 0 not in tensor.stride():
            tensor.copy_(original)


def _tensors(values):
    """Aliases, which keep their shapes whatever is done to the originals."""
    return [leaf.detach() for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]
