"""The device properties that the runtime reports, as far as the architecture decides them."""

from launchfit.model.loading import comes_with_arm
from launchfit.targets import Target

_APUS = frozenset(
    (
        "gfx90c",
        "gfx1013",
        "gfx1033",
        "gfx1035",
        "gfx1036",
        "gfx1103",
        "gfx1150",
        "gfx1151",
        "gfx1152",
        "gfx1153",
    )
)


def is_integrated(target: Target) -> bool:
    """Says whether the GPU shares its chip and its memory with the CPU."""
    return comes_with_arm(target) or target.base in _APUS or target.family == "RDNA4m"


def device_properties(target: Target) -> dict[str, int]:
    """Maps the names of `cudaDeviceProp` fields to their values on the target."""
    return {
        "major": target.compute_capability[0],
        "minor": target.compute_capability[1],
        "cooperativeLaunch": int(target.cooperative_launch),
        "warpSize": target.warp_size,
        "maxThreadsPerBlock": target.max_threads_per_block,
        "maxThreadsPerMultiProcessor": target.max_threads_per_sm,
        "sharedMemPerBlock": target.default_smem_per_block,
        "maxBlocksPerMultiProcessor": target.max_blocks_per_sm,
        "regsPerBlock": target.registers_per_block,
        "regsPerMultiprocessor": target.registers_per_sm,
        "sharedMemPerBlockOptin": target.max_smem_per_block,
        "sharedMemPerMultiprocessor": target.smem_per_sm,
        "reservedSharedMemPerBlock": target.reserved_smem_per_block,
        "clusterLaunch": int(target.max_cluster_size > 0),
        **{f"maxThreadsDim[{at}]": most for at, most in enumerate(target.max_block_dims)},
        **{f"maxGridSize[{at}]": most for at, most in enumerate(target.max_grid_dims)},
    }
