"""Hooks CuTe DSL, whose host code calls CUDA through wrappers in a library with the runtime linked in.

Each wrapper listed here only passes its arguments on, so the stand-in's function takes its place.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

from . import cuda_launch, imports, journal, native, refusals
from .protocol import Loaded

_WRAPPED = (
    *("cudaLibraryLoadData", "cudaLibraryGetKernel", "cudaLibraryGetGlobal", "cudaLibraryUnload"),
    *("cudaFuncSetAttribute", "cudaKernelSetAttributeForDevice", "cuKernelGetAttribute"),
    *("cudaGetDevice", "cudaGetDeviceCount", "cudaSetDevice", "cudaDeviceGetAttribute", "cuDeviceGet"),
    *("cudaOccupancyMaxActiveBlocksPerMultiprocessor", "cudaDeviceSynchronize", "cudaStreamSynchronize"),
    *("cuTensorMapEncodeTiled", "cuTensorMapEncodeIm2col", "cuTensorMapEncodeIm2colWide"),
    *("cudaMemsetAsync", "cudaMemcpyAsync", "cudaEventRecord", "cudaStreamWaitEvent"),
)
_TOO_MUCH_SMEM = re.compile(r"Allocated smem size in bytes (\d+)")
_KERNEL = re.compile(r"in function `(?:\x1b\[[0-9;]*m)?(\w+)")


def _watched(compile_and_cache: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(compile_and_cache)
    def watched(*args: Any, **kwargs: Any) -> Any:
        cuda_launch.require_nvidia("CuTe DSL")
        journal.write(Loaded("CuTe DSL", getattr(sys.modules["cutlass"], "__version__", "")))
        try:
            return compile_and_cache(*args, **kwargs)
        except Exception as error:
            if type(error).__module__.startswith("cutlass"):
                kernel, smem = _KERNEL.search(str(error)), _TOO_MUCH_SMEM.search(str(error))
                name = kernel[1] if kernel else kwargs.get("original_function_name") or "a kernel"
                refusals.note("CuTe DSL", name, error, int(smem[1]) if smem else None)
            raise

    return watched


def install() -> None:
    for name in _WRAPPED:
        native.serve_as(f"_{name}", name)
    native.serve_as("_cudaLaunchKernelEx", "cudaLaunchKernelExC")
    imports.wrap(sys.modules["cutlass.base_dsl.dsl"].BaseDSL, "compile_and_cache", _watched)
