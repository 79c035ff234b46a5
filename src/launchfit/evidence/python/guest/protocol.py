"""The settings that launchfit gives the program's processes, and the events that they write back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

BUILD_VARIABLE = "LAUNCHFIT_PACKAGE_BUILD"
SETTINGS_VARIABLE = "LAUNCHFIT_DRY_RUN"
WHERE_SIGNAL, WHERE_FILE = 60, "stacks"
"""A real-time signal, and the file among the journals to which it makes Python write its threads' stacks."""

Dim3 = tuple[int, int, int]
Recovery = Literal["autotuner", "handler", "catch-all"]
"""What catches a failed launch: an autotuner, an `except` that names the error, or one for any error."""


@dataclass(frozen=True)
class GuestSettings:
    """The GPU to stand in for, and where results go. Sizes are in bytes."""

    architecture: str
    capability: tuple[int, int]
    product: str
    sms: int
    memory: int
    warp_size: int
    max_threads_per_block: int
    max_block_dims: Dim3
    max_grid_dims: Dim3
    max_threads_per_sm: int
    registers_per_sm: int
    smem_per_sm: int
    default_smem_per_block: int
    max_smem_per_block: int
    is_integrated: bool
    python: str
    """The interpreter that has launchfit, on `python_path`."""
    python_path: str
    journals: str
    cache: str
    quick: bool
    """True if a Triton kernel may be compiled only until its shared memory is allocated."""

    @property
    def is_amd(self) -> bool:
        return self.architecture.startswith("gfx")

    @property
    def gcn_name(self) -> str:
        """Returns HIP's name for the GPU, with the modes that LLVM's table of processors lists for it."""
        has_xnack = self.architecture.startswith(("gfx9", "gfx101"))
        has_ecc = self.architecture.startswith("gfx9") and self.architecture not in ("gfx900", "gfx90c")
        return self.architecture + ":sramecc+" * has_ecc + ":xnack-" * has_xnack


@dataclass(frozen=True)
class Line:
    file: str
    number: int


@dataclass(frozen=True)
class CallSite:
    """The place that compiled code was called from, and the library that called it."""

    calls: tuple[Line, ...]
    """The innermost of the user's lines, then the calls that lead to it."""
    definition: Line | None = None
    library: str = ""
    operator: str = ""
    configuration: str = ""
    arguments: str = ""
    recovery: Recovery | None = None
    doubted_since: Line | None = None


@dataclass(frozen=True)
class NotBuilt:
    """A compiler's reason for not building a kernel."""

    message: str
    line: Line | None = None
    static_smem: int | None = None
    """The bytes of shared memory that the kernel declares, if they are too many."""


@dataclass(frozen=True)
class Launched:
    library: str
    kernel: str
    definition: Line | None
    calls: tuple[Line, ...]
    """The launch, then the calls that lead to it."""
    configuration: str
    arguments: str
    block: Dim3
    grid: Dim3
    dynamic_smem: int = 0
    smem_opt_in: int | None = None
    cluster: Dim3 | None = None
    large_clusters: bool = False
    cooperative: bool = False
    preferred_cluster: Dim3 | None = None
    carve_out: int | None = None
    operator: str = ""
    unmet_scratch: int = 0
    """The bytes of global memory that each block needs, where the program has set no allocator for them."""
    symbol: str = ""
    binary: str | None = None
    """The file with its machine code. Without one, it was sketched for this very block."""
    refusal: NotBuilt | None = None
    is_foretold: bool = False
    """True if a refusal stopped the program before the launch, so that its block and grid are not known."""
    raises: str | None = None
    """The error that the library would raise, if it checks the launch itself."""
    recovery: Recovery | None = None
    tuned: bool = False
    """True if it is an autotuner's trial."""
    cure: str | None = None
    """The changes with which it was compiled and found to fit."""
    doubted_since: Line | None = None
    """The line at which the program had branched on a value that no kernel computed."""


@dataclass(frozen=True)
class LibraryCall:
    """A call of a library such as cuBLAS, which picks its own kernels."""

    library: str
    function: str
    site: CallSite


@dataclass(frozen=True)
class OutOfMemory:
    site: CallSite
    size: int
    in_use: int


@dataclass(frozen=True)
class Unseen:
    """Something kept launches from being seen or judged."""

    message: str
    line: Line | None = None


@dataclass(frozen=True)
class Idle:
    """A library asked for a GPU, and launched nothing on it."""

    library: str


@dataclass(frozen=True)
class Running:
    """A test has begun. It is numbered, since a repeated event would be dropped."""

    test: str
    number: int


@dataclass(frozen=True)
class Gap:
    """A place from which launches may be missing."""

    line: Line
    reason: str


@dataclass(frozen=True)
class Waived:
    """An assertion about a kernel's output, which was taken to hold."""

    line: Line


@dataclass(frozen=True)
class AskedVersion:
    """The user's code has asked for the GPU's compute capability."""

    calls: tuple[Line, ...]


@dataclass(frozen=True)
class Ended:
    """An exception that ended a process, a thread or a test."""

    what: str
    line: Line | None
    traceback: str
    doubted_since: Line | None
    is_finding: bool = False
    """True if the cause is a fault that the report has as a finding."""
    ends_process: bool = False
    """True if it accounts for the process's status, whatever that is."""
    whole_traceback: str = ""
    """The traceback with the frames of libraries and of launchfit too, for `--debug`."""


@dataclass(frozen=True)
class Exited:
    """The process came to Python's own exit, as one that crashes or calls `os._exit` does not."""


@dataclass(frozen=True)
class Unsupported:
    """The installed library cannot build for this GPU at all."""

    message: str


@dataclass(frozen=True)
class Loaded:
    library: str
    version: str


@dataclass(frozen=True)
class Compiled:
    """A compile that missed the cache."""

    key: str


Event = (
    Launched | LibraryCall | OutOfMemory | Unseen | Idle | Running | Gap | Waived | Ended | Exited
    | Unsupported | Loaded | Compiled | AskedVersion
)  # fmt: skip
