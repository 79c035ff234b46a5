"""Describes the code objects of a binary: what each was built for, and the figures of its kernels."""

from functools import cache
from typing import Literal

from msgspec import Struct

from launchfit.model.kernel import Kernel
from launchfit.model.vendors import vendor_named_by

Version = tuple[int, int]
Packing = Literal["zstd", "group"]
"""The ways of storing NVIDIA code that older drivers cannot read."""
Stub = Literal["empty", "trap", "assert"]


@cache
def _vendor_name(architecture: str) -> str:
    vendor = vendor_named_by(architecture)
    return vendor.name if vendor else ""


class Code(Struct, frozen=True, cache_hash=True):
    """The facts from a code object's headers that decide whether it loads."""

    architecture: str
    """The architecture: `sm_90a` or `gfx90a:xnack+`, or for portable code `compute_80` or `amdgcnspirv`."""
    ptx_version: Version | None = None
    packing: Packing | None = None

    @property
    def vendor(self) -> str:
        return _vendor_name(self.architecture)

    @property
    def portable(self) -> bool:
        """Says whether the driver has to compile it first."""
        return self.architecture.startswith(("compute_", "amdgcnspirv"))


class Figures(Struct, frozen=True, gc=False, cache_hash=True):
    """The figures of one kernel in one code object. Portable code leaves most of them unknown."""

    kernel: Kernel | None = None
    """The input to the launch model. On AMD its registers are those allocated, not those used."""
    registers: int | None = None
    stack: int | None = None
    spill_bytes: int | None = None
    launch_bound: int | None = None
    stub: Stub | None = None
    code_size_bits: int = 0
    """The bit length of the code's size, where known. That is enough to tell a real body from a stub."""


class Contents(Struct, frozen=True):
    """The kernels of one code object, by symbol."""

    kernels: dict[str, Figures]
    toolkit: Version | None = None
    """The CUDA release that built it."""
    linked: bool = True
