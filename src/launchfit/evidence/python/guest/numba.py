"""numba-cuda as if it had the target GPU: it compiles and links, and launches nothing."""

from __future__ import annotations

import ast
import inspect
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from importlib.metadata import version
from types import SimpleNamespace
from typing import Any

import numpy
from numba import cuda

from . import arrays, cuda_launch, journal, ndarrays, stack, store
from .figures import figures
from .idle import MILLISECONDS, Idle, answer
from .journal import settings
from .protocol import Loaded

_CAPABILITY = tuple(settings.capability)
_VERSION = version("numba-cuda") if getattr(cuda, "implementation", "") == "NVIDIA" else ""
_OPTIONS = ("debug", "lineinfo", "fastmath", "opt", "launch_bounds")


def _device() -> SimpleNamespace:
    return SimpleNamespace(
        id=0,
        name=settings.product,
        compute_capability=_CAPABILITY,
        supports_float16=True,
        supports_bfloat16=_CAPABILITY >= (8, 0),
        COMPUTE_CAPABILITY_MAJOR=_CAPABILITY[0],
        COMPUTE_CAPABILITY_MINOR=_CAPABILITY[1],
        MULTIPROCESSOR_COUNT=settings.sms,
        WARP_SIZE=settings.warp_size,
        MAX_THREADS_PER_BLOCK=settings.max_threads_per_block,
        MAX_THREADS_PER_MULTIPROCESSOR=settings.max_threads_per_sm,
        MAX_REGISTERS_PER_BLOCK=settings.registers_per_sm,
        MAX_SHARED_MEMORY_PER_BLOCK=settings.default_smem_per_block,
        MAX_SHARED_MEMORY_PER_BLOCK_OPTIN=settings.max_smem_per_block,
        MAX_SHARED_MEMORY_PER_MULTIPROCESSOR=settings.smem_per_sm,
        **{f"MAX_BLOCK_DIM_{axis}": most for axis, most in zip("XYZ", settings.max_block_dims, strict=True)},
        **{f"MAX_GRID_DIM_{axis}": most for axis, most in zip("XYZ", settings.max_grid_dims, strict=True)},
    )


def _as_typed(value: Any) -> Any:
    if type(value).__module__.startswith("torch"):
        return value.detach().new_empty((2,) * value.ndim, device="cpu").numpy()
    return value.view(numpy.ndarray) if isinstance(value, ndarrays.DeviceArray) else value


def _built(kernel: Any, args: Sequence[Any]) -> cuda_launch.Built:
    declared = (signature for signature in vars(kernel).get("declared", ()) if len(signature) == len(args))
    return _compile(
        kernel, next(declared, None) or tuple(kernel.typeof_pyval(_as_typed(argument)) for argument in args)
    )


@cache
def _compile(kernel: Any, types: tuple[Any, ...]) -> cuda_launch.Built:
    cuda_launch.require_nvidia("Numba")
    options = {name: value for name in _OPTIONS if (value := kernel.targetoptions.get(name)) is not None}
    registers = kernel.targetoptions.get("max_registers")
    ptx, _ = cuda.compile_ptx(kernel.py_func, types, cc=_CAPABILITY, **options)

    # A kernel that calls `this_grid()` needs the device runtime, and Numba launches it cooperatively.
    is_cooperative = "cudaCGGetIntrinsicHandle" in ptx

    def link() -> cuda_launch.Built:
        linker = cuda.cudadrv.driver._Linker(max_registers=registers, cc=_CAPABILITY, lto=False)
        linker.add_ptx(ptx.encode())
        if is_cooperative:
            linker.add_file_guess_ext(cuda.cudadrv.libs.get_cudalib("cudadevrt", static=True))
        for file in kernel.targetoptions.get("link") or ():
            linker.add_file_guess_ext(file)
        return {"binary": store.keep(bytes(linker.complete().code))}

    symbol = ptx.partition(".entry ")[2].partition("(")[0].strip()
    linked = [str(file) for file in kernel.targetoptions.get("link") or ()]
    return {
        **cuda_launch.build("Numba", (ptx, registers, linked), link, _is_refusal),
        "symbol": symbol,
        "cooperative": is_cooperative,
    }


