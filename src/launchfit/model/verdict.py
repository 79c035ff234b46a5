"""The results of the launch model."""

from typing import Literal

from msgspec import Struct

LaunchError = Literal["invalid-value", "out-of-resources", "invalid-cluster-size"]
Limit = Literal[
    "block-dims",
    "grid-dims",
    "cluster",
    "launch-bound",
    "required-block",
    "shared-memory",
    "registers",
    "scratch",
    "stack",
    "cooperative-grid",
]
Resource = Literal["warps", "registers", "scalar-registers", "shared-memory", "blocks", "barriers"]


class Refusal(Struct, frozen=True):
    """A limit that a launch breaks, with a reason that gives the numbers."""

    limit: Limit
    reason: str


class Verdict(Struct, frozen=True, kw_only=True):
    """The result of judging one launch on one target: whether it works, and how much of an SM it fills."""

    error: LaunchError | None
    max_threads: int
    """The largest block that the kernel can have on this target."""
    register_cap: int = 0
    """The most registers that a thread has in this block. A kernel built for it spills the rest."""
    blocks_per_sm: int = 0
    occupancy: float = 0.0
    """Resident warps as a share of the most that an SM holds."""
    limited_by: tuple[Resource, ...] = ()
    """Every resource that has no room for one more block; none where the launch fails."""
    broken: Limit | None = None
    """The first limit that the launch breaks."""
    reason: str | None = None
    runtime_says: str | None = None
    """The runtime API's words for the error, where they are known."""
    waves_per_simd: int | None = None
    """The occupancy on AMD, as clang reports it for a kernel built for this block size."""
