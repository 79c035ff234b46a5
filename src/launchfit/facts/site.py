"""Launch sites, whose sizes are exact, bounded or unbounded, each with where it came from."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from math import prod
from typing import Literal

from msgspec import Struct

from launchfit.facts.observation import Observation
from launchfit.model.kernel import Dim3
from launchfit.model.launch import Launch
from launchfit.place import Place

Assumption = Literal["not-empty", "no-overflow", "no-alias", "one-gpu"]
ASSUMPTIONS: dict[Assumption, str] = {
    "not-empty": "a count from outside, but for one that the GPU made, is at least 1, and no operand is null",
    "no-overflow": "no count is negative or above 2^36, and arithmetic wraps only beyond the limits given",
    "no-alias": "two pointers from outside don't point into the same object",
    "one-gpu": "every device of the machine is the target",
}
REBUILT, SKETCHED = "rebuilt", "sketched"
EVERY_ASSUMPTION = {
    **{str(name): meaning for name, meaning in ASSUMPTIONS.items()},
    REBUILT: "a GPU for which the build has no code gets a build of its own",
    SKETCHED: "the steps of a compile that --quick leaves out would find no fault",
}
"""The assumptions of the host analysis, and also those that are made about device code."""
Attribute = Literal[
    "smem", "smem-mode", "large-clusters", "carve-out", "cluster-x", "cluster-y", "cluster-z", "not-modelled"
]
Basis = Literal["constant", "checked", "run-time", "unclear"]


class Dispatch(Struct, frozen=True):
    """A condition that could not be evaluated and may choose by GPU."""

    label: str
    place: Place | None = None
    likely: bool = True
    """True if it is a fact about the GPU, or is used as a limit. Otherwise it only may be one."""
    is_in_a_failed_file: bool = False


class Cause(Struct, frozen=True):
    """The reason that something is not known, and where it arose."""

    text: str
    place: Place | None = None


class Growth(Struct, frozen=True):
    """A size as a non-decreasing function of one input, or of an expression of several."""

    input: str
    low: int
    high: int
    stages: tuple[tuple[str, int], ...] = ()
    """The operations `add`, `mul` and `div` with their constants, in the order in which they apply.

    `multiple` and `no-multiple` change nothing. They say which values these paths take at that point.
    """

    @property
    def formula(self) -> str:
        text = self.input
        for operation, number in (stage for stage in self.stages if "multiple" not in stage[0]):
            operand = f"({text})" if operation != "add" and " " in text else text
            sign = {"add": "-" if number < 0 else "+", "mul": "*", "div": "/"}[operation]
            text = f"{operand} {sign} {abs(number)}"
        return text

    def size_at(self, value: int, *, upward: bool = False) -> int:
        """Returns the size for a value of the input.

        A value that these paths don't take is rounded down to one that they do, or up with `upward`.
        """
        for operation, number in self.stages:
            if operation == "multiple":
                value += -value % number if upward else -(value % number)
            elif operation == "no-multiple":
                value += 0 if value % number else 1 if upward else -1
            elif operation == "div":
                value = -(-value // number) if value < 0 else value // number
            else:
                value = value + number if operation == "add" else value * number
        return value

    def most(self, limit: int, *, upward: bool = False) -> int:
        """Returns the largest input whose size is within a limit, or a value below `low` if there is none."""
        return _most(self, limit, upward)

    def least(self, floor: int) -> int:
        """Returns the smallest input at and above which the size is at least `floor`."""
        return self.most(floor - 1, upward=True) + 1


@lru_cache(maxsize=1 << 12)
def _most(growth: Growth, limit: int, upward: bool) -> int:
    """Computes `Growth.most`. It is cached, since every instantiation asks again on every target."""
    works, fails = growth.low - 1, growth.high + 1
    while fails - works > 1:
        middle = (works + fails) // 2
        works, fails = (middle, fails) if growth.size_at(middle, upward=upward) <= limit else (works, middle)
    return works


class Span(Struct, frozen=True):
    """The values that a size takes on some of the paths to a launch."""

    low: int
    high: int | None
    basis: Basis
    reached: int | None = None
    """A value that some input is proved to give. Without one, no finding is an error."""
    checked_at: Place | None = None
    dispatch: Dispatch | None = None
    callers: tuple[Place, ...] = ()
    """The calls that lead to the launch, innermost first."""
    exported: bool = False
    """True if the path starts at a function that other files can call."""
    given: bool = False
    """True if the user supplied the value."""
    reached_below: int | None = None
    """A value below the least that works, which some input is proved to give."""
    witness: str = ""
    """The inputs that give `reached`."""
    empty_witness: str = ""
    """The inputs that give `reached_below`."""
    unproved: Cause | None = None
    """A condition that the witnesses had to assume, though it does not choose by GPU."""
    unknown: Cause | None = None
    """The reason that the value is not known better."""
    is_state: bool = False
    """True if the value is state that the program has set up, and not an input."""
    growth: Growth | None = None
    allowed_at: Place | None = None
    """The user's test that bounds the input by a constant, where that constant is too high."""

    def may_exceed(self, limit: int) -> bool:
        return self.high is None or self.high > limit


