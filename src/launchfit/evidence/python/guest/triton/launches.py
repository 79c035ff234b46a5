"""Replaces Triton's launches and its autotuner's benchmarks."""

from __future__ import annotations

import operator
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, wraps
from math import inf, prod
from typing import Any

import triton
from triton.compiler import compiler as stock
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime import errors
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction, KernelInterface

from .. import arrays, journal, stack, uncomputed
from ..cuda_launch import sides
from ..journal import settings
from ..protocol import Dim3, Launched, NotBuilt
from . import cure
from .driver import TARGET, run_once
from .kernel import TritonVariant, driver_error

_DROPPED: Any = (errors.OutOfResources, CompileTimeAssertionFailure, getattr(errors, "PTXASError", ()))
_SHOWN_OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg")
_LONGEST_VALUE = 40


class _Call(threading.local):
    """The state that the layers above a launch pass down to it."""

    tuning = False
    free: frozenset[str] = frozenset()
    """The constants that an autotuner sets or the grid's function reads."""
    smem = 0
    """The bytes of shared memory of the last launch."""


class _LeftToTriton(threading.local):
    def __init__(self) -> None:
        self.compiles: list[tuple[Any, dict[str, Any]]] = []
        """The source and the options of Inductor's latest kernel, for each of its configurations."""


_call, left_to_triton = _Call(), _LeftToTriton()


class HookedKernel(TritonVariant):
    """A variant with the interface of Triton's `CompiledKernel`."""

    function = module = packed_metadata = None

    @property
    def hash(self) -> str:
        return str(self.built.get("hash", ""))

    def _init_handles(self) -> None:
        if (failure := self.failure()) and stack.recovery_from(failure):
            raise failure

    def launch_metadata(self, *args: Any) -> None:
        pass

    def __getitem__(self, grid: Sequence[int]) -> Callable[..., None]:
        return lambda *args, stream=None: self._launch(sides(grid), args)

    def run(self, *args: Any) -> None:
        # The stream, the function, two kinds of metadata and two hooks lie between.
        self._launch(sides(args[:3]), args[9:])

    def _launch(self, grid: Dim3, args: Sequence[Any]) -> None:
        function, failure = self.src.fn, self.failure()
        if isinstance(failure, NameError):
            raise failure
        if prod(grid) <= 0:
            # Triton loads the kernel, and skips an empty launch.
            if failure is None:
                return
            grid = (1, 1, 1)
        blocks = getattr(self.metadata, "num_ctas", 1)
        cluster = sides(self.built.get("cluster_dims") or [blocks]) if blocks > 1 else None
        grid = sides(list(map(operator.mul, grid, cluster))) if cluster else grid
        parameters = [
            parameter
            for parameter in function.params
            if not parameter.is_constexpr or len(args) == len(function.params)
        ]
        values = dict(zip((parameter.name for parameter in parameters), args, strict=False))
        _call.smem = self.metadata.shared
        launch = replace(
            _described(function, values, {**self.constants, **_options(self.options)}),
            block=(self.threads, 1, 1),
            grid=grid,
            dynamic_smem=self.metadata.shared,
            smem_opt_in=self.metadata.shared,
            cluster=cluster,
            # Triton asks for these where it needs them.
            large_clusters=True,
            unmet_scratch=0 if failure else _allocate_scratch(self.built, prod(grid)),
            cooperative=bool(self.options.get("launch_cooperative_grid")),
            symbol=self.metadata.name,
            binary=self.built.get("binary"),
            refusal=self.refusal,
        )
        arrays.mark_uncomputed(self._outputs(args))
        if failure is None and any(map(operator.gt, grid, settings.max_grid_dims)):
            failure = driver_error()
        if launch.unmet_scratch:
            failure = RuntimeError("Kernel requires a runtime memory allocation, but no allocator was set")
        _conclude(self.described(launch), failure, self.cure)

    def described(self, launch: Launched) -> Launched:
        return launch

    def cure(self) -> str | None:
        # A pass that fails is often the pipeliner. No configuration helps with what the target lacks.
        if self.failure() is None or self.built.get("kind") not in (None, "RuntimeError", "crash"):
            return None
        return cure.find(self, _call.free)

    def _outputs(self, args: Sequence[Any]) -> list[Any]:
        pointers, written = list(_pointers(args)), self.built.get("written")
        if written is None or len(written) != len(pointers):
            return pointers
        return [pointer for pointer, is_written in zip(pointers, written, strict=True) if is_written]


def _allocate_scratch(built: dict[str, Any], blocks: int) -> int:
    """Asks the program's allocator, as a launch does. Returns a block's bytes if the program has set none."""
    if not (size := int(built.get("global_scratch_size") or 0)):
        return 0
    holder = triton.runtime._allocation._allocator
    allocator = holder.get() if hasattr(holder, "get") else holder
    if isinstance(allocator, triton.runtime._allocation.NullAllocator):
        return size
    allocator(blocks * size, built.get("global_scratch_align") or 1, None)
    return 0


def _pointers(args: Sequence[Any]) -> Iterator[Any]:
    for argument in args:
        if isinstance(argument, tuple):
            yield from _pointers(argument)
        elif hasattr(argument, "data_ptr") or hasattr(argument, "block_shape"):
            # Descriptors and reinterpreted tensors wrap the real one.
            yield getattr(argument, "base", argument)


