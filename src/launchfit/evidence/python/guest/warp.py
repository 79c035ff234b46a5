"""Runs Warp as if it had the target GPU: a second CPU device has its name, and launches only compile."""

from __future__ import annotations

import copy
import inspect
import json
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import warp

from . import arrays, cuda_launch, journal, ndarrays, stack, store
from .idle import Idle, answer
from .journal import settings
from .protocol import Loaded

_context: Any = sys.modules[warp.launch.__module__]
_ALIAS = "cuda:0"
_DEFAULT_BLOCK = 256


def _add_device(runtime: Any) -> None:
    device = copy.copy(runtime.cpu_device)
    device.alias, device.name = _ALIAS, settings.product
    device.arch = settings.capability[0] * 10 + settings.capability[1]
    device.sm_count, device.max_shared_memory_per_block = settings.sms, settings.max_smem_per_block
    runtime.device_map.update({_ALIAS: device, "cuda": device})
    runtime.default_device = device


def _to_users(answer: bool, real: Any) -> property:
    """Returns a property that gives `answer` only to the user's code: Warp must still see a CPU."""
    return property(
        lambda device: (
            answer if device.alias == _ALIAS and stack.is_users(sys._getframe(1)) else real.fget(device)
        )
    )


def _compile(module: Any, threads: int) -> cuda_launch.Built:
    def work() -> cuda_launch.Built:
        with TemporaryDirectory() as folder:
            warp.compile_aot_module(
                module, arch=int(settings.architecture[3:]), module_dir=folder, use_ptx=False
            )
            [binary], [meta] = Path(folder).glob("*.cubin"), Path(folder).glob("*.meta")
            return {"binary": store.keep(binary.read_bytes()), "meta": json.loads(meta.read_bytes())}

    module.options["block_dim"] = threads
    return cuda_launch.build(
        "Warp", (warp.__version__, module.get_module_hash(threads), threads), work, _is_refusal
    )


def _is_refusal(error: Exception) -> bool:
    # Warp has no class of its own for this.
    return str(error).startswith("CUDA kernel build failed")


def _launch(call: dict[str, Any]) -> None:
    kernel, values = call["kernel"], [*call["inputs"], *call["outputs"]]
    items = prod(call["dim"]) if isinstance(call["dim"], list | tuple) else int(call["dim"])
    if items <= 0:
        return
    if kernel.is_generic:
        kernel = kernel.add_overload(kernel.infer_argument_types(values))
    threads = call["block_dim"] or _DEFAULT_BLOCK
    built = _compile(kernel.module, threads)
    symbol = f"{kernel.get_mangled_name()}_cuda_kernel_{'backward' if call['adjoint'] else 'forward'}"
    smem = built.get("meta", {}).get(f"{symbol}_smem_bytes", 0)
    named = zip((argument.label for argument in kernel.adj.args), values, strict=False)
    # Warp cuts `max_blocks` to whole clusters, and opts in to large ones itself.
    cluster = kernel.options.get("cluster_dim") or kernel.module.options.get("cluster_dim", 1)
    most = call["max_blocks"] or settings.max_grid_dims[0]
    launch = replace(
        cuda_launch.described("Warp", kernel.key, stack.definition(kernel.func.__code__), named),
        configuration=f"block_dim={threads}, adjoint=True" if call["adjoint"] else f"block_dim={threads}",
        block=(threads, 1, 1),
        grid=(min(-(-items // threads), most - most % cluster), 1, 1),
        large_clusters=True,
        dynamic_smem=smem,
        smem_opt_in=smem,
        symbol=symbol,
    )
    arrays.mark_uncomputed([*values, *call["adj_inputs"]])
    cuda_launch.conclude(launch, built, RuntimeError("Error launching kernel"))


def _instead_of(launch: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(launch)

    @wraps(launch)
    def wrapped(*args: Any, **options: Any) -> Any:
        bound = signature.bind(*args, **options)
        bound.apply_defaults()
        call = bound.arguments
        device = warp.get_device(call["device"])
        if device.alias != _ALIAS:
            return launch(*args, **options)
        if call["record_cmd"]:
            command: Any = Idle()
            command.launch = lambda *_, **__: _launch(call)
            return command
        _launch(call)
        if (tape := _context.runtime.tape) and call["record_tape"]:
            sizes = call["kernel"], call["dim"], call["max_blocks"], call["inputs"], call["outputs"]
            tape.record_launch(*sizes, device, call["block_dim"] or _DEFAULT_BLOCK, metadata={})
        return None

    return wrapped


def _launch_tiled(kernel: Any, dim: Any, *args: Any, block_dim: int, **options: Any) -> Any:
    """Replaces Warp's `launch_tiled`, which on a CPU launches blocks of one thread."""
    sides = list(dim) if isinstance(dim, list | tuple) else [dim]
    return warp.launch(kernel, [*sides, block_dim], *args, block_dim=block_dim, **options)


def _on_the_gpu(ours: Callable[..., Any], theirs: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **options: (
        ours if warp.get_device(options.get("device")).alias == _ALIAS else theirs
    )(*args, **options)


def _mark_uncomputed(value: Any) -> None:
    if isinstance(value, warp.array):
        value.is_uncomputed = True


def _to_numpy(convert: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(convert)
    def wrapped(array: Any, *args: Any, **options: Any) -> Any:
        result = convert(array, *args, **options)
        if getattr(array, "is_uncomputed", False):
            ndarrays.mark_uncomputed(result := ndarrays.on_device(result))
        return result

    return wrapped


def install() -> None:
    journal.write(Loaded("Warp", warp.__version__))
    ndarrays.install()
    arrays.markers.append(_mark_uncomputed)
    start = _context.Runtime.__init__

    def __init__(runtime: Any) -> None:
        start(runtime)
        _add_device(runtime)

    _context.Runtime.__init__ = __init__
    device = _context.Device
    device.is_cuda, device.is_cpu = _to_users(True, device.is_cuda), _to_users(False, device.is_cpu)
    warp.launch = _context.launch = _instead_of(warp.launch)
    warp.launch_tiled = _on_the_gpu(_launch_tiled, warp.launch_tiled)
    warp.array.numpy = _to_numpy(warp.array.numpy)
    warp.is_cuda_available, warp.get_cuda_device_count = answer(True), answer(1)
    warp.get_cuda_device = warp.get_preferred_device = lambda *_: warp.get_device(_ALIAS)
    warp.get_cuda_devices = lambda: [warp.get_device(_ALIAS)]
    warp.ScopedCapture = type("ScopedCapture", (Idle,), {"graph": None})
    warp.capture_begin = warp.capture_end = warp.capture_launch = answer(None)