Size = tuple[Span, ...]
Size3 = tuple[Size, Size, Size]

UNCLEAR: Size = (Span(1, None, "unclear"),)


def constant(value: int, *, given: bool = False) -> Size:
    return (Span(value, value, "constant", value, given=given),)


def highest(size: Size) -> int | None:
    """Returns the largest value that a size can take, or None if nothing limits it."""
    highs = [span.high for span in size if span.high is not None]
    return max(highs, default=0) if len(highs) == len(size) else None


def without_witness(size: Size, cause: Cause) -> Size:
    """Returns the same ranges, with no claim that any of them is reached."""
    return tuple(Span(span.low, span.high, "unclear", unknown=cause) for span in size)


def longest_side(side: Size, threads: Size, most: int) -> int:
    """Returns the largest that a block's side can be in a launch whose block the driver accepts."""
    return min(highest(side) or most, highest(threads) or most, most)


def only_value(size: Size) -> int | None:
    values = {bound for span in size for bound in (span.low, span.high)}
    return values.pop() if len(values) == 1 else None


class Wrap(Struct, frozen=True):
    """An intermediate value of a size that overflows 32 bits, after which the launch was seen to fail."""

    size: str
    """The name of the size, such as `grid.x` or `smem`."""
    number: Span
    most: int


class Sizes(Struct, frozen=True, kw_only=True):
    """Everything that a launch asks for, on one target."""

    threads: Size
    block: Size3
    grid: Size3
    smem: Size
    smem_without_opt_in: Size
    """The values of `smem` on the paths that set no opt-in before the launch."""
    opt_in: Size = ()
    """The opt-in, on the paths that set one."""
    smem_over_opt_in: Size = ()
    """The values of `smem` on the paths where it exceeds the opt-in."""
    cluster: Size3 | None = None
    preferred_cluster: Size3 | None = None
    carve_outs: tuple[int, ...] = (-1,)
    """The percentages of an SM's shared memory that the kernel may prefer. -1 is none, and -2 any."""
    is_skipped: bool = False
    """True if the library that was asked for the launch silently skips it."""
    inherits_opt_in: bool = False
    """True if other entry points can have run since the opt-in was made."""
    not_modelled: Cause | None = None
    """Something that may keep it from launching, though no size shows that."""
    large_clusters: bool | None = False
    """True if the program allows the kernel clusters above the portable size, and None if it may do so."""
    cooperative: bool = False
    """True if the launch is cooperative on some path."""
    grid_per_sm: int | None = None
    """The most blocks per SM, for a cooperative grid that follows the GPU's number of SMs."""
    wraps: tuple[Wrap, ...] = ()
    """The overflows on the way to the sizes. The ranges hold only below them."""
    assumptions: tuple[Assumption, ...] = ()
    """The assumptions that the ranges rest on."""
    explanation: tuple[str, ...] = ()
    """The derivation of the sizes, for the one launch that the user asked about."""
    dispatch: Dispatch | None = None
    """A condition that may keep this GPU off every path to the launch."""

    def fits_each_sm(self, blocks: int) -> bool:
        """Says whether the grid is known to have no more than so many blocks for each SM."""
        return self.grid_per_sm is not None and self.grid_per_sm <= blocks


def constant3(dims: Dim3, *, given: bool = False) -> Size3:
    x, y, z = (constant(side, given=given) for side in dims)
    return x, y, z


def exact_sizes(launch: Launch, *, given: bool = False) -> Sizes:
    smem, opt_in = constant(launch.dynamic_smem), launch.smem_opt_in
    return Sizes(
        threads=constant(prod(launch.block), given=given),
        block=constant3(launch.block, given=given),
        grid=constant3(launch.grid),
        smem=smem,
        smem_without_opt_in=smem if opt_in is None else (),
        opt_in=() if opt_in is None else constant(opt_in),
        smem_over_opt_in=smem if opt_in is not None and opt_in < launch.dynamic_smem else (),
        cluster=constant3(launch.cluster) if launch.cluster and any(launch.cluster) else None,
        large_clusters=launch.large_clusters,
        preferred_cluster=launch.preferred_cluster and constant3(launch.preferred_cluster),
        carve_outs=(-1 if launch.carve_out is None else launch.carve_out,),
    )


