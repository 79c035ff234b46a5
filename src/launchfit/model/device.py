"""What the runtime says of a device, as far as its architecture decides that."""

from launchfit.targets import Target


def device_properties(target: Target) -> dict[str, int]:
    """Returns them by their names in `cudaDeviceProp`."""
    return {
        "major": target.compute_capability[0],
        "minor": target.compute_capability[1],
        "cooperativeLaunch": 1,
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
