"""A kernel as compiled for one target."""

from msgspec import Struct

Dim3 = tuple[int, int, int]


class Kernel(Struct, frozen=True):
    """The figures that decide whether a kernel launches."""

    registers: int
    """The registers of each thread. On AMD these are VGPRs, with AGPRs as the code object counts them."""
    static_smem: int = 0
    """The kernel's own bytes of shared memory, without what the driver reserves."""
    barriers: int = 1
    launch_bound: int | None = None
    required_block: Dim3 | None = None
    required_cluster: Dim3 | None = None
    max_cluster_size: int | None = None
    scalar_registers: int = 0
    """AMD's SGPRs."""
    wave_size: int | None = None
    """The lanes of an AMD wave, where that is not the target's default."""
    scratch: int = 0
    """The bytes of private memory of each thread on AMD: its stack and its spills."""
