"""Finds the GPUs that are so alike that code for one suits the other."""

from functools import cache

from launchfit.targets import Target, known_targets


def _limits(target: Target) -> tuple[int, ...]:
    return (
        *(target.warp_size, target.max_threads_per_sm, target.max_blocks_per_sm, target.registers_per_sm),
        *(target.smem_per_sm, target.max_smem_per_block, target.max_cluster_size),
    )


@cache
def older_twins(target: Target) -> tuple[Target, ...]:
    """Returns the older GPUs of its major version that have its limits, and no feature that it lacks."""
    major, minor = target.compute_capability
    return tuple(
        other
        for other in known_targets()
        if (other.vendor, other.compute_capability[0]) == (target.vendor, major)
        and other.compute_capability[1] < minor
        and _limits(other) == _limits(target)
        and other.features.items() <= target.features.items()
    )
