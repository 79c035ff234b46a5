"""A kernel as a compiler built it for one target."""

from typing import Literal

from msgspec import Struct

from launchfit.model.kernel import Dim3, Kernel
from launchfit.place import Place

Frames = tuple[Place, ...]
"""A line and the calls that lead to it, innermost first. Empty where the code has no line table."""
BodyKind = Literal["works", "empty", "trap"]


class Use(Struct, frozen=True):
    """An instruction that only some targets have."""

    feature: str
    instruction: str
    frames: Frames = ()


class Body(Struct, frozen=True):
    kind: BodyKind = "works"
    traps: tuple[Frames, ...] = ()
    """Each trap or failed assertion that some path reaches."""
    uses: tuple[Use, ...] = ()


class DeviceCode(Struct, frozen=True, kw_only=True):
    """A kernel in PTX or in AMD's IR: the bounds that the compiler emitted, and what the code does."""

    symbol: str
    launch_bound: int | None = None
    min_blocks: int | None = None
    """The bound's second argument: blocks per SM on NVIDIA, waves per execution unit on AMD."""
    max_cluster_size: int | None = None
    register_limit: int | None = None
    required_block: Dim3 | None = None
    required_cluster: Dim3 | None = None
    needs_cluster: bool = False
    """True if it must be launched in clusters, of a shape that the launch gives."""
    frame_at_most: int = 0
    """An upper bound on its stack frame, not counting spills and recursion."""
    smem_at_most: int = 0
    """An upper bound on its static shared memory."""
    calls_external: bool = False
    """True if it calls a function that device linking may affect."""
    launches_kernels: bool = False
    cross_lane_width: int = 0
    """The wave size of an AMD kernel that votes or shuffles, and otherwise 0."""
    body: Body = Body()


class Usage(Struct, frozen=True, kw_only=True):
    """The resources that a kernel uses after register allocation."""

    kernel: Kernel
    registers: int
    stack: int | None
    spill_bytes: int
    ignored: tuple[str, ...] = ()
    """The compiler's warnings that it discarded a bound."""


class Bound(Struct, frozen=True):
    """A bound to try in place of the kernel's own."""

    threads: int
    second: int | None = None


class Refused(Struct, frozen=True, kw_only=True):
    """One error of a compile."""

    message: str
    symbols: tuple[str, ...] = ()
    """The kernels that it is in, where the compiler says."""
    frames: Frames = ()
    instruction: str | None = None
    static_smem: int | None = None
    """The bytes of shared memory that a kernel declares, where those are the error."""
    parameters: tuple[int, int] | None = None
    """The bytes of a kernel's parameters and the target's limit, where their size is the error."""
