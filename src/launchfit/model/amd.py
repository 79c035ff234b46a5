"""AMD's launch model: what HIP accepts, and how a CU fills. No AMD hardware has confirmed this."""

from collections.abc import Iterator

from launchfit.errors import LaunchfitError
from launchfit.model.kernel import Kernel
from launchfit.model.launch import Launch
from launchfit.model.limits import (
    block_refusals,
    blocks_by_smem,
    divide_up,
    grid_refusals,
    round_up,
    smem_room,
    warps_per_partition,
)
from launchfit.model.vendor import LaunchModel, Vendor
from launchfit.model.verdict import Refusal, Resource
from launchfit.targets import Target

_AGPR_ALIGNMENT = 4
_ADDRESSABLE_SGPRS = 128
_SGPRS_OF_A_SIMD = 800


def wave_size(kernel: Kernel, target: Target) -> int:
    sizes = target.wave_sizes or (target.warp_size,)
    if kernel.wave_size not in (None, *sizes):
        raise LaunchfitError(
            f"{target.name} has waves of {' or '.join(map(str, sizes))}, not {kernel.wave_size}"
        )
    return kernel.wave_size or target.warp_size


def total_vgprs(vgprs: int, agprs: int, target: Target) -> int:
    """Returns VGPRs and AGPRs as one count, as a code object records it and `Kernel.registers` holds it."""
    if not agprs or target.agprs == "none":
        return vgprs
    return max(vgprs, agprs) if target.agprs == "separate" else round_up(vgprs, _AGPR_ALIGNMENT) + agprs


def register_ceiling(registers: int, lanes: int, target: Target) -> int:
    waves = _waves_by_vgprs(registers, lanes, target)
    return min(waves * target.sub_partitions * lanes, target.max_threads_per_block)


def refusals(kernel: Kernel, launch: Launch, target: Target) -> Iterator[Refusal]:
    """Yields every limit that the launch breaks, except for the VGPRs."""
    yield from block_refusals(kernel, launch, target)
    x, y, z = (_most_blocks_along(axis, side, target) for axis, side in enumerate(launch.block))
    yield from grid_refusals(launch, (x, y, z))
    if launch.dynamic_smem > smem_room(kernel.static_smem, target).most:
        total = f"{kernel.static_smem:,} static + {launch.dynamic_smem:,} dynamic bytes of LDS"
        yield Refusal("shared-memory", f"{total} are over the {target.max_smem_per_block:,} of a block")
    yield from kernel_refusals(kernel, target)


def _most_blocks_along(axis: int, threads_along: int, target: Target) -> int:
    # HIP counts a dispatch's threads in 32 bits, and applies `max_grid_dims` only where that is low.
    most, by_threads = target.max_grid_dims[axis], (2**32 - 1) // max(threads_along, 1)
    return min(by_threads, most) if most < 2**31 - 1 else by_threads


def kernel_refusals(kernel: Kernel, target: Target) -> Iterator[Refusal]:
    """Yields the limits that a kernel breaks whatever its launch."""
    if kernel.scalar_registers > _ADDRESSABLE_SGPRS:
        yield Refusal("registers", f"no wave has {kernel.scalar_registers:,} SGPRs")
    if target.max_scratch_per_wave is not None:
        most = target.max_scratch_per_wave // wave_size(kernel, target)
        if kernel.scratch > most:
            yield Refusal("scratch", f"{kernel.scratch:,} bytes of scratch are over the {most:,} of a thread")


def block_limits(
    kernel: Kernel, threads: int, dynamic_smem: int, target: Target
) -> dict[Resource, int | None]:
    """Maps each resource of a CU to the blocks that it has room for, or to None if it sets no limit."""
    lanes = wave_size(kernel, target)
    waves = divide_up(threads, lanes)
    simds = target.sub_partitions
    by_sgprs = _waves_by_sgprs(kernel.scalar_registers, target)
    return {
        "warps": max_waves_per_simd(target) * simds // waves,
        "registers": _waves_by_vgprs(kernel.registers, lanes, target) * simds // waves,
        "scalar-registers": by_sgprs * simds // waves if by_sgprs < max_waves_per_simd(target) else None,
        "shared-memory": blocks_by_smem(kernel.static_smem + dynamic_smem, target),
        # A block of one wave needs no barrier.
        "barriers": target.barriers_per_sm if waves > 1 else None,
    }


def admitted_blocks(kernel: Kernel, threads: int, dynamic_smem: int, target: Target) -> int:
    """Returns HIP's own count of a CU's blocks, which is simpler than the hardware's."""
    lanes, is_gfx9 = wave_size(kernel, target), target.compute_capability[0] <= 9
    waves = min(_waves_by_vgprs(kernel.registers, lanes, target), 8 if is_gfx9 else 16)
    if is_gfx9 and kernel.scalar_registers:
        waves = min(waves, _SGPRS_OF_A_SIMD // round_up(kernel.scalar_registers, 16))
    blocks, lds = (
        waves * target.sub_partitions // divide_up(threads, lanes),
        kernel.static_smem + dynamic_smem,
    )
    return min(blocks, target.max_smem_per_block // lds) if lds else blocks


def waves_per_simd(kernel: Kernel, threads: int, dynamic_smem: int, target: Target) -> int:
    """Returns the waves on the fullest SIMD, which clang calls the occupancy.

    Registers are counted by waves, and not by whole blocks.
    """
    lanes = wave_size(kernel, target)
    limits = block_limits(kernel, threads, dynamic_smem, target)
    blocks = min(room for key, room in limits.items() if room is not None and "registers" not in key)
    return min(
        divide_up(blocks * divide_up(threads, lanes), target.sub_partitions),
        _waves_by_vgprs(kernel.registers, lanes, target),
        _waves_by_sgprs(kernel.scalar_registers, target),
    )


def max_waves_per_simd(target: Target) -> int:
    return target.max_threads_per_sm // target.warp_size // target.sub_partitions


def _waves_by_vgprs(registers: int, lanes: int, target: Target) -> int:
    return warps_per_partition(registers, lanes, target.registers_per_sm // target.sub_partitions, target)


def _waves_by_sgprs(registers: int, target: Target) -> int:
    if not target.waves_by_sgprs:
        return max_waves_per_simd(target)
    return next(
        (waves for most, waves in target.waves_by_sgprs if registers <= most), target.waves_by_sgprs[-1][1]
    )


def _device_macros(target: Target) -> dict[str, str]:
    return dict.fromkeys(("__HIP_DEVICE_COMPILE__", f"__{target.name}__", f"__GFX{target.name[3:-2]}__"), "1")


AMD = Vendor(
    name="amd",
    label="AMD",
    language="HIP",
    platform="ROCm",
    architecture_prefixes=("gfx", "amdgcnspirv"),
    launch=LaunchModel(
        refusals=refusals,
        register_ceiling=register_ceiling,
        block_limits=block_limits,
        most_resident=lambda threads, target: max_waves_per_simd(target),
        kernel_refusals=kernel_refusals,
        warp_size=wave_size,
        most_blocks_along=_most_blocks_along,
        admitted_blocks=admitted_blocks,
        waves_per_simd=waves_per_simd,
    ),
    build_flag=lambda target: f"--offload-arch={target.name}",
    device_macros=_device_macros,
    has_default_bound=True,
    bound_counts_waves=True,
    loses_redeclared_bounds=True,
)
