"""Tracks which tensors hold their true values.

The stand-in knows it for each byte of device memory, which is ordinary memory of this process. A tensor on
the host is computed unless its storage is marked.
"""

from __future__ import annotations

import weakref
from typing import Any

import torch

from ...native import add_array, library

_LARGEST_BYTES = 1 << 20
# A CPU multiplies these hundreds of times more slowly than 32-bit numbers.
_MOST_NARROW_NUMBERS = 1 << 16
_CPU = torch.device("cpu")
_MARK, _ARRAY = "launchfit_uncomputed", "launchfit_array"

has_marked_host_tensors = False


def is_plain(tensor: Any) -> bool:
    return (
        tensor.layout == torch.strided
        and not (tensor.is_nested or tensor.is_quantized)
        and torch._C._has_storage(tensor)
    )


def extent(tensor: Any) -> tuple[int, int]:
    """Returns the address of its first byte, and the distance to its last."""
    if tensor.is_contiguous() or not tensor.numel():
        return tensor.data_ptr(), tensor.nbytes
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.data_ptr(), (last + 1) * tensor.element_size()


def is_small(tensor: Any) -> bool:
    if not is_plain(tensor) or tensor.is_conj() or tensor.is_neg():
        return False
    is_narrow = tensor.is_floating_point() and tensor.element_size() < 4
    return bool(tensor.numel() <= _MOST_NARROW_NUMBERS if is_narrow else tensor.nbytes <= _LARGEST_BYTES)


def is_computed(tensor: Any) -> bool:
    if not is_plain(tensor):
        return not tensor.is_cuda
    if tensor.is_cuda:
        return bool(library.launchfit_is_computed(*extent(tensor)))
    return not (has_marked_host_tensors and vars(tensor.untyped_storage()).get(_MARK))


def is_uncomputed(value: Any) -> bool:
    """Returns whether a value of the program's is an uncomputed tensor.

    The value may be of a subclass that has no memory of its own.
    """
    if not isinstance(value, torch.Tensor) or torch._C._dispatch_keys(value).has(torch._C.DispatchKey.Python):
        return False
    with torch._C.DisableTorchFunction():
        return not is_computed(value)


def on_host(tensor: Any) -> Any:
    """Returns a tensor on the CPU that has the same memory."""
    if not tensor.is_cuda:
        return tensor
    address, size = extent(tensor)
    if not size:
        return torch.empty(tensor.shape, dtype=tensor.dtype, device=_CPU)
    storage = torch._C._construct_storage_from_data_pointer(address, _CPU, size)
    return torch.empty(0, dtype=tensor.dtype, device=_CPU).set_(storage, 0, tensor.shape, tensor.stride())


def is_dense(tensor: Any) -> bool:
    """Returns whether it has no gaps, which would hold another view's bytes."""
    return bool(extent(tensor)[1] <= tensor.nbytes)


def has_content(tensor: Any) -> bool:
    """Returns whether its bytes are its own, true or not, and were not left by an earlier tensor."""
    return (
        is_computed(tensor)
        or not tensor.is_cuda
        or (is_small(tensor) and _ARRAY in vars(tensor.untyped_storage()))
    )


def track_array(tensor: Any) -> None:
    storage = tensor.untyped_storage()
    array = storage.data_ptr(), storage.nbytes()
    if tensor.is_cuda and vars(storage).get(_ARRAY) != array:
        vars(storage)[_ARRAY] = array
        add_array(*array)
        weakref.finalize(storage, library.launchfit_remove_array, *array).atexit = False


def store(tensor: Any, value: Any, *, is_true: bool) -> None:
    if tensor.numel():
        track_array(tensor)
        on_host(tensor).copy_(value)
        library.launchfit_set_computed(*extent(tensor), is_true)


def forget(tensor: Any) -> None:
    global has_marked_host_tensors
    if not is_plain(tensor):
        return
    if tensor.is_cuda:
        library.launchfit_set_computed(*extent(tensor), False)
    elif tensor.numel():
        has_marked_host_tensors = vars(tensor.untyped_storage())[_MARK] = True


def note_overwritten_on_host(tensor: Any) -> None:
    if has_marked_host_tensors and is_plain(tensor) and tensor.nbytes == tensor.untyped_storage().nbytes():
        vars(tensor.untyped_storage()).pop(_MARK, None)


def note_written_by_kernel(value: Any) -> None:
    """Marks a tensor as written by a kernel whose launch a library's hook has replaced."""
    if isinstance(value, torch.Tensor) and value.is_cuda:
        library.launchfit_kernel_writes(value.data_ptr(), torch.cuda.current_stream(value.device).cuda_stream)


def shared_with_numpy(value: Any) -> Any:
    """Returns an array that shares a GPU tensor's memory, for CuPy's hooks.

    Writes through the array are not seen, so the tensor no longer counts as computed.
    """
    if not (isinstance(value, torch.Tensor) and value.is_cuda):
        return value
    from ... import ndarrays

    shared = on_host(value)
    # The tensor on the host does not own the memory.
    vars(shared.untyped_storage())["launchfit_owner"] = value
    array = ndarrays.on_device(shared.numpy())
    if not is_computed(value):
        ndarrays.mark_uncomputed(array)
    forget(value)
    return array
