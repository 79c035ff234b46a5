"""CPU tensors that say they are on the GPU, and that know when they hold a kernel's output.

Both facts are kept on the storage, so views share them. A storage that Python did not see made, such as a
gradient's, is taken to be on the GPU.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import wraps
from typing import Any

import torch
import torch.utils._device as default_device
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack

from ... import arrays, uncomputed
from ..common import tensors_in
from .device import GPU
from .products import PRODUCTS, multiply

_ON_HOST, _UNCOMPUTED = "launchfit_on_host", "launchfit_uncomputed"
# Larger blocks come from the system as zeros, and cost nothing until they are touched.
_LARGEST_CLEARED = 32 << 20

_WHERE = {"device": GPU, "is_cuda": True, "is_cpu": False, "get_device": 0}
_EMPTY = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
_TESTS = {"__bool__", "is_nonzero", "__contains__"}
_COMPARISONS = {"allclose", "equal"}
_READS = {
    *("item", "tolist", "numpy", "__array__", "__int__", "__index__", "__float__"),
    *("nonzero", "argwhere", "masked_select", "unique", "unique_consecutive", "bincount"),
}
_OVERWRITES = {"zero_", "fill_", "copy_", "normal_", "uniform_", "random_"}


def _marks(tensor: Any) -> dict[str, Any]:
    with torch._C.DisableTorchFunction():
        try:
            marks: dict[str, Any] = vars(tensor.untyped_storage())
        except (RuntimeError, NotImplementedError):  # sparse tensors and functorch's have no storage
            marks = vars(tensor)
    return marks


def _on_gpu(tensor: Any) -> bool:
    return not _marks(tensor).get(_ON_HOST) and not tensor.is_meta


def is_uncomputed(tensor: Any) -> bool:
    return bool(_marks(tensor).get(_UNCOMPUTED))


def mark_uncomputed(value: Any) -> None:
    if isinstance(value, torch.Tensor):
        _marks(value)[_UNCOMPUTED] = True


def names_gpu(device: Any) -> bool:
    if isinstance(device, torch.device):
        return bool(device.type == "cuda")
    return type(device) is int or (isinstance(device, str) and device.startswith("cuda"))


class StandIn(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        if name == "__get__":
            return _attribute(function, args[0])
        if function is torch.device:
            return torch.device("cuda", *args) if args and type(args[0]) is int else function(*args, **kwargs)
        if name in ("_parse_to", "__set__"):
            return function(*args, **kwargs)
        if name == "get_device" and _on_gpu(args[0]):
            return 0
        if name in ("pin_memory", "record_stream"):
            return args[0]
        if name in ("to", "cuda", "cpu", "type", "type_as") and isinstance(args[0], torch.Tensor):
            return _move(name, args[0], args[1:], kwargs)
        return _compute(function, name, args, kwargs)


def _attribute(getter: Any, tensor: Any) -> Any:
    name, value = getattr(getter.__self__, "__name__", ""), getter(tensor)
    if name in _WHERE and _on_gpu(tensor):
        return _WHERE[name]
    if name == "grad" and value is not None:
        _marks(value).setdefault(_ON_HOST, not _on_gpu(tensor))
    return value


def _move(name: str, tensor: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    was_on_gpu = _on_gpu(tensor)
    if name == "type":
        kind = args[0] if args else kwargs.get("dtype")
        if kind is None:
            return tensor.type().replace("torch.", "torch.cuda.") if was_on_gpu else tensor.type()
        if isinstance(kind, torch.dtype):
            return _move("to", tensor, (kind,), {})
        kind = kind if isinstance(kind, str) else f"{kind.__module__}.{kind.__name__}"
        dtype = getattr(torch, kind.rpartition(".")[2]).dtype
        return _move("to", tensor, (GPU if ".cuda." in kind else "cpu", dtype), {})
    if name in ("cuda", "cpu"):
        return _move("to", tensor, (GPU if name == "cuda" else "cpu",), _without(kwargs, "device"))
    if args and isinstance(other := args[0], torch.Tensor):
        args = (GPU if _on_gpu(other) else other.device, other.dtype, *args[1:])
    positional = bool(args) and not isinstance(args[0], torch.dtype)
    device = args[0] if positional else kwargs.get("device")
    to_gpu = was_on_gpu if device is None else names_gpu(device)
    if device is not None and to_gpu:
        args, kwargs = (("cpu", *args[1:]), kwargs) if positional else (args, {**kwargs, "device": "cpu"})
    result = tensor.to(*args, **kwargs)
    if result is tensor and to_gpu != was_on_gpu:
        result = tensor.clone()
    _marks(result).update({_ON_HOST: not to_gpu, _UNCOMPUTED: is_uncomputed(tensor)})
    return result


def _without(kwargs: dict[str, Any], name: str) -> dict[str, Any]:
    return {key: value for key, value in kwargs.items() if key != name}


def _compute(function: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    inputs = list(tensors_in((*args, *kwargs.values())))
    device = kwargs.get("device")
    if device is None and function in default_device._device_constructors():
        device = default_device.CURRENT_DEVICE
    to_gpu = any(map(_on_gpu, inputs)) if device is None else names_gpu(device)
    if device is not None and to_gpu:
        kwargs["device"] = "cpu"
    if kwargs.get("pin_memory"):
        kwargs["pin_memory"] = False
    from_outputs = any(map(is_uncomputed, inputs)) and not name.startswith("new_") and "_like" not in name
    result = (
        multiply(function, inputs, args, kwargs) if to_gpu and name in PRODUCTS else function(*args, **kwargs)
    )
    if name in _EMPTY and result.layout == torch.strided and result.nbytes <= _LARGEST_CLEARED:
        # So that a run does not depend on what the memory held before.
        result.untyped_storage().fill_(0)
    if name in ("as_tensor", "asarray") and device is not None and to_gpu:
        # These share the memory of an array, which a copy to the GPU does not.
        result = result if inputs and _on_gpu(inputs[0]) else result.clone()
    if name in _OVERWRITES and args and args[0].nbytes == args[0].untyped_storage().nbytes():
        from_outputs = _marks(args[0])[_UNCOMPUTED] = any(map(is_uncomputed, inputs[1:]))
    known = [_marks(tensor) for tensor in inputs]
    for tensor in tensors_in(args[0] if name == "__setitem__" else result):
        marks = _marks(tensor)
        if not any(marks is input_marks for input_marks in known):
            marks[_ON_HOST] = not to_gpu
        if from_outputs:
            marks[_UNCOMPUTED] = True
    return _after_reading(name, args, result) if from_outputs else result


def _after_reading(name: str, args: tuple[Any, ...], result: Any) -> Any:
    if name in _COMPARISONS:
        return uncomputed.decide(True)
    if name in _TESTS:
        return uncomputed.decide(result)
    if name == "item" and isinstance(result, float):
        return uncomputed.Number(result)
    if name in _READS or _sizes_by_value(name, args):
        uncomputed.read()
    return result


def _sizes_by_value(name: str, args: tuple[Any, ...]) -> bool:
    """Returns whether the shape of the result depends on what an uncomputed tensor holds."""
    if name == "__getitem__":
        indices = args[1] if isinstance(args[1], tuple) else (args[1],)
        return any(
            is_uncomputed(tensor) and (isinstance(index, slice) or tensor.dtype == torch.bool)
            for index in indices
            for tensor in tensors_in(index)
        )
    if name == "repeat_interleave":
        return any(map(is_uncomputed, tensors_in(args[-1:] if len(args) == 1 else args[1:2])))
    return name in ("arange", "empty", "zeros", "ones") or (name == "where" and len(args) == 1)


def standing_in() -> AbstractContextManager[Any]:
    """Returns a context in which the `StandIn` mode is active.

    PyTorch leaves a mode while it handles a call, and does not carry it to a new thread.
    """
    if any(isinstance(mode, StandIn) for mode in _get_current_function_mode_stack()):
        return nullcontext()
    mode: AbstractContextManager[Any] = StandIn()
    return mode


def with_stand_in(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        with standing_in():
            return function(*args, **kwargs)

    return wrapped


def on_host(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a function that makes CPU tensors unseen by modes, so that they are marked as on the host."""

    @wraps(function)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        tensor = function(*args, **kwargs)
        _marks(tensor)[_ON_HOST] = True
        return tensor

    return wrapped


def install() -> None:
    arrays.markers.append(mark_uncomputed)
    torch.from_numpy, torch.frombuffer = on_host(torch.from_numpy), on_host(torch.frombuffer)
    torch.autograd._engine_run_backward = with_stand_in(torch.autograd._engine_run_backward)
    thread: Any = threading.Thread
    thread._bootstrap_inner = with_stand_in(thread._bootstrap_inner)
    StandIn().__enter__()
