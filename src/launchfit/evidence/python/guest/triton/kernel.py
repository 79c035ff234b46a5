"""A kernel as compiled for the target, and what Triton would raise at its launch."""

from __future__ import annotations

import copy
from functools import cached_property
from types import SimpleNamespace
from typing import Any

from triton.compiler import compiler as stock
from triton.compiler import errors as compile_errors
from triton.runtime import errors

from ..figures import figures
from ..journal import settings
from ..protocol import Line, NotBuilt
from . import compiler
from .driver import TARGET

_TENSOR_MEMORY_COLUMNS = {"sm_107": 576}.get(settings.architecture, 512)
# Older releases leave this to the driver, whose error the autotuner does not catch.
_CHECKS_THREADS = "n_max_threads" in stock.CompiledKernel._init_handles.__code__.co_names


class TritonVariant:
    """One kernel with one specialisation and one set of options."""

    def __init__(self, source: Any, options: dict[str, Any], *, quick: bool = settings.quick) -> None:
        self.src, self.options = source, options
        self.built = compiler.build(source, options, quick=quick)
        self.name = source.fn.__name__
        self.metadata = SimpleNamespace(
            **{"shared": 0, "name": self.name, **options, **self.built, "target": TARGET}
        )
        self.threads = getattr(self.metadata, "num_warps", 4) * settings.warp_size

    @cached_property
    def constants(self) -> dict[str, Any]:
        """Returns the `tl.constexpr` parameters."""
        found = self.src.constants
        return {
            parameter.name: getattr(value, "value", value)
            for parameter in self.src.fn.params
            if parameter.is_constexpr
            and (value := found.get(parameter.name, found.get((parameter.num,)))) is not None
        }

    def changed(self, changes: dict[str, int], *, quick: bool) -> TritonVariant:
        source, options = copy.copy(self.src), dict(self.options)
        source.constants = dict(source.constants)
        for name, value in changes.items():
            if name in self.constants:
                key = name if name in source.constants else (source.fn.arg_names.index(name),)
                source.constants[key] = value
            if name in options:
                options[name] = value
        return TritonVariant(source, options, quick=quick)

    @property
    def refusal(self) -> NotBuilt | None:
        if (columns := self.built.get("tmem_size") or 0) > _TENSOR_MEMORY_COLUMNS:
            return NotBuilt(f"it needs {columns} columns of tensor memory, and has {_TENSOR_MEMORY_COLUMNS}")
        if "refusal" not in self.built:
            return None
        return NotBuilt(self.built["refusal"], Line(*self.built["line"]) if self.built["line"] else None)

    def failure(self) -> Exception | None:
        """Returns what Triton would raise when it compiles or loads this."""
        if "refusal" in self.built:
            return _compile_error(self.built["kind"], self.built["refusal"])
        failure: Exception | None = None
        if self.metadata.shared > settings.max_smem_per_block:
            failure = errors.OutOfResources(
                self.metadata.shared, settings.max_smem_per_block, "shared memory"
            )
        elif self.refusal:
            failure = errors.OutOfResources(self.built["tmem_size"], _TENSOR_MEMORY_COLUMNS, "tensor memory")
        elif self.threads > (most := self.n_max_threads):
            failure = (
                errors.OutOfResources(self.threads, most, "threads") if _CHECKS_THREADS else driver_error()
            )
        return failure

    @property
    def n_max_threads(self) -> int:
        if settings.is_amd or not self.options.get("maxnreg"):
            return settings.max_threads_per_block
        warps = settings.registers_per_sm // (-(-self.n_regs // 8) * 8 * settings.warp_size)
        return min(settings.max_threads_per_block, warps // 4 * 4 * settings.warp_size)

    @cached_property
    def asm(self) -> Any:
        return compiler.stock_kernel(self.src, self.options).asm

    @property
    def n_regs(self) -> int:
        return int(self._figures["registers"])

    @property
    def n_spills(self) -> int:
        return int(self._figures["stack"] or 0) // 4

    @cached_property
    def _figures(self) -> dict[str, Any]:
        built = compiler.build(self.src, self.options, quick=False)
        if "refusal" in built:
            raise _compile_error(built["kind"], built["refusal"])
        return figures(built["binary"], built["name"])


def driver_error() -> Exception:
    return RuntimeError(f"Triton Error [{'HIP' if settings.is_amd else 'CUDA'}]: invalid argument")


def _compile_error(kind: str, message: str) -> Exception:
    error: Exception
    if hasattr(compile_errors, kind):
        error = getattr(compile_errors, kind)(None, None, message)
    elif kind == "NameError":
        error = NameError(message)
    else:
        error = getattr(errors, kind, RuntimeError)(message)
    return error
