"""What goes into nvcc's front end, `cudafe++`, and what is made of the plain C++ that comes out.

That has no device code. A launch is a call of `__cudaPushCallConfiguration`, then one of the kernel itself.
"""

import re

from launchfit.analysis.models.prelude import layout_table
from launchfit.analysis.symbolic.calls import KERNEL_SECTION
from launchfit.cpp.lexer import words
from launchfit.cpp.names import address_of, bare_name
from launchfit.cpp.outline import Outline, outline_of
from launchfit.cpp.shake import device_code_alone, heads_alone, shaken, with_only
from launchfit.jobs.steps import Step

RUNTIME_HEADER = b'#define __CUDA_INCLUDE_COMPILER_INTERNAL_HEADERS__\n#include "crt/host_runtime.h"\n'
"""The one header that the output includes."""

_LOOKED_UP = frozenset(
    """dim3 uint3 threadIdx blockIdx blockDim gridDim warpSize cudaStream_t cudaError_t cudaLaunchKernel exit
    __cudaPushCallConfiguration cudaConfigureCall cudaLaunchDevice cudaLaunchDeviceV2 cudaGetParameterBuffer
    cudaGetParameterBufferV2 __cudaCDP2LaunchDeviceV2 __cudaCDP2GetParameterBufferV2 malloc free memcpy memset
    vprintf printf __assertfail __nv_aligned_device_malloc move forward declval
    __nv_lambda_preheader_injection""".split()  # noqa: SIM905
)
"""The names that nvcc's front ends look for, or write into their output."""

_GLOBAL = b"__attribute__((global))"
_MARK = f'__attribute((section("{KERNEL_SECTION}")))'.encode()
_HOST_DIALECT = re.compile(r"--(gnu_version=.*|clang|clang_version=.*|unicode_source_kind=.*)")
_INCLUDE = re.compile(rb'#(?<![^\n]#)(?:include|line 1) "(crt/host_runtime\.h|.*\.stub\.c)"$', re.MULTILINE)
_ANONYMOUS = re.compile(rb"_GLOBAL__N__\w+")
# A kernel's body is left under `#if 0`. The real one is in a file that only the device's compile writes.
_MARKED = re.compile(re.escape(_MARK) + rb"((?:[^;{]++|\{\})*+)(;\n#if 0\n|;|\{)")
_UNROLL = re.compile(rb"\n[ \t]*#[ \t]*pragma unroll\b.*")
_WRAPPER = b"__wrapper__device_stub_"
_NO_LAUNCH = b"::cudaLaunchKernel(0, 0, 0, 0, 0, 0);"
_MANAGED = b'__attribute__((section("__nv_managed_data__")))'


def for_clang(step: Step, version: str) -> Step:
    """The build's step, told that this clang preprocessed its input and will compile its output."""
    major, minor, patch = (*map(int, filter(None, version.split("."))), 0, 0)[:3]
    program, *rest = (word for word in step.command if not _HOST_DIALECT.fullmatch(word))
    dialect = ("--clang", f"--clang_version={major}{minor:02}{patch:02}", "--unicode_source_kind=UTF-8")
    return Step((program, *dialect, *rest), step.version, step.env, step.suffix)


def with_kernels_marked(preprocessed: bytes) -> bytes:
    """The front end drops `__global__`, but passes on an attribute of the host compiler's."""
    return preprocessed.replace(_GLOBAL, _GLOBAL + b" " + _MARK)


def host_part(preprocessed: bytes, folder: str, system: tuple[str, ...]) -> bytes:
    """The same, for just what host code uses."""
    needed = _LOOKED_UP | words(layout_table("cuda"))
    return with_kernels_marked(shaken(outline_of(preprocessed, folder, system), needed, host_only=True))


def device_part(preprocessed: bytes, folder: str, system: tuple[str, ...]) -> bytes:
    """For `cicc`, whose front end is the same."""
    return shaken(outline_of(preprocessed, folder, system), _LOOKED_UP, host_only=False)


def kernel_heads(
    preprocessed: bytes, folder: str, system: tuple[str, ...], kernels: list[str] | None
) -> bytes:
    """For `cicc` too, which then makes every kernel with its bounds and no body.

    Given their demangled names it needs no host code, but those are not always valid C++.
    """
    outline = outline_of(preprocessed, folder, system)
    if kernels is None:
        return shaken(outline, _LOOKED_UP, host_only=True)
    uses = _function_that_uses(kernels)
    return heads_alone(outline, _LOOKED_UP | words(uses)) + uses.encode()


def named_kernels(preprocessed: bytes, folder: str, system: tuple[str, ...], kernels: list[str]) -> bytes:
    """For `cicc`, which then makes the kernels of these demangled names, and reads no host code."""
    outline, uses = outline_of(preprocessed, folder, system), _function_that_uses(kernels)
    return device_code_alone(outline, _LOOKED_UP | words(uses)) + uses.encode()


def _function_that_uses(kernels: list[str]) -> str:
    uses = "".join(f"(void*){address_of(each)},\n" for each in kernels)
    return f"\nvoid** launchfit_kernels() {{ static void* every[] = {{\n{uses}0}}; return every; }}\n"


def some_kernels(preprocessed: bytes, folder: str, system: tuple[str, ...], kernels: list[str]) -> bytes:
    """Where those names will not do. `cicc` then makes their templates' instantiations, and little else."""
    used = Outline(device_part(preprocessed, folder, system), folder, system)
    return device_part(with_only(used, map(bare_name, kernels)), folder, system)


def with_loops_rolled(preprocessed: bytes) -> bytes:
    """Unrolled loops are over half of `cicc`'s work, and change neither bounds nor which paths there are."""
    return _UNROLL.sub(b"\n#pragma unroll 1", preprocessed)


def self_contained(output: bytes, runtime_header: bytes) -> bytes:
    """The front end's output as one file, which defines the kernels that the source does."""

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
