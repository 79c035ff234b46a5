"""Helpers that turn a trace's fields into kernels and sizes."""

from functools import lru_cache
from sys import intern

from launchfit.cpp.names import demangle
from launchfit.errors import LaunchfitError
from launchfit.evidence.run.run import RunKernel
from launchfit.model.kernel import Dim3
from launchfit.targets import target


@lru_cache(maxsize=4096)
def traced_kernel(name: str, gpu: str | None, registers: int | None, static_smem: int | None) -> RunKernel:
    """Returns the kernel that a trace names.

    Profilers give a symbol or their own demangling of it; rocprofv3 may name the kernel's descriptor.
    """
    name = intern(" ".join(name.split()).removesuffix(" [clone .kd]").removesuffix(".kd"))
    mangled = name.startswith(("_Z", "__nv_static_"))
    return RunKernel(
        name=demangle(name) if mangled else intern(name.removeprefix("void ")),
        symbol=name if mangled else None,
        gpu=gpu,
        registers=registers,
        static_smem=static_smem,
    )


def dims(x: object, y: object, z: object) -> Dim3 | None:
    """Returns three sizes as a shape, or None if no launch that ran can have them."""
    if type(x) is int and type(y) is int and type(z) is int and min(x, y, z) > 0 and not (x | y | z) >> 63:
        return x, y, z
    return None


@lru_cache(maxsize=64)
def architecture_of(product: str) -> str | None:
    # A name with a dot or slash could be taken for a target file.
    words = "".join(char if char.isalnum() else " " for char in product)
    try:
        return target(words).base if not words.strip().isdecimal() else None
    except LaunchfitError:
        return None
