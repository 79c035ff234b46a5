"""Redirects cuda-python's commonest runtime calls to the stand-in, since it has the runtime linked in."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable
from typing import Any

from . import native

_INT, _WORD = ctypes.c_int, ctypes.c_size_t
# Each function takes integers and handles, and gives results of these types.
_RESULTS = {
    **dict.fromkeys(("GetDeviceCount", "GetDevice", "DeviceGetAttribute"), (_INT,)),
    **dict.fromkeys(("DriverGetVersion", "RuntimeGetVersion"), (_INT,)),
    **dict.fromkeys(
        ("SetDevice", "DeviceSynchronize", "StreamSynchronize", "GetLastError", "LibraryUnload"), ()
    ),
    **dict.fromkeys(("Free", "Memcpy", "MemcpyAsync", "Memset", "MemsetAsync", "FuncSetAttribute"), ()),
    "Malloc": (_WORD,),
    "MemGetInfo": (_WORD, _WORD),
}


def _word(value: Any) -> Any:
    """Returns an argument as a machine word. A host array is passed by its address."""
    is_array = hasattr(value, "__array_interface__") and value.ndim > 0
    return _WORD(value.__array_interface__["data"][0] if is_array else int(value or 0))


def _served(runtime: Any, name: str, types: tuple[Any, ...]) -> Callable[..., Any]:
    def call(*args: Any) -> tuple[Any, ...]:
        results = [kind() for kind in types]
        error = getattr(native.library, name)(*map(ctypes.byref, results), *map(_word, args))
        return runtime.cudaError_t(error), *(None if error else result.value for result in results)

    return call


def _described(runtime: Any, name: str) -> Callable[..., Any]:
    function = ctypes.CFUNCTYPE(ctypes.c_char_p, _INT)((name, native.library))
    return lambda error: (runtime.cudaError_t(0), function(int(error)))


def install() -> None:
    runtime = sys.modules["cuda.bindings.runtime"]
    for name, types in _RESULTS.items() if native.is_loaded else ():
        setattr(runtime, f"cuda{name}", _served(runtime, f"cuda{name}", types))
    for name in ("cudaGetErrorName", "cudaGetErrorString") if native.is_loaded else ():
        setattr(runtime, name, _described(runtime, name))