def largest_blocks(sites: Iterable["LaunchSite"]) -> dict[str, int | None]:
    """Maps each target's name to its largest block, or to None if a launch has no known limit."""
    found: dict[str, Size] = defaultdict(tuple)
    for site in sites:
        for target, sizes in site.sizes.items():
            found[target] += sizes.threads
    return {target: highest(threads) for target, threads in found.items()}


UNREAD = Sizes(
    threads=UNCLEAR,
    block=(UNCLEAR, UNCLEAR, UNCLEAR),
    grid=(UNCLEAR, UNCLEAR, UNCLEAR),
    smem=(Span(0, None, "unclear"),),
    smem_without_opt_in=(Span(0, None, "unclear"),),
)


class Launched(Struct, frozen=True):
    kernel: str | None
    place: Place


class Detour(Struct, frozen=True, kw_only=True):
    """A test for an exact version that holds for a target's older twin, and not for the target."""

    target: str
    twin: str
    test: Place
    compared: tuple[int, int] | None = None
    """The number in the test, and the target's own."""
    taken: tuple[Launched, ...] = ()
    """The launches that the target makes because of it, or with other sizes."""
    missed: tuple[Launched, ...] = ()
    """The launches that the twin makes because of it."""
    branch: Place | None = None


class LaunchSite(Struct, frozen=True, kw_only=True):
    """One kernel launched from one line."""

    kernel: str | None
    """The demangled name; None where the code launches a pointer that could not be followed."""
    place: Place
    sizes: dict[str, Sizes]
    """Maps a target's name to the sizes. A target on which the host never reaches the launch has no entry."""
    wrappers: tuple[Place, ...] = ()
    """The lines below `place` that pass the kernel on and launch it."""
    entries: tuple[str, ...] = ()
    """The symbols of the functions at which the paths to it start."""
    unread: str | None = None
    """The reason that the sizes are not known, where this stands for launches that were not seen."""
    lacking: dict[str, str] = {}
    """Maps a target's name to what the evidence leaves out, without which the launch is not proved safe."""
    observed: Observation | None = None
    idiom: str | None = None
    """The form of its file's own checks of inputs, for `cpp.checks.guard`."""
    library: bool = False
    """True if it is inside CUB, Thrust or rocPRIM."""
    excluding_branches: dict[str, Place] = {}
    """Maps the name of each target that does not reach the launch to the branch that turns it away."""
    with_arch_macro: dict[str, Sizes] = {}
    """The sizes if host code saw `__CUDA_ARCH__`, on the targets where that changes them."""

    def is_at(self, line: Place) -> bool:
        return any(
            (place.file, place.line) == (line.file, line.line) for place in (self.place, *self.wrappers)
        )


class KernelSetting(Struct, frozen=True, kw_only=True):
    """A `cudaFuncSetAttribute` call. It lasts, so it may serve a launch anywhere in the program."""

    kernel: str | None
    attribute: Attribute
    place: Place
    values: dict[str, Size]
    entry: str = ""
    """The symbol of the function at which the path to it starts."""
    is_probe: bool = False
    """True if the code picks a launch by whether the setting is refused."""


class HostKernel(Struct, frozen=True):
    """A kernel as host code knows it."""

    name: str
    place: Place | None
    """The position of its name in the definition. HIP does not give it."""
    defined: bool
    """True if this file defines it."""
    exported: bool
    escapes: bool
    """True if its address is handed to code that was not read."""
    is_named: bool = False
    """True if host code names it, even if on no path that a target takes."""
    max_threads_is_queried: bool = False
    """True if host code stores or passes on the largest block that the runtime reports for it."""


class HostCode(Struct, frozen=True):
    sites: tuple[LaunchSite, ...] = ()
    settings: tuple[KernelSetting, ...] = ()
    kernels: tuple[HostKernel, ...] = ()
    asks_about: tuple[str, ...] = ()
    """The kernels whose figures the code asks the runtime for, and that were not given."""
    unread: str | None = None
    """The reason that none of the file's launches could be read."""
    reader: str | None = None
    """The version of the clang that read it."""
    caveats: tuple[str, ...] = ()
    """The ways in which this reading of the file differs from the build's."""
    inputs: tuple[str, ...] = ()
    """The names of the inputs that its sizes depend on."""
    detours: tuple[Detour, ...] = ()
    consulted: tuple[str, ...] = ()
    """The other files whose code was followed."""
    offered: tuple[str, ...] = ()
    """The symbols through which other files can bear on its launches."""
