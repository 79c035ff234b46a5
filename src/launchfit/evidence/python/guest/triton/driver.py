"""A Triton driver that names the target and answers its limits."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

import triton
import triton.testing
from triton.backends.compiler import GPUTarget

from ..idle import MILLISECONDS
from ..journal import settings

_CLOCK_KHZ, _BUS_BITS = 1_500_000, 384

if settings.is_amd:
    TARGET = GPUTarget("hip", settings.architecture, settings.warp_size)
else:
    TARGET = GPUTarget("cuda", int(settings.architecture.removeprefix("sm_")), settings.warp_size)


def run_once(
    function: Callable[[], Any], *_: Any, quantiles: Sequence[float] | None = None, **__: Any
) -> Any:
    """Replaces a benchmark: calls the function once, and returns a fixed time."""
    function()
    return [MILLISECONDS] * len(quantiles) if quantiles and len(quantiles) > 1 else MILLISECONDS


class _Utilities:
    def get_device_properties(self, device: Any = None) -> dict[str, Any]:
        properties = {
            "max_shared_mem": settings.max_smem_per_block,
            "max_num_regs": settings.registers_per_sm,
            "multiprocessor_count": settings.sms,
            "warpSize": settings.warp_size,
            "sm_clock_rate": _CLOCK_KHZ,
            "mem_clock_rate": _CLOCK_KHZ,
            "mem_bus_width": _BUS_BITS,
        }
        on_amd = {"arch": settings.architecture, "max_threads_per_sm": settings.max_threads_per_sm}
        return {**properties, **on_amd} if settings.is_amd else properties

    def fill_1d_tma_descriptor(self, *args: Any) -> None:
        pass

    fill_2d_tma_descriptor = set_printf_fifo_size = fill_1d_tma_descriptor


class _Driver:
    utils = _Utilities()

    def is_active(self) -> bool:
        return True

    def get_current_target(self) -> Any:
        return TARGET

    def get_current_device(self) -> int:
        return 0

    def set_current_device(self, device: Any) -> None:
        pass

    def get_current_stream(self, device: Any = None) -> int:
        return 0

    def get_device_capability(self, device: Any = None) -> tuple[int, ...]:
        return tuple(settings.capability)

    def get_active_torch_device(self) -> Any:
        return sys.modules["torch"].device("cuda", 0)

    def get_device_interface(self) -> Any:
        return sys.modules["torch"].cuda

    def get_benchmarker(self) -> Callable[..., Any]:
        return run_once


def install() -> None:
    drivers, driver = triton.runtime.driver, _Driver()
    drivers.set_active(driver)
    vars(drivers)["_default" if "_default" in vars(drivers) else "default"] = driver
    triton.testing.do_bench = triton.testing.do_bench_cudagraph = run_once
