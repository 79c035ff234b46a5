"""The facts that a recording or a trace gives about one launch."""

from typing import NamedTuple

from msgspec import Struct

from launchfit.model.kernel import Dim3, Kernel
from launchfit.model.launch import Launch
from launchfit.targets import Target

INVALID_VALUE = "CUDA_ERROR_INVALID_VALUE"
BAD_SIZES = "cudaErrorInvalidConfiguration"
"""The error for a bad block or grid, which only runtimes before CUDA 13 give."""


class SeenSizes(NamedTuple):
    """A recorded launch, as evidence for the sizes that source leaves to run time."""

    block: Dim3
    grid: Dim3
    dynamic_smem: int | None
    """The dynamic shared memory, or None where a trace does not give it."""
    smem_opt_in: int | None


class Observation(Struct, frozen=True, kw_only=True):
    launch: Launch
    gpu: str | None
    """The architecture that it ran on."""
    target: Target | None
    """The target for `gpu`, if launchfit knows it."""
    decided_targets: frozenset[str]
    """The requested targets for which the run itself gives the verdict."""
    error: str | None
    """The driver's name for its refusal."""
    asked_limit: bool | None
    """True if the program had asked for the kernel's largest block. No trace says."""
    total_smem: int | None
    registers: int | None
    stack: int | None
    max_threads: int | None
    measured: Kernel | None
    """The kernel's figures as the driver reported them."""
    compiled: Kernel | None
    """The kernel as its binary has it for that GPU."""
    had_body: bool
    """True if the kernel in that binary is known not to be a stub."""
    recompiled: bool = False
    """True if other GPUs' code was compiled from what a JIT was given in the run."""

    @property
    def traced(self) -> bool:
        return self.asked_limit is None