def _is_refusal(error: Exception) -> bool:
    # Which package defines the class depends on the release and on the linker that it finds.
    return type(error).__name__ in ("LinkerError", "nvJitLinkError", "CUDAError")


@cache
def _read_only(function: Callable[..., Any]) -> set[str]:
    """Returns the parameters that are only indexed to be read, or asked for their shape."""
    try:
        nodes = list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(function)))))
    except (OSError, SyntaxError):
        return set()
    reads = {
        node.value
        for node in nodes
        if (
            isinstance(node, ast.Subscript)
            and isinstance(node.ctx, ast.Load)
            and isinstance(node.slice, ast.Name | ast.Constant | ast.BinOp | ast.Tuple)
        )
        or isinstance(node, ast.Attribute)
    }
    names = [node for node in nodes if isinstance(node, ast.Name)]
    return {node.id for node in names} - {node.id for node in names if node not in reads}


def _launch(kernel: Any, grid: Any, block: Any, smem: int, *args: Any) -> None:
    function, built = kernel.py_func, _built(kernel, args)
    values = dict(zip(inspect.signature(function).parameters, args, strict=False))
    arrays.mark_uncomputed(value for name, value in values.items() if name not in _read_only(function))
    launch = replace(
        cuda_launch.described(
            "Numba", function.__name__, stack.definition(function.__code__), values.items()
        ),
        block=cuda_launch.sides(block),
        grid=cuda_launch.sides(grid),
        dynamic_smem=int(smem),
        symbol=built["symbol"],
        cooperative=built["cooperative"],
    )
    cuda_launch.conclude(launch, built, cuda.cudadrv.driver.CudaAPIError(1, "the launch failed"))


def _configure(kernel: Any, griddim: Any, blockdim: Any, stream: Any = 0, sharedmem: int = 0) -> Any:
    return partial(_launch, kernel, griddim, blockdim, sharedmem)


def _forall(kernel: Any, ntasks: int, tpb: int = 0, stream: Any = 0, sharedmem: int = 0) -> Any:
    def launch(*args: Any) -> None:
        built = _built(kernel, args)
        # The driver picks a block that fits; the largest stands for it.
        threads = tpb or (
            figures(built["binary"], built["symbol"])["max_threads"] if "binary" in built else 1
        )
        if ntasks:
            _launch(kernel, -(-ntasks // threads), threads, sharedmem, *args)

    return launch


def _declare(kernel: Any, types: Any) -> None:
    vars(kernel).setdefault("declared", []).append(tuple(types))


def install() -> None:
    if not _VERSION:
        return
    journal.write(Loaded("numba-cuda", _VERSION))
    ndarrays.install()
    dispatcher, device = cuda.dispatcher.CUDADispatcher, _device()
    dispatcher.configure, dispatcher.forall = _configure, _forall
    dispatcher.compile, dispatcher.disable_compile = _declare, answer(None)
    for module in (cuda, cuda.api, cuda.dispatcher, cuda.compiler):
        module.get_current_device = answer(device)
    cuda.is_available = cuda.detect = answer(True)
    cuda.select_device, cuda.list_devices, cuda.gpus = answer(device), answer([device]), [Idle()]
    cuda.synchronize = cuda.close = answer(None)
    cuda.stream = cuda.default_stream = cuda.event = cuda.pinned = Idle
    cuda.event_elapsed_time = answer(MILLISECONDS)
    cuda.to_device = lambda obj, *_, **__: ndarrays.on_device(numpy.array(obj, subok=True))
    cuda.as_cuda_array = lambda obj, sync=True: obj
    for kind in ("device", "managed", "pinned", "mapped"):
        setattr(cuda, f"{kind}_array", _new_array)
        setattr(cuda, f"{kind}_array_like", lambda like, stream=0: _new_array(like.shape, like.dtype))


def _new_array(shape: Any, dtype: Any = float, strides: Any = None, order: Any = "C", **_: Any) -> Any:
    return ndarrays.on_device(numpy.zeros(shape, dtype, order))
