"""The limits and the arithmetic that all vendors share."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from launchfit.model.kernel import Dim3, Kernel
from launchfit.model.launch import Launch
from launchfit.model.verdict import Refusal
from launchfit.targets import Target


def divide_up(amount: int, unit: int) -> int:
    return -(-amount // unit)


def round_up(amount: int, unit: int) -> int:
    return divide_up(amount, unit) * unit


def shape(dims: Dim3) -> str:
    return "x".join(map(str, dims))


def warps_per_partition(registers: int, warp_size: int, file_size: int, target: Target) -> int:
    """Returns the warps whose registers fit one register file."""
    if registers > target.max_registers_per_thread:
        return 0
    return file_size // round_up(max(registers, 1) * warp_size, target.register_granule)


def blocks_by_smem(smem: int, target: Target) -> int | None:
    """Returns how many blocks' shared memory fits an SM, or None if a block takes none."""
    if smem > target.max_smem_per_block:
        return 0
    taken = round_up(smem + target.reserved_smem_per_block, target.smem_granule)
    return target.smem_per_sm // taken if taken else None


class SmemRoom(NamedTuple):
    """The dynamic shared memory that a kernel may ask for."""

    default: int
    most: int
    """The limit with an opt-in. An opt-in above this is itself refused."""


def smem_room(static: int, target: Target) -> SmemRoom:
    return SmemRoom(max(target.default_smem_per_block - static, 0), target.max_smem_per_block - static)


def dimension_refusals(name: str, dims: Dim3, limits: Dim3) -> Iterator[str]:
    for axis, size, limit in zip("xyz", dims, limits, strict=True):
        if not 1 <= size <= limit:
            yield f"{name}.{axis} is {size:,}, outside 1 to {limit:,}"


def block_refusals(kernel: Kernel, launch: Launch, target: Target) -> Iterator[Refusal]:
    threads = prod(launch.block)
    for reason in dimension_refusals("block", launch.block, target.max_block_dims):
        yield Refusal("block-dims", reason)
    if threads > target.max_threads_per_block:
        yield Refusal(
            "block-dims", f"{threads:,} threads are over the {target.max_threads_per_block:,} of a block"
        )
    if kernel.launch_bound is not None and threads > kernel.launch_bound:
        yield Refusal(
            "launch-bound", f"{threads:,} threads are over the kernel's bound of {kernel.launch_bound:,}"
        )
    if kernel.required_block is not None and launch.block != kernel.required_block:
        reason = f"the block is {shape(launch.block)}, but the kernel requires {shape(kernel.required_block)}"
        yield Refusal("required-block", reason)


def grid_refusals(launch: Launch, longest: Dim3) -> Iterator[Refusal]:
    for reason in dimension_refusals("grid", launch.grid, longest):
        yield Refusal("grid-dims", reason)
