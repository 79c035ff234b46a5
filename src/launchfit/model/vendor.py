"""The interface to what differs between GPU vendors, so that rules ask for facts, not names."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from launchfit.model.kernel import Kernel
from launchfit.model.launch import Launch
from launchfit.model.verdict import Limit, Refusal, Resource
from launchfit.targets import Target


@dataclass(frozen=True, kw_only=True)
class LaunchModel:
    """The arithmetic by which a vendor's runtime accepts a launch and fills an SM."""

    refusals: Callable[[Kernel, Launch, Target], Iterator[Refusal]]
    """Yields the limits that a launch breaks, in the runtime's order, except for the registers."""
    register_ceiling: Callable[[int, int, Target], int]
    """Returns the largest block for a count of registers and a warp size."""
    block_limits: Callable[[Kernel, int, int, Target], dict[Resource, int | None]]
    """Returns the blocks that each resource has room for, given their threads and dynamic shared memory."""
    most_resident: Callable[[int, Target], int]
    """Returns the most that a bound's second argument may ask for, given its first."""
    kernel_refusals: Callable[[Kernel, Target], Iterator[Refusal]] = lambda kernel, target: iter(())
    """Yields the limits that a kernel breaks whatever its launch."""
    effective_launch: Callable[[Kernel, Launch], Launch] = lambda kernel, launch: launch
    """Returns the launch with what the runtime fills in from the kernel."""
    warp_size: Callable[[Kernel, Target], int] = lambda kernel, target: target.warp_size
    most_blocks_along: Callable[[int, int, Target], int] = lambda axis, side, target: target.max_grid_dims[
        axis
    ]
    """Returns the longest grid along an axis, given the block's side along it."""
    admitted_blocks: Callable[[Kernel, int, int, Target], int] | None = None
    """Returns the runtime's own count of an SM's blocks, where that differs from the hardware's."""
    waves_per_simd: Callable[[Kernel, int, int, Target], int] | None = None
    runtime_says: Callable[[Limit, int | None], str] | None = None
    """Returns the error text of a release of the runtime, where it was measured."""


@dataclass(frozen=True, kw_only=True)
class Vendor:
    """A maker of GPUs. Each fact is false unless the vendor states it, so none stands for "all others"."""

    name: str
    """The value of `Target.vendor`."""
    label: str
    """The name that messages use."""
    language: str
    platform: str
    """The name by which packages label their builds for this vendor."""
    architecture_prefixes: tuple[str, ...]
    """The prefixes of the architecture names of its machine code and its portable code."""
    launch: LaunchModel
    build_flag: Callable[[Target], str]
    """Returns the compiler flag that adds code for a target."""
    device_macros: Callable[[Target], dict[str, str]] = lambda target: {}
    """Returns the macros that tell device code which target it is compiled for."""

    has_smem_opt_in: bool = False
    """True if a kernel must opt in to more shared memory than the default."""
    has_default_bound: bool = False
    """True if the compiler gives a launch bound to a kernel that has none written."""
    bound_counts_waves: bool = False
    """True if a bound's second argument counts the waves of a SIMD, and not the blocks of an SM."""
    loses_redeclared_bounds: bool = False
    """True if the compiler may lose a template's bound unless every declaration has it."""
    fills_in_required_block: bool = False
    """True if the runtime takes a block of 1x1x1 to mean the shape that the kernel requires."""
    has_cuda_arch: bool = False
    """True if device code sees `__CUDA_ARCH__`. If not, a guard that tests it fails on every target."""
    has_suffixes: bool = False
    """True if code may be built for the `a` or `f` variant of an architecture."""
    has_short_grid_yz: bool = False
    """True if a grid may be far longer along x than along y and z, on all its targets."""
    reserves_stack: bool = False
    """True if the driver sets aside a stack frame for every thread that the GPU can hold."""
    has_known_drivers: bool = False
    """True if launchfit knows which driver each kind of code needs."""
