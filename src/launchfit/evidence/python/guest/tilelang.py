"""TileLang runs as it is on the stand-in GPU. Where its compiler refuses a kernel, that is a finding."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

from . import cuda_launch, imports, journal, refusals
from .protocol import Loaded

# Without these it would refuse every kernel, on any GPU.
_LACKS_A_TOOL = ("No such file or directory", "CUDA_HOME", "Unsupported gpu architecture")


def _watched(compile_kernel: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(compile_kernel)
    def watched(kernel: Any, function: Any, *args: Any, **kwargs: Any) -> Any:
        cuda_launch.require_nvidia("TileLang")
        journal.write(Loaded("TileLang", getattr(sys.modules["tilelang"], "__version__", "")))
        try:
            return compile_kernel(kernel, function, *args, **kwargs)
        except RuntimeError as error:
            if not any(words in str(error) for words in _LACKS_A_TOOL):
                refusals.note("TileLang", str(function.attrs["global_symbol"]), error)
            raise

    return watched


def install() -> None:
    imports.wrap(sys.modules["tilelang.jit.kernel"].JITKernel, "_compile_and_create_adapter", _watched)
