"""NVIDIA's launch model: what the driver accepts, and how an SM fills."""

from collections.abc import Iterator
from math import prod

from msgspec.structs import replace

from launchfit.model.kernel import Kernel
from launchfit.model.launch import Launch
from launchfit.model.limits import (
    block_refusals,
    blocks_by_smem,
    divide_up,
    grid_refusals,
    round_up,
    shape,
    smem_room,
    warps_per_partition,
)
from launchfit.model.vendor import LaunchModel, Vendor
from launchfit.model.verdict import Limit, Refusal, Resource
from launchfit.targets import Target

# sm_60 has two sub-partitions, but refuses what would not fit the four of other Pascal GPUs.
_CHECKED_PARTITIONS = 4
_BARRIERS_LIMIT_FROM = (9, 0)

MOST_STACK = 523_712
"""The largest stack frame that an H200 accepts. One of 64 bytes more is refused."""


def stack_reserve(frame: int, sms: int, target: Target) -> int:
    """Returns the memory that the driver sets aside: a frame for each thread that the GPU can hold."""
    return frame * target.max_threads_per_sm * sms


def register_ceiling(registers: int, target: Target) -> int:
    partitions = max(target.sub_partitions, _CHECKED_PARTITIONS)
    warps = warps_per_partition(registers, target.warp_size, target.registers_per_block // partitions, target)
    return min(warps * partitions * target.warp_size, target.max_threads_per_block)


def effective_launch(kernel: Kernel, launch: Launch) -> Launch:
    """Returns the launch as the driver interprets it.

    The driver takes a block of 1x1x1 for a kernel's required one, and a cluster of 0x0x0 for none.
    """
    block = kernel.required_block if launch.block == (1, 1, 1) else None
    cluster = None if launch.cluster == (0, 0, 0) else launch.cluster
    return replace(launch, block=block or launch.block, cluster=cluster or kernel.required_cluster)


def runtime_says(limit: Limit, cuda_release: int | None = None) -> str:
    """Returns the text of `cudaGetErrorString` for a broken limit, as measured with CUDA 12.9 and 13.0.

    With no release, the wording is the newest one's.
    """
    if limit == "cluster":
        return "a kernel launch error has occurred due to cluster misconfiguration"
    if limit == "cooperative-grid":
        return "too many blocks in cooperative launch"
    if limit == "registers":
        return "too many resources requested for launch"
    if limit in ("block-dims", "grid-dims") and cuda_release is not None and cuda_release < 13:
        return "invalid configuration argument"
    return "invalid argument"


def refusals(kernel: Kernel, launch: Launch, target: Target) -> Iterator[Refusal]:
    """Yields the broken limits in the driver's order, except for the registers, which it checks last."""
    yield from block_refusals(kernel, launch, target)
    yield from grid_refusals(launch, target.max_grid_dims)
    if cluster_reason := _cluster_refusal(kernel, launch, target):
        yield Refusal("cluster", cluster_reason)
    if smem_reason := _smem_refusal(kernel, launch, target):
        yield Refusal("shared-memory", smem_reason)


def kernel_refusals(kernel: Kernel, target: Target) -> Iterator[Refusal]:
    """Yields the limits that a kernel breaks whatever its launch."""
    static, default = kernel.static_smem, target.default_smem_per_block
    # Only the `a` variants can be built with more static shared memory than the default.
    if static > default and target.suffix != "a":
        reason = f"{static:,} static bytes of shared memory are over {default:,}, which no opt-in raises"
        yield Refusal("shared-memory", reason)


def block_limits(
    kernel: Kernel, threads: int, dynamic_smem: int, target: Target
) -> dict[Resource, int | None]:
    """Maps each resource of an SM to the blocks that it has room for, or to None if it sets no limit."""
    warps = divide_up(threads, target.warp_size)
    file_size = target.registers_per_sm // target.sub_partitions
    resident = (
        warps_per_partition(kernel.registers, target.warp_size, file_size, target) * target.sub_partitions
    )
    fits = threads <= register_ceiling(kernel.registers, target)
    counts_barriers = kernel.barriers > 0 and target.compute_capability >= _BARRIERS_LIMIT_FROM
    return {
        "warps": target.max_threads_per_sm // target.warp_size // warps,
        "registers": (resident // warps if fits else 0) if kernel.registers else None,
        "shared-memory": blocks_by_smem(kernel.static_smem + dynamic_smem, target),
        "blocks": target.max_blocks_per_sm,
        "barriers": target.barriers_per_sm // kernel.barriers if counts_barriers else None,
    }


def _smem_refusal(kernel: Kernel, launch: Launch, target: Target) -> str | None:
    static, dynamic, opt_in = kernel.static_smem, launch.dynamic_smem, launch.smem_opt_in
    total = f"{static:,} static + {dynamic:,} dynamic bytes of shared memory"
    room, default = smem_room(static, target), target.default_smem_per_block
    if dynamic > room.most:
        return f"{total} are over the {target.max_smem_per_block:,} that a block can have"
    if refusal := next(kernel_refusals(kernel, target), None):
        return refusal.reason
    if opt_in is not None and opt_in <= room.most:
        over = dynamic > opt_in
        return (
            f"{dynamic:,} dynamic bytes of shared memory are over the opt-in of {opt_in:,}" if over else None
        )
    if dynamic <= room.default:
        return None
    # An opt-in that is too large is refused, which leaves the default in force.
    refused = "" if opt_in is None else f"; the opt-in of {opt_in:,} is refused, being over {room.most:,}"
    return f"{total} are over the {default:,} that a block has with no opt-in{refused}"


def _cluster_refusal(kernel: Kernel, launch: Launch, target: Target) -> str | None:
    cluster = launch.cluster
    if cluster is None:
        return None
    size = prod(cluster)
    if kernel.required_cluster is not None and cluster != kernel.required_cluster:
        return f"the cluster is {shape(cluster)}, but the kernel requires {shape(kernel.required_cluster)}"
    if size == 0:
        return f"the cluster is {shape(cluster)}"
    if not target.max_cluster_size:
        return f"{target.name} has no clusters" if size > 1 else None
    if any(blocks % side for blocks, side in zip(launch.grid, cluster, strict=True)):
        return f"the grid of {shape(launch.grid)} is no multiple of the cluster of {shape(cluster)}"
    if preferred := launch.preferred_cluster:
        wish = f"the preferred cluster of {shape(preferred)}"
        if any(blocks % side for blocks, side in zip(launch.grid, preferred, strict=True)):
            return f"the grid of {shape(launch.grid)} is no multiple of {wish}"
        if any(wanted % side for wanted, side in zip(preferred, cluster, strict=True)):
            return f"{wish} is no multiple of the cluster of {shape(cluster)}"
    if kernel.max_cluster_size is not None and size > kernel.max_cluster_size:
        return f"a cluster of {size:,} blocks is over the kernel's bound of {kernel.max_cluster_size:,}"
    most = target.max_large_cluster_size if launch.large_clusters else target.max_cluster_size
    kind = "limit" if launch.large_clusters else "portable limit"
    return f"a cluster of {size:,} blocks is over the {kind} of {most}" if size > most else None


def _most_resident(threads: int, target: Target) -> int:
    return min(target.max_threads_per_sm // round_up(threads, target.warp_size), target.max_blocks_per_sm)


def _device_macros(target: Target) -> dict[str, str]:
    major, minor = target.compute_capability
    return {"__CUDA_ARCH__": str(major * 100 + minor * 10)}


NVIDIA = Vendor(
    name="nvidia",
    label="NVIDIA",
    language="CUDA",
    platform="CUDA",
    architecture_prefixes=("sm_", "compute_"),
    launch=LaunchModel(
        refusals=refusals,
        register_ceiling=lambda registers, warp_size, target: register_ceiling(registers, target),
        block_limits=block_limits,
        most_resident=_most_resident,
        kernel_refusals=kernel_refusals,
        effective_launch=effective_launch,
        runtime_says=runtime_says,
    ),
    build_flag=lambda target: f"-gencode arch={target.name.replace('sm_', 'compute_')},code={target.name}",
    device_macros=_device_macros,
    has_smem_opt_in=True,
    fills_in_required_block=True,
    has_cuda_arch=True,
    has_suffixes=True,
    has_short_grid_yz=True,
    reserves_stack=True,
    has_known_drivers=True,
)
