"""One launch whose sizes are all known."""

from msgspec import Struct

from launchfit.model.kernel import Dim3


class Launch(Struct, frozen=True):
    """The sizes that the host passes to the driver."""

    block: Dim3
    grid: Dim3 = (1, 1, 1)
    dynamic_smem: int = 0
    smem_opt_in: int | None = None
    """The kernel's `cudaFuncAttributeMaxDynamicSharedMemorySize`, where the host set it."""
    cluster: Dim3 | None = None
    large_clusters: bool = False
    """True if the host set `cudaFuncAttributeNonPortableClusterSizeAllowed`."""
    preferred_cluster: Dim3 | None = None
    carve_out: int | None = None
    """The percentage of an SM's shared memory that the kernel prefers, where the host set one."""
