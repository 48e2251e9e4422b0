"""What code asks of an accelerator, real or simulated: operations, waits and the longest queue."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.support.simulated import tensors_in

_FREE = {"_unsafe_view", "empty", "empty_like", "_sparse_coo_tensor_with_dims_and_tensors"}
# The host needs a value from the device, or the size of a result that depends on values.
_READS_BACK = {
    *("_local_scalar_dense", "is_nonzero", "item", "equal", "nonzero", "masked_select"),
    *("bincount", "_unique2", "unique_consecutive", "repeat_interleave"),
    *("_unique", "unique_dim", "allclose", "histc", "multinomial"),
}
# XLA runs this on the CPU. Averages use it, as the docs say, and `update` does not.
_XLA_MAY_WAIT = {"aten::nansum"}
_INDEXING = {"index", "index_put_", "index_put", "_index_put_impl_"}
_SLOTS_ARGUMENT = {"index_add_": 2, "scatter_add_": 2, "scatter_": 2, "bincount": 0}


class Watch(TorchDispatchMode):
    """It sees only what touches `device`. For the CPU that is everything, as if it were a GPU."""

    def __init__(self, device, queues=False):
        super().__init__()
        self.operations, self.waits, self.longest_queue = [], [], 0
        self._type, self._queues = device.type, queues

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        before = self._runs_on_the_cpu()
        found, name = operator(*args, **kwargs or {}), operator.overloadpacket.__name__
        tensors = tensors_in([args, found])
        if any(x.device.type == self._type for x in tensors):
            if not operator.is_view and name not in _FREE:
                self.operations.append(operator)
            if self._is_wait(name, args, kwargs or {}, found) or self._runs_on_the_cpu() > before:
                self.waits.append(name)
            if self._queues:
                self._measure_queue(name, args)
        return found

    def _runs_on_the_cpu(self):
        """How many operations XLA has so far handed to the CPU, which it waits for."""
        if self._type != "xla":
            return 0
        from torch_xla.debug import metrics

        names = {x for x in metrics.counter_names() if x.startswith("aten::")} - _XLA_MAY_WAIT
        return sum(map(metrics.counter_value, names))

    def _is_wait(self, name, args, kwargs, found):
        if name in _INDEXING:
            indices = [x for x in args[1] if x is not None]
            return any(x.dtype == torch.bool or x.device != args[0].device for x in indices)
        if name in ("copy_", "_to_copy", "to"):
            source, target = (args[1], args[0]) if name == "copy_" else (args[0], found)
            at_once = kwargs.get("non_blocking") or any(x is True for x in args[1:])
            crosses = source.device != target.device and source.numel() > 0
            return crosses and not (at_once and source.is_cpu)
        if name == "lift_fresh":  # `torch.tensor` or a list of indices has been copied over
            return not found.is_cpu and found.numel() > 0
        return name in _READS_BACK

    def _measure_queue(self, name, args):
        slots = None
        if name in _SLOTS_ARGUMENT and args[0].ndim == 1:
            slots = args[_SLOTS_ARGUMENT[name]]
        elif name.startswith("_sparse_coo"):
            slots = args[3][0] * args[2][1] + args[3][1]
        if slots is not None and slots.numel():
            self.longest_queue = max(self.longest_queue, int(slots.cpu().bincount().max()))
