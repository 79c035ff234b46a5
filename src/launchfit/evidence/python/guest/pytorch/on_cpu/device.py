"""`torch.cuda` and `torch.accelerator`, answered for the target."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch

from ...idle import Idle, answer
from ...journal import settings
from ..common import recording_callers

GPU = torch.device("cuda", 0)
_CUDA_RELEASE, _HIP_RELEASE = "13.0", "7.0.0"
# These decide no launch's verdict. They are an H100's.
_L2_BYTES, _CLOCK_KHZ, _MEMORY_CLOCK_KHZ, _BUS_BITS = 50 << 20, 1_980_000, 2_619_000, 5120

_DO_NOTHING = (
    *("init", "_lazy_init", "set_device", "set_device_index", "set_device_idx", "synchronize", "set_stream"),
    *("empty_cache", "ipc_collect", "_sleep", "set_per_process_memory_fraction", "set_sync_debug_mode"),
    *("reset_peak_memory_stats", "reset_max_memory_allocated", "reset_max_memory_cached"),
    *("reset_accumulated_memory_stats", "manual_seed", "manual_seed_all", "seed", "seed_all"),
    *("set_rng_state", "set_rng_state_all"),
)
_ZERO = (
    *("current_device", "current_device_index", "current_device_idx", "_exchange_device"),
    *("_maybe_exchange_device", "memory_allocated", "max_memory_allocated", "memory_reserved"),
    *("max_memory_reserved", "utilization", "initial_seed", "graph_pool_handle"),
)


class Stream(Idle):
    device, device_index, cuda_stream, stream_id, priority = GPU, 0, 0, 0, 0

    def record_event(self, event: Any = None) -> Any:
        return event or Idle()


def _properties() -> SimpleNamespace:
    major, minor = settings.capability
    return SimpleNamespace(
        name=settings.product,
        major=major,
        minor=minor,
        gcnArchName=settings.gcn_name if settings.is_amd else settings.product,
        total_memory=settings.memory,
        multi_processor_count=settings.sms,
        warp_size=settings.warp_size,
        max_threads_per_block=settings.max_threads_per_block,
        max_threads_per_multi_processor=settings.max_threads_per_sm,
        regs_per_multiprocessor=settings.registers_per_sm,
        shared_memory_per_block=settings.default_smem_per_block,
        shared_memory_per_block_optin=settings.max_smem_per_block,
        shared_memory_per_multiprocessor=settings.smem_per_sm,
        L2_cache_size=_L2_BYTES,
        clock_rate=_CLOCK_KHZ,
        memory_clock_rate=_MEMORY_CLOCK_KHZ,
        memory_bus_width=_BUS_BITS,
        is_integrated=int(settings.is_integrated),
        is_multi_gpu_board=0,
        uuid="00000000-0000-0000-0000-000000000000",
    )


def _is_bf16_supported(including_emulation: bool = True) -> bool:
    return including_emulation or settings.is_amd or settings.capability[0] >= 8


def install() -> None:
    stream, memory = Stream(), (settings.memory, settings.memory)
    answers = {
        **dict.fromkeys(_DO_NOTHING),
        **dict.fromkeys(_ZERO, 0),
        "is_available": True,
        "is_initialized": True,
        "is_current_stream_capturing": False,
        "is_tf32_supported": settings.architecture.startswith(("gfx94", "gfx95"))
        if settings.is_amd
        else settings.capability[0] >= 8,
        "device_count": 1,
        "current_accelerator": torch.device("cuda"),
        "get_device_name": settings.product,
        "get_device_capability": tuple(settings.capability),
        "get_device_properties": _properties(),
        "get_arch_list": [settings.architecture],
        "mem_get_info": memory,
        "get_memory_info": memory,
        "memory_stats": defaultdict(int),
        "memory_summary": "",
        "get_allocator_backend": "native",
        "current_stream": stream,
        "default_stream": stream,
        "get_rng_state": torch.zeros(16, dtype=torch.uint8),
    }
    replacements: dict[str, Any] = {name: answer(value) for name, value in answers.items()}
    replacements |= {
        "Stream": Stream,
        "ExternalStream": Stream,
    }
    for name in (
        "Event",
        "device",
        "device_of",
        "device_index",
        "_DeviceGuard",
        "stream",
        "CUDAGraph",
        "graph",
    ):
        replacements[name] = type(name, (Idle,), {})
    replacements["is_bf16_supported"] = _is_bf16_supported
    for module in (torch.cuda, torch.cuda.memory, torch.cuda.random, getattr(torch, "accelerator", None)):
        for name in replacements.keys() & set(dir(module)):
            # PyTorch's compiler keeps rules by function, and refuses one function under two names.
            setattr(module, name, answer(answers[name]) if name in answers else replacements[name])
    for name in ("get_device_capability", "get_device_properties"):
        setattr(torch.cuda, name, recording_callers(getattr(torch.cuda, name)))
    for name in ("range_push", "range_pop", "mark", "range_start", "range_end"):
        setattr(torch.cuda.nvtx, name, answer(0))
    torch._C._cuda_getCurrentRawStream = answer(0)
    torch.cuda.default_generators = (torch.Generator(),)
    torch.get_device_module = _device_module(torch.get_device_module)
    torch.version.cuda = None if settings.is_amd else torch.version.cuda or _CUDA_RELEASE
    torch.version.hip = torch.version.hip or _HIP_RELEASE if settings.is_amd else None


def _device_module(original: Callable[..., Any]) -> Callable[..., Any]:
    def get_device_module(device: Any = None) -> Any:
        return torch.cuda if device is None else original(device)

    return get_device_module
