"""Adds the sources that Triton and CuPy compile to the recording of a real run."""

from __future__ import annotations

import fcntl
import json
import os
import sys
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any

TRITON_OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg", "enable_fp_fusion")

_written: set[int] = set()


def _keep(**fields: Any) -> None:
    line = json.dumps({"type": "source", **fields}) + "\n"
    if hash(line) not in _written:
        _written.add(hash(line))
        with Path(os.environ["LAUNCHFIT_RECORDING"]).open("a", encoding="utf-8") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.write(line)


def watch_triton() -> None:
    triton = sys.modules["triton"]
    kind = triton.compiler.CompiledKernel
    make = kind.__init__

    @wraps(make)
    def __init__(kernel: Any, *args: Any, **options: Any) -> None:
        make(kernel, *args, **options)
        # The program must run as it would unrecorded. A kernel that is not kept replays as unknown.
        with suppress(Exception):
            metadata = kernel.metadata._asdict()
            _keep(
                compiler="Triton",
                version=triton.__version__,
                text=kernel.asm["ttir"],
                settings={
                    name: int(metadata[name]) for name in TRITON_OPTIONS if metadata.get(name) is not None
                },
                symbol=metadata["name"],
                dynamic_smem=metadata["shared"],
            )

    kind.__init__ = __init__


def watch_cupy() -> None:
    cupy = sys.modules["cupy"]
    compiler = cupy.cuda.compiler
    load = getattr(compiler, "_compile_module_with_cache", None)
    if load is None:
        return

    @wraps(load)
    def wrapped(source: str, options: Any = (), *args: Any, **more: Any) -> Any:
        with suppress(Exception):
            names = list(more.get("name_expressions") or ())
            _keep(compiler="CuPy", version=cupy.__version__, text=source, options=list(options), names=names)
        return load(source, options, *args, **more)

    compiler._compile_module_with_cache = wrapped
