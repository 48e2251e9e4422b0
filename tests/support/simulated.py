"""A simulated accelerator: its tensors hold values on the CPU, and keep to a GPU's rules.

It shows misplaced tensors and dtypes that a device lacks. It says nothing of real kernels or speed.
"""

import contextlib
import gc
import weakref

import torch
from torch.utils import backend_registration

from torch_perclass._schema import backend

NAME = "privateuseone"  # under another name, torch would offer it to frameworks as the accelerator
_SET_UP = getattr(backend_registration, "_setup_privateuseone_for_python_backend", None)
AVAILABLE = _SET_UP is not None
_FACTORIES = ["empty.memory_format", "empty_strided", "arange", "arange.start", "arange.start_step"]
_TAKES_HOST_INDICES = {"index", "index_put_", "index_put", "_index_put_impl_"}
_TAKES_HOST_NUMBERS = {*_TAKES_HOST_INDICES, "fill_", "masked_fill_", "index_fill_", "where"}
_TAKES_HOST_NUMBERS |= {"floor_divide", "rsub"}  # pointwise, but not tagged so

_library = None
_profile = "cuda"
_alive = weakref.WeakValueDictionary()


class SimulatedTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        if values.dtype == torch.float64 and _profile == "mps":
            raise TypeError("This device has no float64.")
        # A view is an inference tensor just if its base is.
        with torch.inference_mode(values.is_inference()):
            self = torch.Tensor._make_wrapper_subclass(
                cls,
                values.shape,
                values.stride(),
                values.storage_offset(),
                dtype=values.dtype,
                device=torch.device(NAME, 0),
            )
        self.on_host = values
        _alive[id(self)] = self
        return self

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return _run(operator, *args, **kwargs or {})

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("Cannot convert a device tensor to NumPy. Use Tensor.cpu() first.")
        return self.cpu().numpy(force=True)

    def __format__(self, spec):
        return format(self.item(), spec) if self.ndim == 0 else repr(self)

    def __repr__(self):
        return f"simulated {self.cpu()!r}"

    def __reduce_ex__(self, protocol):
        return torch.Tensor.to, (self.cpu(), NAME)


def _run(operator, *args, **kwargs):
    """Run an operator on the values behind the tensors."""
    tensors = tensors_in([*args, *kwargs.values()])
    _keep_to_the_rules(operator, args, kwargs, tensors)
    leaves = kwargs.get("device") is not None and kwargs["device"].type != NAME
    if "device" in kwargs and not leaves:
        kwargs["device"] = torch.device("cpu")
    given = {id(_on_host(x)): x for x in tensors}
    kwargs = {key: _convert(value, _on_host) for key, value in kwargs.items()}
    found = operator(*_convert(args, _on_host), **kwargs)
    if leaves:
        return found
    return _convert(
        found, (lambda x: given[id(x)]) if operator._schema.is_mutable else SimulatedTensor
    )


def _on_host(tensor):
    return getattr(tensor, "on_host", tensor)


def _convert(value, function):
    if isinstance(value, list | tuple):
        return type(value)([_convert(item, function) for item in value])
    return function(value) if isinstance(value, torch.Tensor) else value


def tensors_in(values):
    found = []
    _convert(values, found.append)
    return found


def _keep_to_the_rules(operator, args, kwargs, tensors):
    name = operator.overloadpacket.__name__
    if name in _TAKES_HOST_INDICES and not args[0].is_cpu:
        tensors = [x for x in tensors if not any(x is index for index in args[1])]
    # Some operators take a 0-d tensor on the CPU as a number, unless they write to it.
    takes_numbers = torch.Tag.pointwise in operator.tags or name in _TAKES_HOST_NUMBERS
    written = args[0] if name[-1] == "_" else None
    on_cpu = [x for x in tensors if x.is_cpu and (x.ndim or x is written or not takes_numbers)]
    if on_cpu and name not in ("copy_", "_to_copy"):
        raise RuntimeError(f"Expected all tensors to be on the same device, in {name}.")
    if name == "cumsum" and torch.are_deterministic_algorithms_enabled():
        if (kwargs.get("dtype") or args[0].dtype).is_floating_point:  # as CUDA before torch 2.6
            raise RuntimeError("cumsum of floats has no deterministic implementation.")
    if _profile == "mps" and name in ("add_", "sub_") and kwargs.get("alpha", 1) != 1:
        if torch.result_type(args[0], args[1]) != args[0].dtype:
            raise RuntimeError(f"There is no kernel for {name} with alpha into a narrower dtype.")


def _register():
    """Tensors come about in factories, and in copies that torch makes past the subclass."""
    _SET_UP()
    # Otherwise torch's checkpoints would look for its streams, in every later test.
    getattr(torch, NAME).is_available = lambda: False
    library = torch.library.Library("aten", "IMPL")
    for name in _FACTORIES:
        packet, _, overload = name.partition(".")
        operator = getattr(getattr(torch.ops.aten, packet), overload or "default")
        library.impl(
            name, lambda *a, operator=operator, **k: _run(operator, *a, **k), "PrivateUse1"
        )

    def copy_from(source, target, non_blocking=False):
        _on_host(target).copy_(_on_host(source))
        return target

    library.impl("_copy_from", copy_from, "PrivateUse1")
    return library


def bytes_held():
    gc.collect()
    storages = [tensor.on_host.untyped_storage() for tensor in _alive.values()]
    return sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())


@contextlib.contextmanager
def device(profile):
    """The device, with the rules of "cuda" or of "mps". The package takes it for such a one."""
    global _library, _profile
    _library, _profile = _library or _register(), profile
    backend.TRAITS[NAME] = backend.TRAITS[profile]
    yield torch.device(NAME, 0)
    del backend.TRAITS[NAME]
