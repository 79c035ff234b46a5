"""Builds the stand-in's library on first use, and makes a program load it."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from launchfit.evidence.run.build import c_compiler, preloading, shared_library
from launchfit.evidence.standin import interfaces

_WHAT = "stand-in GPU"
_SOURCES = Path(__file__).with_name("library")
_DRIVER = "libcuda.so.1"
_RUNTIMES = ("libcudart.so.12", "libcudart.so.13")
_ALWAYS_REPLACED = (
    *(_DRIVER, "libcuda.so", "libnvidia-ml.so", "libnvidia-ml.so.1"),
    *("libamdhip64.so", "libamdhip64.so.6", "libamdhip64.so.7"),
)
_HEAD_BYTES = 1 << 20


def stand_in_library() -> Path:
    sources = sorted(_SOURCES.iterdir())
    words = [str(source) for source in sources if source.suffix == ".c"]
    words += ["exports.c", f"-I{_SOURCES}", "-std=gnu11", "-fvisibility=hidden", "-pthread", "-ldl"]
    # `dlsym` must end in a tail call. -O2 would take several times as long over the exported functions.
    words += ["-O1", "-foptimize-sibling-calls", "-fno-inline", "-Wl,-Bsymbolic"]
    words += [f"-Wl,-soname,{_DRIVER}", "-Wl,--version-script=versions"]
    inputs = [*sources, interfaces.CALLS, interfaces.TABLE, Path(interfaces.__file__)]
    return shared_library(_WHAT, lambda: c_compiler(_WHAT), words, inputs, generate=_generated)


def _generated() -> dict[str, str]:
    # The loader wants to find the symbol versions of each library whose place this one takes.
    versions = [*_RUNTIMES, *(f"hip_{major}.{minor}" for major in range(4, 9) for minor in range(10))]
    return {
        "exports.c": interfaces.exports_source(),
        "versions": "".join(f"{name} {{}};\n" for name in versions),
    }


def loading_variables(library: Path, folder: Path, command: Sequence[str]) -> dict[str, str]:
    """Returns the variables that make a program load the stand-in.

    `folder` must be new. It gets the names under which programs link to or open the real libraries.
    """
    folder.mkdir()
    for name in (*_ALWAYS_REPLACED, *(_RUNTIMES if _names_a_runtime(command[0]) else ())):
        (folder / name).symlink_to(library)

    def first_in(variable: str) -> str:
        return os.pathsep.join(filter(None, (str(folder), os.environ.get(variable))))

    return {
        **preloading(folder / _DRIVER, folder.parent),
        **{variable: first_in(variable) for variable in ("LD_LIBRARY_PATH", "LIBRARY_PATH")},
        "TRITON_LIBCUDA_PATH": str(folder),
        # AddressSanitizer refuses to start after a preloaded library.
        "ASAN_OPTIONS": f"verify_asan_link_order=0:{os.environ.get('ASAN_OPTIONS', '')}",
    }


def _names_a_runtime(program: str) -> bool:
    """Returns whether a program links to CUDA's shared runtime.

    Such a program gets the stand-in under that name, so that it runs where CUDA is not installed. Others do
    not, since Python's libraries want to find the real file.
    """
    try:
        with Path(shutil.which(program) or program).open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError:
        return False
    return head.startswith(b"\x7fELF") and b"libcudart.so." in head
