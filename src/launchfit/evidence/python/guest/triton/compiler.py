"""Compiles with the user's Triton, and keeps each result under the IR that it was made from.

Shared memory is allocated before the lowering to LLVM, which with ptxas is most of a compile. `--quick` stops
there, and so misses what only the back end refuses.
"""

from __future__ import annotations

import gc
import hashlib
import json
import os
import re
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import triton
import triton.language as tl
from triton._C import libtriton
from triton.compiler import compiler as stock

from .. import journal, stack, store
from ..journal import settings
from . import ttir
from .driver import TARGET

_compile = stock.compile
_ALL_REGISTERS_UP_TO = 256
_DIAGNOSTIC = re.compile(r"(?:error\s*:|fatal\s*:|LLVM ERROR:|Assertion) *(.+)")
_LONGEST_MESSAGE = 400
_PLAIN = (int, float, str, bool, type(None), list, tuple)

Result = dict[str, Any]
"""Triton's metadata, with `written`, and `binary` or `refusal` if it came to either."""


class _Progress(threading.local):
    wants_ir = may_stop = False
    written: list[bool] | None = None


_progress = _Progress()


class _Parsed(BaseException):
    """Stops Triton's pipeline, and carries the text of the IR that enters it."""


class _Allocated(BaseException):
    """Stops Triton's pipeline before lowering. It carries the passes, then is raised with the metadata."""


class _NeedsMachineCode(BaseException):
    pass


def build(source: Any, options: dict[str, Any], *, quick: bool) -> Result:
    """Compiles a kernel, or finds it in the cache. `source` is an `ASTSource`, or the path of an IR file."""
    _require_target()
    parsed = stock.make_backend(TARGET).parse_options(options)
    variables = sorted(libtriton.get_cache_invalidating_env_vars().items())
    ir = Path(source).read_text("utf-8") if isinstance(source, str) else _front_end(source, options)
    key, lasts = (_installation(), ir or source.hash(), parsed.hash(), variables), bool(ir)
    # Whether a cooperative grid fits depends on the registers.
    if quick and not options.get("launch_cooperative_grid"):
        result = store.cached((key, "allocated"), lambda: _until_allocated(source, options), lasts=lasts)
        if result:
            return result
    return store.cached(key, lambda: _in_a_child(lambda: _to_machine_code(source, options)), lasts=lasts)


def _front_end(source: Any, options: dict[str, Any]) -> str | None:
    """Returns the kernel's IR for the cache key, or None. Triton's hash omits other modules' constants."""
    _progress.wants_ir = True
    try:
        stock_kernel(source, options)
    except _Parsed as stop:
        return str(stop.args[0])
    except Exception:
        pass  # The whole compile meets this again, and reports it.
    finally:
        _progress.wants_ir = False
    return None


def stock_kernel(source: Any, options: dict[str, Any]) -> Any:
    return _compile(source, target=TARGET, options=options)


def _until_allocated(source: Any, options: dict[str, Any]) -> Result:
    """Returns the metadata once shared memory is allocated, or nothing if only a whole compile can tell."""
    _progress.may_stop = True
    try:
        stock_kernel(source, options)
    except _Allocated as stop:
        return _plain(stop.args[0])
    except (_NeedsMachineCode, Exception):
        pass
    finally:
        _progress.may_stop = False
    return {}


def _to_machine_code(source: Any, options: dict[str, Any]) -> Result:
    try:
        kernel = stock_kernel(source, options)
    except Exception as error:
        # Triton refuses a kernel with exceptions of any class, so a bug here is told by where it is raised.
        if stack.is_raised_by_launchfit(error):
            raise
        return _refusal(error, source)
    _progress.written = ttir.written_pointers(kernel.asm.get("ttir", ""))
    return {**_plain(kernel.metadata._asdict()), "binary": store.keep(kernel.kernel)}


def _plain(metadata: dict[str, Any]) -> Result:
    kept = {name: value for name, value in metadata.items() if isinstance(value, _PLAIN)}
    result: Result = json.loads(json.dumps({**kept, "written": _progress.written}, default=str))
    return result


def _refusal(error: BaseException, source: Any) -> Result:
    kind, line = type(error).__name__, None
    if number := getattr(getattr(error, "node", None), "lineno", None):
        start = stack.definition(source.fn.fn.__code__)
        line = [start.file, start.number + number - 1] if getattr(error, "src", "") == source.fn.src else None
    while error.__cause__:
        error = error.__cause__
    message = getattr(error, "error_message", None) or str(error) or type(error).__name__
    if wrapped := re.fullmatch(r"""\w+Error\((["'])(.*)\1\)""", message, re.DOTALL):
        kind, message = "NameError" if message.startswith("NameError") else kind, wrapped[2]
    return {"refusal": message, "kind": kind, "line": line}


def _in_a_child(work: Callable[[], Result]) -> Result:
    """Runs a compile in a forked child, and returns its result.

    LLVM aborts the process on some features that a target lacks, and says why only on stderr.
    """
    with tempfile.TemporaryFile("w+") as answer, tempfile.TemporaryFile("w+", errors="replace") as log:
        sys.stdout.flush()
        sys.stderr.flush()
        child = journal.fork_unwatched()
        if child == 0:
            try:
                gc.disable()
                os.dup2(log.fileno(), 1)
                os.dup2(log.fileno(), 2)
                json.dump(work(), answer)
                answer.flush()
            except Exception:
                traceback.print_exc()
            finally:
                os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        answer.seek(0)
        log.seek(0)
        text, messages = answer.read(), log.read()
    if not text and status in (0, -9, -15):
        raise RuntimeError(f"Triton's compiler was killed, or launchfit failed in it: {messages[-500:]}")
    result: Result = json.loads(text) if text else {"refusal": "it crashed", "kind": "crash", "line": None}
    if "refusal" in result:
        if not result["line"] and (found := _DIAGNOSTIC.search(f"{messages}\n{result['refusal']}")):
            result["refusal"] = found[1]
        result["refusal"] = " ".join(result["refusal"].split())[:_LONGEST_MESSAGE]
    return result


