"""Compiles the sources that a recording kept, in a dry run of its own: `rebuild SOURCES RESULTS`."""

from __future__ import annotations

import json
import re
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from .journal import settings
from .recorder import TRITON_OPTIONS

# A recording may come from anyone, and some options make NVRTC write files.
_SAFE_OPTION = re.compile(
    r"-[DUI].*|--?(std|maxrregcount|ftz|fmad|prec-div|prec-sqrt|use_fast_math)\b.*", re.S
)


def _rebuilt(source: dict[str, Any]) -> dict[str, Any]:
    compiler = source["compiler"]
    if find_spec(compiler.lower()) is None:
        return {"absence": f"it came from {compiler}; name a Python that has it with --python"}
    if compiler == "CuPy":
        return _with_nvrtc(source)
    if import_module("triton").__version__ != source["version"]:
        return {
            "absence": f"its IR is of Triton {source['version']}; name a Python that has it with --python"
        }
    return _with_triton(source)


def _with_nvrtc(source: dict[str, Any]) -> dict[str, Any]:
    if settings.is_amd:
        return {"absence": "NVRTC compiles only for NVIDIA's GPUs"}
    import_module("cupy")
    from .cuda_launch import refusal_of
    from .cupy.kernels import compile_source

    built = compile_source(
        source["text"], list(filter(_SAFE_OPTION.fullmatch, source["options"])), source["names"]
    )
    if (refusal := refusal_of(built)) and "cannot open source file" in refusal.message:
        return {"absence": "a header that it includes is not on this machine"}
    return {"refusal": refusal.message} if refusal else built


def _with_triton(source: dict[str, Any]) -> dict[str, Any]:
    from .triton import compiler

    if settings.is_amd and '"__nv_' in source["text"]:
        return {"absence": "its IR calls NVIDIA's math library; `launchfit dry-run` checks it there"}
    path = Path(settings.journals, "kernel.ttir")
    path.write_text(source["text"], "utf-8")
    options = {name: value for name, value in source["settings"].items() if name in TRITON_OPTIONS}
    try:
        built = compiler.build(
            str(path), {**options, "enable_fp_fusion": bool(options.get("enable_fp_fusion"))}, quick=False
        )
    except (ValueError, AssertionError) as error:
        built = {"refusal": str(error)}
    if "refusal" in built:
        return {"refusal": built["refusal"]}
    threads = built["num_warps"] * settings.warp_size
    return {"binary": built.get("binary"), "threads": threads, "dynamic_smem": built["shared"]}


if __name__ == "__main__":
    sources, results = map(Path, sys.argv[1:])
    results.write_text(json.dumps([_rebuilt(source) for source in json.loads(sources.read_bytes())]))
