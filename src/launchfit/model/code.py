"""Device code as it lies in a binary: what it was built for, and what it says of each kernel."""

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
    """What a loader needs to know of one code object, all of it from headers."""

    architecture: str
    """`sm_90a` or `gfx90a:xnack+` for machine code; `compute_80` or `amdgcnspirv` for portable code."""
    ptx_version: Version | None = None
    packing: Packing | None = None

    @property
    def vendor(self) -> str:
        return _vendor_name(self.architecture)

    @property
    def portable(self) -> bool:
        """Whether the driver has to compile it first."""
        return self.architecture.startswith(("compute_", "amdgcnspirv"))


class Figures(Struct, frozen=True, gc=False, cache_hash=True):
    """One kernel of one code object, but for its name. Portable code leaves most of it unknown."""

    kernel: Kernel | None = None
    """What the launch model needs. On AMD its registers are those allocated, not those used."""
    registers: int | None = None
    stack: int | None = None
    spill_bytes: int | None = None
    launch_bound: int | None = None
    stub: Stub | None = None
    bulk: int = 0
    """The bit length of its code's size, where known: enough to tell a real body from a gutted one."""


class Contents(Struct, frozen=True):
    """The kernels of one code object, by symbol."""

    kernels: dict[str, Figures]
    toolkit: Version | None = None
    """The CUDA release that built it."""
    linked: bool = True
