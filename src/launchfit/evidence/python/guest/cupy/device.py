"""CuPy's device queries, answered for the target. NumPy does the work of its array functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import cupy
import numpy

from .. import ndarrays
from ..idle import MILLISECONDS, Idle, answer
from ..journal import settings

_MAJOR, _MINOR = settings.capability
# Each row has a figure's name as an attribute, its name as a property, and its value.
_FIGURES = (
    ("ComputeCapabilityMajor", "major", _MAJOR),
    ("ComputeCapabilityMinor", "minor", _MINOR),
    ("MultiProcessorCount", "multiProcessorCount", settings.sms),
    ("WarpSize", "warpSize", settings.warp_size),
    ("MaxThreadsPerBlock", "maxThreadsPerBlock", settings.max_threads_per_block),
    ("MaxThreadsPerMultiProcessor", "maxThreadsPerMultiProcessor", settings.max_threads_per_sm),
    ("MaxRegistersPerBlock", "regsPerBlock", settings.registers_per_sm),
    ("MaxRegistersPerMultiprocessor", "regsPerMultiprocessor", settings.registers_per_sm),
    ("MaxSharedMemoryPerBlock", "sharedMemPerBlock", settings.default_smem_per_block),
    ("MaxSharedMemoryPerBlockOptin", "sharedMemPerBlockOptin", settings.max_smem_per_block),
    ("MaxSharedMemoryPerMultiprocessor", "sharedMemPerMultiprocessor", settings.smem_per_sm),
)
_ATTRIBUTES = {
    **{name: value for name, _, value in _FIGURES},
    **{f"MaxBlockDim{axis}": most for axis, most in zip("XYZ", settings.max_block_dims, strict=True)},
    **{f"MaxGridDim{axis}": most for axis, most in zip("XYZ", settings.max_grid_dims, strict=True)},
}
_PROPERTIES = {
    **{name: value for _, name, value in _FIGURES},
    "name": settings.product.encode(),
    "totalGlobalMem": settings.memory,
    "maxThreadsDim": tuple(settings.max_block_dims),
    "maxGridSize": tuple(settings.max_grid_dims),
}


class Device(Idle):
    id = 0
    compute_capability = f"{_MAJOR}{_MINOR}"
    attributes = _ATTRIBUTES
    mem_info = (settings.memory, settings.memory)


class Stream(Idle):
    null = Idle()


def _random(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps one of NumPy's random functions to take a `dtype`, as CuPy's do."""

    def wrapped(*args: Any, dtype: Any = None, **options: Any) -> Any:
        result = function(*args, **options)
        return None if result is None else ndarrays.on_device(numpy.asarray(result, dtype))

    return wrapped


def _arrays() -> None:
    for ours, theirs, wrap in (
        (cupy, numpy, ndarrays.giving_device_arrays),
        (cupy.linalg, numpy.linalg, ndarrays.giving_device_arrays),
        (cupy.random, numpy.random, _random),
    ):
        for name in vars(ours).keys() & vars(theirs).keys():
            function = vars(theirs)[name]
            if callable(function) and not isinstance(function, type) and not name.startswith("_"):
                setattr(ours, name, wrap(function))
    cupy.empty, cupy.empty_like = (
        cupy.zeros,
        lambda *args, **options: ndarrays.on_device(numpy.zeros_like(*args, **options)),
    )
    cupy.random.default_rng = numpy.random.default_rng
    cupy.ndarray = ndarrays.DeviceArray
    cupy.asnumpy = lambda array, *_, **__: (
        array.get() if isinstance(array, cupy.ndarray) else numpy.asarray(array)
    )
    cupy.get_array_module = answer(cupy)
    if hasattr(cupy, "testing"):
        cupy.testing.assert_allclose = numpy.testing.assert_allclose
        cupy.testing.assert_array_equal = numpy.testing.assert_array_equal


def _device() -> None:
    cuda, runtime = cupy.cuda, cupy.cuda.runtime
    cuda.Device = cuda.device.Device = Device
    cuda.Stream, cuda.Event = Stream, Idle
    cuda.stream.Stream = Stream
    ndarrays.DeviceArray.device = Device()
    cupy.is_available = cuda.is_available = answer(True)
    cupy.get_default_memory_pool = cuda.get_current_stream = answer(Idle())
    cuda.get_elapsed_time = answer(MILLISECONDS)
    cuda.device.get_compute_capability = answer(Device.compute_capability)
    runtime.getDeviceCount, runtime.getDevice = answer(1), answer(0)
    runtime.setDevice = runtime.deviceSynchronize = answer(None)
    runtime.getDeviceProperties, runtime.memGetInfo = answer(_PROPERTIES), answer(Device.mem_info)
    by_number = {getattr(runtime, f"cudaDevAttr{name}", None): value for name, value in _ATTRIBUTES.items()}
    runtime.deviceGetAttribute = lambda attribute, device: by_number[attribute]


def install() -> None:
    _arrays()
    _device()
