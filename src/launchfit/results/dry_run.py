"""The result of `dry-run`. Its JSON form is public: fields may be added, never renamed or removed."""

from msgspec import Struct, field

from launchfit.model.kernel import Dim3
from launchfit.results.report import LaunchRecord, Report


class ExactSizes(Struct, frozen=True):
    threads: int
    grid: Dim3
    smem: int
    """Static plus dynamic."""


class DryRunLaunch(LaunchRecord, frozen=True, kw_only=True):
    """One kernel launched from one line, with one configuration and one set of shapes.

    A call of a vendor's library has the function's name as its `kernel`, and `library` set. It is not judged.
    An entry with no kernel stands for the launches that may not have been seen from that line on. Its
    `verdicts` are of the targets that make it, and not of those in `recovered_on` that do without it.
    """

    sizes: dict[str, ExactSizes] = field(default_factory=dict)
    """On each target where the program makes this launch, and the kernel compiles."""
    operator: str = ""
    """PyTorch's operator, or `torch.compile`, where one of those makes the launch."""
    configuration: str = ""
    arguments: str = ""
    recovered_on: tuple[str, ...] = ()
    """Where it fails, and an autotuner or the program's own handler goes on without it."""
    cures: dict[str, str] = field(default_factory=dict)
    """By target: changes to the configuration that were compiled and found to fit."""


class DryRun(Report, frozen=True, kw_only=True):
    """What `dry-run` returns."""

    launches: tuple[DryRunLaunch, ...] = ()
    devices: dict[str, str] = field(default_factory=dict)
    """By target: the products that the program was told it runs on."""
    peak_memory: dict[str, int] = field(default_factory=dict)
    """By target: the most bytes that were allocated on one device at a time, where any were seen."""
    compiled: int = 0
    """How many compiles the cache did not spare."""
    discarded_writes: int = 0
    """How many files and folders the program would have made, changed or removed."""
