"""The result of `replay`. Its JSON form is public: fields may be added, never renamed or removed."""

from typing import Literal

from launchfit.model.kernel import Dim3
from launchfit.results.report import KernelRecord, LaunchRecord, Report


class ReplayKernel(KernelRecord, frozen=True, kw_only=True, gc=False):
    """A kernel of the run: as measured on its GPU, and again for each other target that has code for it."""

    figures: Literal["measured", "binary", "jit"]
    count: int
    """The number of times that it was launched."""
    vendor: str | None = None
    """The library that chose it for the GPU of the run. Such a kernel is not judged."""


class ReplayLaunch(LaunchRecord, frozen=True, kw_only=True):
    """One kernel with one set of sizes. `file` is the library that it came from."""

    block: Dim3
    grid: Dim3
    cluster: Dim3 | None
    dynamic_smem: int
    smem_opt_in: int | None
    count: int
    error: str | None
    """The driver's refusal during the run."""
    dynamic_smem_at_most: int | None = None
    """An upper bound: above `dynamic_smem` where a trace is not exact, and None where a trace omits it."""
    total_smem: int | None = None
    """The static plus the dynamic shared memory, from a trace that gives only the sum."""


class Replay(Report, frozen=True, kw_only=True):
    """The report that `replay` returns."""

    source: str
    """The kind of recording or trace."""
    recorded_on: tuple[str, ...]
    kernels: tuple[ReplayKernel, ...] = ()
    launches: tuple[ReplayLaunch, ...] = ()
