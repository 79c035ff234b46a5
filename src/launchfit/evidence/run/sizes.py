"""Fills in what a trace leaves out of a launch, in the way that cannot make it fail."""

from msgspec.structs import replace

from launchfit.evidence.run.run import RunLaunch
from launchfit.model.launch import Launch

MOST_STATIC_NVIDIA, _MOST_STATIC_AMD = 48 << 10, 160 << 10


def dynamic_smem_range(launch: RunLaunch, static_smem: int | None) -> tuple[int, int]:
    """Returns the least and the most dynamic shared memory that a launch may have had.

    `static_smem` is the kernel's on the GPU of the run. If it is unknown, any split is possible.
    """
    doubt = launch.smem_doubt or 0
    if launch.total_smem is None:
        return max(0, launch.sizes.dynamic_smem - doubt), launch.sizes.dynamic_smem + doubt
    if static_smem is not None:
        return (max(0, launch.total_smem - static_smem),) * 2
    on_nvidia = (launch.kernel.gpu or "").startswith("sm_")
    most_static = MOST_STATIC_NVIDIA if on_nvidia else _MOST_STATIC_AMD
    return max(0, launch.total_smem - most_static), launch.total_smem


def with_dynamic_smem(launch: RunLaunch, size: int) -> Launch:
    """Returns a launch's sizes, with `size` bytes of dynamic shared memory if it comes from a trace.

    No trace has the opt-ins, but its launches ran, so they had those that they needed.
    """
    if not launch.traced:
        return launch.sizes
    return replace(launch.sizes, dynamic_smem=size, smem_opt_in=size or None, large_clusters=True)


def least_sizes(launch: RunLaunch) -> Launch:
    return with_dynamic_smem(launch, dynamic_smem_range(launch, launch.kernel.static_smem)[0])