def _trial(values):  # type: ignore[no-untyped-def]
    at = values + tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tl.store(values, tl.sum(tl.dot(tl.load(at), tl.load(at))).to(tl.float16))


@cache
def _require_target() -> None:
    """Ends the run unless Triton can compile a small kernel for the target.

    A Triton that does not know the GPU would allocate shared memory for it all the same.
    """

    def attempt() -> Result:
        return _to_machine_code(stock.ASTSource(triton.jit(_trial), {"values": "*fp16"}), {"num_warps": 1})

    result = store.cached((_installation(), "trial"), lambda: _in_a_child(attempt))
    if "refusal" in result:
        journal.give_up(
            f"Triton {triton.__version__} is too old or too new for {settings.architecture}: "
            f"it cannot compile a small kernel for it ({result['refusal']})"
        )


@cache
def _installation() -> str:
    """Returns a key that identifies this installation of Triton.

    Triton's own key hashes its library of 400 MB in every process.
    """
    root = Path(triton.__file__).parent
    tools = sorted((name, value) for name, value in os.environ.items() if "PTXAS" in name or "LLD" in name)
    files = [Path(libtriton.__file__), *root.glob("compiler/*.py"), *root.glob("backends/*/*.py")]
    files += [*root.glob("backends/*/bin/*"), *(Path(value) for _, value in tools)]
    # An installer sets a file's time of modification, but cannot set that of its last change.
    stamps = [(file.stat().st_size, file.stat().st_ctime_ns) for file in sorted(files) if file.is_file()]
    ours = hashlib.sha256(Path(__file__).read_bytes() + Path(ttir.__file__).read_bytes()).hexdigest()
    return f"{triton.__version__} {root} {stamps} {tools} {ours}"


def _stop_before_lowering(add_lowering: Callable[..., None]) -> Callable[..., None]:
    def add_to_llvmir(passes: Any, *args: Any) -> None:
        if _progress.may_stop:
            raise _Allocated(passes)
        add_lowering(passes, *args)

    return add_to_llvmir


def _last_look_at(module: Any) -> str:
    # Older releases do this when a compile ends; a pool of threads left behind would hang a fork.
    if hasattr(module.context, "disable_multithreading"):
        module.context.disable_multithreading()
    return str(module)


def _leave_with_ir(module: Any, metadata: dict[str, Any]) -> None:
    raise _Parsed(_last_look_at(module))


def _with_early_stop(add_stages: Callable[..., None]) -> Callable[..., None]:
    def add(backend: Any, stages: dict[str, Any], options: Any, *args: Any) -> None:
        add_stages(backend, stages, options, *args)
        if _progress.wants_ir:
            stages.update(dict.fromkeys(stages, _leave_with_ir))
        if not _progress.may_stop:
            return
        if "ttir" not in stages or getattr(options, "maxnreg", None) or settings.capability[0] < 8:
            raise _NeedsMachineCode
        make_ttgir, make_llir = stages["ttgir"], stages["llir"]
        few_registers = not settings.is_amd and options.num_warps * settings.warp_size > _ALL_REGISTERS_UP_TO

        def ttgir(module: Any, metadata: dict[str, Any]) -> Any:
            text = _last_look_at(module)
            if ttir.may_be_refused_later(text, is_amd=settings.is_amd, few_registers=few_registers):
                raise _NeedsMachineCode
            _progress.written = ttir.written_pointers(text)
            return make_ttgir(module, metadata)

        def llir(module: Any, metadata: dict[str, Any]) -> None:
            try:
                make_llir(module, metadata)
            except _Allocated as stop:
                raise _Allocated({**metadata, **_allocate(stop.args[0], module)}) from None
            raise _NeedsMachineCode

        stages.update(ttgir=ttgir, llir=llir)

    return add


def _allocate(passes: Any, module: Any) -> dict[str, int]:
    try:
        passes.run(module, "make_llir")
    except TypeError:  # it took no name before Triton 3.6
        passes.run(module)
    attributes = {
        "triton_gpu.shared": "shared",
        "ttg.shared": "shared",
        "ttg.total-num-warps": "num_warps",
        "ttg.tensor_memory_size": "tmem_size",
        "ttg.global_scratch_memory_size": "global_scratch_size",
    }
    values = ((name, module.get_int_attr(attribute)) for attribute, name in attributes.items())
    found = {name: value for name, value in values if value is not None}
    if "shared" not in found:
        raise _NeedsMachineCode
    return found


def _assemble(text: str, metadata: Any, options: Any) -> Any:
    return libtriton.amd.assemble_amdgcn(text, options.arch, "")


def install() -> None:
    backend: Any = type(stock.make_backend(TARGET))
    if hasattr(backend, "path_to_rocm_lld"):
        # Older releases link with ROCm's own linker. The figures are all there before that.
        backend.make_hsaco, backend.hash = staticmethod(_assemble), lambda self: str(self.target)
    for module in (stock, import_module("triton.runtime.cache")):
        if hasattr(module, "triton_key"):
            vars(module)["triton_key"] = _installation
    backend.add_stages = _with_early_stop(backend.add_stages)
    # Without these private names, every kernel is compiled whole.
    with suppress(AttributeError):
        passes = (libtriton.amd if settings.is_amd else libtriton.nvidia).passes.ttgpuir
        passes.add_to_llvmir = _stop_before_lowering(passes.add_to_llvmir)
