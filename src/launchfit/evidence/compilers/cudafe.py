"""Prepares the input of nvcc's front end, `cudafe++`, and adapts the plain C++ that comes out.

The output has no device code. A launch in it is a call of `__cudaPushCallConfiguration`, followed by a call
of the kernel itself.
"""

import re

from launchfit.analysis.models.prelude import layout_table
from launchfit.analysis.symbolic.calls import KERNEL_SECTION
from launchfit.cpp.lexer import BRACES
from launchfit.jobs.steps import Step

RUNTIME_HEADER = b'#define __CUDA_INCLUDE_COMPILER_INTERNAL_HEADERS__\n#include "crt/host_runtime.h"\n'
"""The one header that the output includes."""

_GLOBAL = b"__attribute__((global))"
_MARK = f'__attribute((section("{KERNEL_SECTION}")))'.encode()
_HOST_DIALECT = re.compile(
    r"--(gnu_version=.*|clang|clang_version=.*|unicode_source_kind=.*|promote_warnings)"
)
_INTRINSIC = re.compile(r"__nodebug__[^;{}]*(?=\{)")
_INTRINSICS_HEADER = re.compile(r'\n# \d+ "(?:[^"\n]*/)?(?:\w*intrin\w*|arm_\w+)\.h"')
_NOT_A_MARKER = re.compile(r"^(?!#).+", re.MULTILINE)
_INCLUDE = re.compile(rb'#(?<![^\n]#)(?:include|line 1) "(crt/host_runtime\.h|.*\.stub\.c)"$', re.MULTILINE)
_ANONYMOUS = re.compile(rb"_GLOBAL__N__\w+")
# A kernel's body is left under `#if 0`. The real one is in a file that only the device's compile writes.
_MARKED = re.compile(re.escape(_MARK) + rb"((?:[^;{]++|\{\})*+)(;\n#if 0\n|;|\{)")
_WRAPPER = b"__wrapper__device_stub_"
_NO_LAUNCH = b"::cudaLaunchKernel(0, 0, 0, 0, 0, 0);"
_MANAGED = b'__attribute__((section("__nv_managed_data__")))'


def for_clang(step: Step, version: str) -> Step:
    """Returns the build's step, told that this clang preprocessed its input and will compile its output."""
    major, minor, patch = (*map(int, filter(None, version.split("."))), 0, 0)[:3]
    program, *rest = (word for word in step.command if not _HOST_DIALECT.fullmatch(word))
    dialect = ("--clang", f"--clang_version={major}{minor:02}{patch:02}", "--unicode_source_kind=UTF-8")
    # One run must name every guard that hides device code, and by default it stops at 100 errors.
    return Step((program, *dialect, "--error_limit=100000", *rest), step.version, step.env, step.suffix)


def prepared(preprocessed: bytes) -> bytes:
    """Returns preprocessed text as the front end needs it.

    Each kernel gets a section attribute, since the front end drops `__global__` but passes that on. clang's
    vector intrinsics lose their bodies, which use built-ins that the front end may not know.
    """
    text, kept, at = preprocessed.decode("latin-1"), list[str](), 0
    for head in _INTRINSIC.finditer(text):
        # Libraries use the same attribute, and their functions must stay whole.
        is_intrinsic = _INTRINSICS_HEADER.match(text, text.rfind("\n# ", 0, head.start()))
        if is_intrinsic and head.start() >= at and (body := BRACES.match(text, head.end())):
            kept += text[at : head.end()], ";", _NOT_A_MARKER.sub("", body[0])
            at = body.end()
    return "".join((*kept, text[at:])).encode("latin-1").replace(_GLOBAL, _GLOBAL + b" " + _MARK)


def self_contained(output: bytes, runtime_header: bytes) -> bytes:
    """Returns the front end's output as one file, which defines the kernels that the source does."""

    def included(found: re.Match[bytes]) -> bytes:
        return runtime_header if found[1] == b"crt/host_runtime.h" else b""

    def kernel(found: re.Match[bytes]) -> bytes:
        if _WRAPPER in found[1]:
            return found[1] + found[2]
        return _MARK + found[1] + b"{}\n#if 0\n" if b"#if" in found[2] else found[0]

    text = _MARKED.sub(kernel, _ANONYMOUS.sub(b"_GLOBAL__N_1", output)).replace(_NO_LAUNCH, b"")
    # The runtime sets a managed variable's address, so it must not look like a constant null.
    text = text.replace(_MANAGED, b"__attribute__((used))")
    return _INCLUDE.sub(included, text) + b"\n" + layout_table("cuda").encode()