def _options(options: dict[str, Any]) -> dict[str, Any]:
    shown = {name: options[name] for name in _SHOWN_OPTIONS if options.get(name) is not None}
    return {name: value for name, value in shown.items() if (name, value) != ("num_ctas", 1)}


def _described(function: Any, values: dict[str, Any], configuration: dict[str, Any]) -> Launched:
    words = (
        f"{name}={getattr(value, '__name__', value)!s:.{_LONGEST_VALUE}}"
        for name, value in configuration.items()
    )
    return Launched(
        library="Triton",
        kernel=function.__name__,
        definition=stack.definition(function.fn.__code__),
        calls=stack.calls(KernelInterface),
        configuration=", ".join(words),
        arguments=arrays.describe(values.items()),
        block=(settings.warp_size, 1, 1),
        grid=(1, 1, 1),
        tuned=_call.tuning,
        doubted_since=uncomputed.doubted_since,
    )


def _conclude(launch: Launched, failure: Exception | None, find_cure: Callable[[], str | None]) -> None:
    """Records a launch, and raises its failure only if something would catch it.

    Otherwise the run goes on, so that later launches are seen.
    """
    if failure is None:
        journal.write(launch)
        return
    recovery = "autotuner" if _call.tuning and isinstance(failure, _DROPPED) else stack.recovery_from(failure)
    found = find_cure() if recovery in (None, "catch-all") else None
    raises = None if launch.refusal else str(failure).partition(". Reducing")[0]
    journal.write(replace(launch, raises=raises, recovery=recovery, cure=found))
    if recovery:
        raise failure


class _Watched(dict[str, Any]):
    """The arguments of a grid's function. It notes which of them the function reads."""

    def __getitem__(self, name: str) -> Any:
        _call.free |= {name}
        return super().__getitem__(name)


def _jit_run(run: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(run)
    def wrapped(function: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        free = _call.free
        watched = (lambda values: grid(_Watched(values))) if callable(grid) else grid
        try:
            return run(function, *args, grid=watched, warmup=warmup, **kwargs)
        except (ValueError, KeyError) as error:
            if warmup or not _refuses_an_option(error):
                raise
            values = {**dict(zip(function.arg_names, args, strict=False)), **kwargs}
            constants = {
                parameter.name: values.get(parameter.name)
                for parameter in function.params
                if parameter.is_constexpr
            }
            launch = _described(function, values, {**constants, **_options(kwargs)})
            _conclude(replace(launch, refusal=NotBuilt(error.args[0])), error, lambda: None)
            arrays.mark_uncomputed(_pointers(tuple(values.values())))
            return None
        finally:
            _call.free = free

    return wrapped


def _refuses_an_option(error: Exception) -> bool:
    """Returns whether Triton refused an option for this target.

    Examples are `num_ctas` before sm_90, and an option of the other vendor's back end.
    """
    if traceback.extract_tb(error.__traceback__)[-1].name == "parse_options":
        return True
    words = str(error).split()
    return "unrecognised" in str(error) and any(
        words[2] in getattr(options, "__dataclass_fields__", ())
        for backend in triton.backends.backends.values()
        for options in backend.compiler.parse_options.__globals__.values()
        if isinstance(options, type)
    )


def _tuner_run(run: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(run)
    def wrapped(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        free = _call.free
        _call.free |= {name for config in tuner.configs for name in config.kwargs}
        # Timings from the disk would leave the other configurations unseen.
        tuner.cache_results = False
        try:
            return run(tuner, *args, **kwargs)
        finally:
            _call.free = free

    return wrapped


def _tuner_bench(bench: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(bench)
    def wrapped(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        tuner.do_bench, _call.tuning = run_once, True
        try:
            times = bench(tuner, *args, **kwargs)
        finally:
            _call.tuning = False
        # If none fits, the tuner goes on to launch the "fastest": let that be the nearest to fitting.
        return [1e9 + (_call.smem or 1e9)] * len(times) if times[0] == inf else times

    return wrapped


def launches_as_a_trial(launch: Callable[[], Any]) -> bool:
    """Returns whether a launch works, for another library's autotuner that drops failing configurations."""
    _call.tuning = True
    try:
        launch()
    except _DROPPED:
        return False
    finally:
        _call.tuning = False
    return True


def _compile(
    stock_compile: Callable[..., Any], src: Any, target: Any = None, options: Any = None, **_: Any
) -> Any:
    if target not in (None, TARGET) or not isinstance(src, stock.ASTSource):
        return stock_compile(src, target=target, options=options)
    parsed = dict(vars(stock.make_backend(TARGET).parse_options(dict(options or {}))))
    if (
        src.fn.__module__.startswith("torch._inductor")
        and sys._getframe(1).f_code.co_name == "_precompile_config"
    ):
        # Inductor loads and launches its kernels itself, which the stand-in GPU sees.
        left_to_triton.compiles.append((src, parsed))
        return stock_compile(src, target=target, options=options)
    return HookedKernel(src, parsed)


def install() -> None:
    triton.compile = triton.compiler.compile = partial(_compile, stock.compile)
    JITFunction.run = _jit_run(JITFunction.run)
    Autotuner.run = _tuner_run(Autotuner.run)
    Autotuner._bench = _tuner_bench(Autotuner._bench)
