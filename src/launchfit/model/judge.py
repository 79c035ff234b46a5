"""Judges a launch of a kernel on a target. Each vendor's limits are in that vendor's module."""

from bisect import bisect_left
from collections.abc import Iterator
from math import prod

from msgspec.structs import replace

from launchfit.model.arguments import checked_count, checked_kernel, checked_launch, checked_target
from launchfit.model.kernel import Kernel
from launchfit.model.launch import Launch
from launchfit.model.limits import divide_up, round_up
from launchfit.model.vendors import vendor_of
from launchfit.model.verdict import LaunchError, Limit, Refusal, Resource, Verdict
from launchfit.targets import Target

__all__ = ["Verdict", "blocks_per_sm", "judge", "max_threads", "register_cap", "register_ceiling"]

_ERRORS: dict[Limit, LaunchError] = {
    "registers": "out-of-resources",
    "scratch": "out-of-resources",
    "cluster": "invalid-cluster-size",
}


def judge(kernel: Kernel, launch: Launch, target: Target) -> Verdict:
    """Says whether the launch works on the target, and how many of its blocks an SM holds."""
    kernel, launch, target = checked_kernel(kernel), checked_launch(launch), checked_target(target)
    model = vendor_of(target).launch
    launch = model.effective_launch(kernel, launch)
    largest = max_threads(kernel, target)
    threads = prod(launch.block)
    cap = _cap(threads, _warp_size(kernel, target), target)
    refusal = next(model.refusals(kernel, launch, target), None)
    if refusal is None and threads > largest:
        refusal = Refusal("registers", _register_reason(kernel.registers, threads, largest, target))
    if refusal is not None:
        return Verdict(
            error=_ERRORS.get(refusal.limit, "invalid-value"),
            max_threads=largest,
            register_cap=cap,
            broken=refusal.limit,
            reason=refusal.reason,
            runtime_says=model.runtime_says(refusal.limit, None) if model.runtime_says else None,
            waves_per_simd=0 if model.waves_per_simd else None,
        )
    sm = (
        target
        if launch.carve_out is None
        else _with_carve_out(target, kernel, launch.dynamic_smem, launch.carve_out)
    )
    limits = _block_limits(kernel, threads, launch.dynamic_smem, sm)
    blocks = min(limits.values())
    waves = (
        model.waves_per_simd(kernel, threads, launch.dynamic_smem, target) if model.waves_per_simd else None
    )
    warps = blocks * divide_up(threads, _warp_size(kernel, target))
    return Verdict(
        error=None,
        max_threads=largest,
        register_cap=cap,
        blocks_per_sm=blocks,
        occupancy=warps / (target.max_threads_per_sm // target.warp_size),
        limited_by=tuple(resource for resource, room in limits.items() if room == blocks),
        waves_per_simd=waves,
    )


def max_threads(kernel: Kernel, target: Target) -> int:
    """Returns the largest block, as the driver reports it: the registers' ceiling or the kernel's bound."""
    kernel, target = checked_kernel(kernel), checked_target(target)
    ceiling = _ceiling(kernel.registers, _warp_size(kernel, target), target)
    return min(ceiling, kernel.launch_bound or ceiling)


def most_resident(threads: int, target: Target) -> int:
    """Returns the limit on a bound's second argument: blocks per SM, or on AMD waves per SIMD."""
    return vendor_of(target).launch.most_resident(threads, target)


def most_blocks_along(axis: int, threads_along: int, target: Target) -> int:
    return vendor_of(target).launch.most_blocks_along(axis, threads_along, target)


def kernel_refusals(kernel: Kernel, target: Target) -> Iterator[Refusal]:
    """Yields the limits that a kernel breaks whatever its launch."""
    return vendor_of(target).launch.kernel_refusals(kernel, target)


def register_ceiling(registers: int, target: Target) -> int:
    """Returns the largest block that this many registers per thread allow."""
    return _ceiling(checked_count("registers", registers), checked_target(target).warp_size, target)


def register_cap(threads: int, target: Target) -> int:
    """Returns the most registers per thread that a block of this size allows; 0 if it cannot launch."""
    threads, target = checked_count("threads", threads, least=1), checked_target(target)
    return _cap(threads, target.warp_size, target)


def blocks_per_sm(kernel: Kernel, threads: int, dynamic_smem: int, target: Target) -> int:
    """Returns the blocks that fit an SM, for a kernel that has opted in to all the shared memory.

    This is what `cudaOccupancyMaxActiveBlocksPerMultiprocessor` computes.
    """
    kernel, target = checked_kernel(kernel), checked_target(target)
    threads, dynamic_smem = (
        checked_count("threads", threads, least=1),
        checked_count("dynamic_smem", dynamic_smem),
    )
    if threads > target.max_threads_per_block:
        return 0
    return min(_block_limits(kernel, threads, dynamic_smem, target).values())


def _with_carve_out(target: Target, kernel: Kernel, dynamic_smem: int, percent: int) -> Target:
    """Returns the target with the shared memory that an SM has under a kernel's preferred carve-out.

    As in `cuda_occupancy.h`, that is the least size that gives the share and holds a block. -1 asks for none.
    """
    if percent == -1:
        return target
    taken = round_up(kernel.static_smem + dynamic_smem + target.reserved_smem_per_block, target.smem_granule)
    wanted = max(target.smem_per_sm * percent // 100, taken)
    sizes = (size << 10 for size in target.smem_carveouts_kib if size << 10 >= wanted)
    return replace(target, smem_per_sm=min(sizes, default=target.smem_per_sm))


def admitted_blocks(
    kernel: Kernel, threads: int, dynamic_smem: int, target: Target, carve_out: int = -1
) -> int:
    """Returns the runtime's answer for the blocks of an SM, by which it also admits a cooperative grid."""
    own_count = vendor_of(target).launch.admitted_blocks
    if own_count and threads <= target.max_threads_per_block:
        return own_count(kernel, threads, dynamic_smem, target)
    return blocks_per_sm(
        kernel, threads, dynamic_smem, _with_carve_out(target, kernel, dynamic_smem, carve_out)
    )


def _register_reason(registers: int, threads: int, largest: int, target: Target) -> str:
    if registers > target.max_registers_per_thread:
        return f"a thread has at most {target.max_registers_per_thread:,} registers, not {registers:,}"
    return f"at {registers:,} registers a thread, {largest:,} threads fit a block, not {threads:,}"


def _warp_size(kernel: Kernel, target: Target) -> int:
    return vendor_of(target).launch.warp_size(kernel, target)


def _ceiling(registers: int, warp_size: int, target: Target) -> int:
    return vendor_of(target).launch.register_ceiling(registers, warp_size, target)


def _cap(threads: int, warp_size: int, target: Target) -> int:
    counts = range(1, target.max_registers_per_thread + 1)
    return bisect_left(counts, True, key=lambda count: _ceiling(count, warp_size, target) < threads)


def _block_limits(kernel: Kernel, threads: int, dynamic_smem: int, target: Target) -> dict[Resource, int]:
    limits = vendor_of(target).launch.block_limits(kernel, threads, dynamic_smem, target)
    return {resource: room for resource, room in limits.items() if room is not None}
