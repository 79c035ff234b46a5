"""The result of `dry-run`. Its JSON form is public: fields may be added, never renamed or removed."""

from msgspec import Struct, field

from launchfit.model.kernel import Dim3
from launchfit.results.report import LaunchRecord, Report


class ExactSizes(Struct, frozen=True):
    threads: int
    grid: Dim3
    smem: int
    """The static plus the dynamic shared memory."""


class DryRunLaunch(LaunchRecord, frozen=True, kw_only=True):
    """One kernel launched from one line, with one configuration and one set of shapes.

    A call of a vendor's library has the function's name as its `kernel`, and `library` set. It is not judged.
    An entry with no kernel stands for the launches that may not have been seen from that line on. Its
    `verdicts` are of the targets that make it, and not of those in `recovered_on` that do without it.
    """

    sizes: dict[str, ExactSizes] = field(default_factory=dict)
    """The sizes on each target where the program makes this launch and the kernel compiles."""
    operator: str = ""
    """PyTorch's operator, or `torch.compile`, where one of those makes the launch."""
    configuration: str = ""
    arguments: str = ""
    recovered_on: tuple[str, ...] = ()
    """The targets on which it fails, and an autotuner or the program's own handler goes on without it."""
    cures: dict[str, str] = field(default_factory=dict)
    """Maps a target to changes of the configuration that were compiled and found to fit."""


class DryRun(Report, frozen=True, kw_only=True):
    """The report that `dry-run` returns."""

    launches: tuple[DryRunLaunch, ...] = ()
    devices: dict[str, str] = field(default_factory=dict)
    """Maps a target to the products that the program was told it runs on."""
    peak_memory: dict[str, int] = field(default_factory=dict)
    """Maps a target to the most bytes that were allocated on one device at a time, where any were seen."""
    compiled: int = 0
    """The number of compiles that missed the cache."""
    discarded_writes: int = 0
    """The number of files and folders that the program would have made, changed or removed."""
