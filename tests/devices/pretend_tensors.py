"""Tensors on a pretend device: computed by the CPU, but held to a GPU's rules.

They do not mix with the host's, do not become arrays, have no float64 (as on Apple's MPS), and can
refuse whatever would make the host wait for a GPU.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

NAME = "pretend"
aten = torch.ops.aten
TAKE_HOST_TENSORS = {aten.copy_, aten.index, aten.index_put_, aten._index_put_impl_}
CHECKED_ON_THE_HOST = {aten._linalg_svd, aten._linalg_check_errors, aten._linalg_eigh}


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        layout = held.shape, held.stride(), held.storage_offset()
        tensor = cls._make_wrapper_subclass(cls, *layout, dtype=held.dtype, device=f"{NAME}:0")
        tensor.held = held
        return tensor

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return DEVICE.__torch_dispatch__(op, types, args, kwargs)

    def tolist(self):
        return self.cpu().tolist()

    def __reduce_ex__(self, protocol):
        return self.detach().cpu().__reduce_ex__(protocol)

    def __repr__(self):
        return f"Remote({self.held})"


class Device(TorchDispatchMode):
    may_wait = True

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        reads_device = any(isinstance(tensor, Remote) for tensor in tensors)
        place = kwargs.get("device")
        writes_device = place.type == NAME if place else reads_device
        if not (reads_device or writes_device):
            return op(*args, **kwargs)
        on_host = [tensor for tensor in tensors if not isinstance(tensor, Remote) and tensor.ndim]
        if on_host and reads_device and op.overloadpacket not in TAKE_HOST_TENSORS:
            raise RuntimeError(f"{op} was given tensors on two devices.")
        if not self.may_wait and (not writes_device or _waits(op, tensors, on_host, kwargs)):
            raise RuntimeError(f"{op} makes the host wait for the device.")
        held, options = tree_map_only(Remote, lambda tensor: tensor.held, (args, kwargs))
        options |= {"device": torch.device("cpu")} if place else {}
        result = op(*held, **options)
        if torch.Tag.inplace_view in op.tags:
            return return_and_correct_aliasing(op, args, kwargs, args[0])
        if op._schema.is_mutable and isinstance(result, torch.Tensor):
            return kwargs.get("out", args[0])
        return tree_map_only(torch.Tensor, _remote, result) if writes_device else result


def _remote(tensor):
    if tensor.dtype == torch.float64:
        raise TypeError("This device has no float64.")
    return Remote(tensor)


def _waits(op, tensors, on_host, kwargs):
    if op.overloadpacket in (aten.index, aten.index_put_, aten._index_put_impl_):
        return bool(on_host) or any(tensor.dtype == torch.bool for tensor in tensors[1:])
    if on_host or (op.overloadpacket is aten._to_copy and not isinstance(tensors[0], Remote)):
        return not kwargs.get("non_blocking")
    needs_values = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
    return bool(needs_values & set(op.tags)) or op.overloadpacket in CHECKED_ON_THE_HOST


DEVICE = Device()
