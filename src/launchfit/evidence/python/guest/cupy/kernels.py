"""CuPy's `RawKernel` and `RawModule`, compiled by its own NVRTC and not launched."""

from __future__ import annotations

import linecache
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import cupy
from cupy._core.core import assemble_cupy_compiler_options
from cupy.cuda import compiler

from .. import arrays, cuda_launch, journal, stack, store
from ..figures import figures
from ..journal import settings
from ..protocol import Gap, Line

_ATTRIBUTES = {
    "max_threads_per_block": "max_threads",
    "num_regs": "registers",
    "shared_size_bytes": "static_smem",
    "local_size_bytes": "stack",
}


def compile_source(code: str, options: Sequence[str], names: Sequence[str]) -> cuda_launch.Built:
    def work() -> cuda_launch.Built:
        words = (*assemble_cupy_compiler_options(tuple(options)), "-ftz=true")
        binary, symbols = compiler.compile_using_nvrtc(code, words, name_expressions=tuple(names) or None)
        # CuPy takes the cubin for a C string, and drops its last byte.
        return {"binary": store.keep(binary + b"\0"), "symbols": symbols or {}}

    key = code, tuple(options), tuple(names)
    refusals = compiler.CompileException, cupy.cuda.nvrtc.NVRTCError
    return cuda_launch.build("CuPy", key, work, lambda error: isinstance(error, refusals))


class RawModule:
    def __init__(
        self,
        *,
        code: str | None = None,
        path: str | None = None,
        options: Sequence[str] = (),
        name_expressions: Sequence[str] | None = None,
        enable_cooperative_groups: bool = False,
        **_: Any,
    ) -> None:
        self.code, self.path, self.options = code or "", path, options
        self.name_expressions = tuple(name_expressions or ())
        self.enable_cooperative_groups = enable_cooperative_groups
        self.made_at = stack.here()

    @cached_property
    def built(self) -> cuda_launch.Built:
        return compile_source(self.code, self.options, self.name_expressions)

    def compile(self, log_stream: Any = None) -> None:
        pass

    def get_function(self, name: str) -> RawKernel:
        kernel = RawKernel(self.code, name)
        kernel.module = self
        return kernel


class RawKernel:
    preferred_shared_memory_carveout = -1

    def __init__(
        self, code: str, name: str, options: Sequence[str] = (), backend: str = "nvrtc", **more: Any
    ) -> None:
        self.code, self.name, self.options, self.backend = code, name, options, backend
        self.module = RawModule(code=code, options=options, **more)
        self._opt_in: int | None = None

    @property
    def kernel(self) -> RawKernel:
        return self

    @property
    def _symbol(self) -> str:
        return str(self.module.built.get("symbols", {}).get(self.name, self.name))

    @property
    def attributes(self) -> dict[str, int]:
        if "refusal" in self.module.built:
            raise compiler.CompileException(self.module.built["refusal"], self.code, self.name, self.options)
        found = figures(self.module.built["binary"], self._symbol)
        return {attribute: found[figure] for attribute, figure in _ATTRIBUTES.items()}

    def __getattr__(self, name: str) -> int:
        if name not in _ATTRIBUTES:
            raise AttributeError(name)
        return self.attributes[name]

    @property
    def max_dynamic_shared_size_bytes(self) -> int:
        return (
            settings.default_smem_per_block - self.shared_size_bytes if self._opt_in is None else self._opt_in
        )

    @max_dynamic_shared_size_bytes.setter
    def max_dynamic_shared_size_bytes(self, size: int) -> None:
        error = cupy.cuda.driver.CUDADriverError.__new__(cupy.cuda.driver.CUDADriverError)
        if size > settings.max_smem_per_block and stack.recovery_from(error):
            raise error
        self._opt_in = int(size)

    def compile(self, log_stream: Any = None) -> None:
        pass

    def __call__(self, grid: Any, block: Any, args: Sequence[Any], *, shared_mem: int = 0, **_: Any) -> None:
        parameters = list(self._parameters())
        if len(parameters) != len(args):
            parameters = [(f"argument {at + 1}", True) for at in range(len(args))]
        pairs = list(zip(parameters, args, strict=True))
        arrays.mark_uncomputed(value for (_, written), value in pairs if written)
        if self.module.path:
            reason = (
                f"its code comes compiled, in {Path(self.module.path).name}; `launchfit inspect` judges that"
            )
            journal.write(Gap(stack.here(), reason))
            return
        launch = replace(
            cuda_launch.described(
                "CuPy", self.name, self._definition(), ((name, value) for (name, _), value in pairs)
            ),
            block=cuda_launch.sides(block),
            grid=cuda_launch.sides(grid),
            dynamic_smem=int(shared_mem or 0),
            smem_opt_in=self._opt_in,
            cooperative=self.module.enable_cooperative_groups,
            symbol=self._symbol,
        )
        cuda_launch.conclude(launch, self.module.built, self._error())

    def _error(self) -> Exception:
        error: Exception = cupy.cuda.driver.CUDADriverError.__new__(cupy.cuda.driver.CUDADriverError)
        if refusal := self.module.built.get("refusal"):
            error = compiler.CompileException(refusal, self.code, self.name, self.options)
        return error

    @property
    def _head(self) -> str:
        identifier = self.name.partition("<")[0].rpartition("::")[2]
        return rf"__global__[^;{{]*?\b{re.escape(identifier)}\s*\(([^()]*)\)"

    def _parameters(self) -> Iterator[tuple[str, bool]]:
        """Yields each parameter's name, and whether the kernel may write through it."""
        head = re.search(self._head, self.code)
        for parameter in head[1].split(",") if head else ():
            words = re.findall(r"\w+", parameter)
            yield words[-1] if words else "", "const" not in parameter.partition("*")[0].split()

    def _definition(self) -> Line:
        """Returns the kernel's line in the Python file, or else the line that handed its source to CuPy."""
        made_at = self.module.made_at
        text = "".join(linecache.getlines(made_at.file))
        head = re.search(self._head, text)
        return Line(made_at.file, text.count("\n", 0, head.start()) + 1) if head else made_at


def install() -> None:
    number = settings.architecture.removeprefix("sm_")
    compiler._get_arch_for_options_for_nvrtc = lambda arch=None: (f"-arch=sm_{number}", "cubin")
    cupy.RawKernel, cupy.RawModule = RawKernel, RawModule
