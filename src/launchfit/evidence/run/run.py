"""One run of a program, as a recording or a trace tells it. What the file does not say is None."""

from collections import Counter

from msgspec import Struct
from msgspec.structs import replace

from launchfit.errors import LaunchfitError
from launchfit.evidence.run.lines import SourceLine
from launchfit.facts.names import Speller
from launchfit.model.kernel import Dim3
from launchfit.model.launch import Launch

MOST_EXACT = 1 << 16
MOST_DISTINCT = 1 << 18
CUT_OFF = "it is cut off: later launches may be missing, and counts may be too low"


class LoadedCode(Struct, frozen=True):
    """PTX or a fatbin that the program loaded at run time."""

    data: bytes
    max_registers: int | None = None


class RunKernel(Struct, frozen=True, kw_only=True, cache_hash=True):
    """A kernel on the GPU of the run. Its figures hold for that GPU alone."""

    name: str
    symbol: str | None = None
    library: str | None = None
    run_time: bool = False
    """True if `library` only loaded or made the code, and does not hold it."""
    code: tuple[LoadedCode, ...] = ()
    gpu: str | None = None
    registers: int | None = None
    static_smem: int | None = None
    stack: int | None = None
    max_threads: int | None = None
    required_cluster: Dim3 | None = None

    @property
    def speller(self) -> Speller:
        return "profiler" if self.symbol is None else "symbol"

    def agrees_with(self, registers: int | None) -> bool:
        """Returns whether code with these registers can be what ran.

        Profilers raise some counts to 16 or 32.
        """
        if registers is None or self.max_threads is not None or self.registers not in (16, 32):
            return registers == self.registers
        return registers <= self.registers


class RunLaunch(Struct, frozen=True, kw_only=True):
    kernel: RunKernel
    sizes: Launch
    error: str | None = None
    """The driver's name for its refusal."""
    cooperative: bool = False
    asked_limit: bool | None = None
    """True if the program had asked for the kernel's largest block. No trace says."""
    total_smem: int | None = None
    """Static plus dynamic shared memory, if a trace gives only the sum. `sizes` then has none."""
    smem_doubt: int | None = 0
    """The bytes that a trace's rounding may have added or taken, or None if it omits some shared memory."""

    @property
    def traced(self) -> bool:
        return self.asked_limit is None


class Run:
    """The distinct launches of one run, with how often each was made."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.launches: Counter[RunLaunch] = Counter()
        self.products: dict[str, None] = {}
        self.warnings: dict[str, None] = {}
        self.sources: list[SourceLine] = []
        self.unsized = 0
        self._alike: dict[RunLaunch, RunLaunch] = {}

    def warn(self, message: str) -> None:
        self.warnings[message] = None

    def add(self, launch: RunLaunch | None, count: int = 1) -> None:
        """Counts a launch. None stands for a launch that a trace gives no sizes for."""
        if launch is None:
            self.unsized += count
            return
        if len(self.launches) >= MOST_EXACT and launch not in self.launches:
            self.warn(f"after {MOST_EXACT:,} distinct launches, grids within a factor of two count as one")
            # Grid limits are one below a power of two, so such grids share a verdict.
            x, y, z = (size.bit_length() for size in launch.sizes.grid)
            rough = replace(launch, sizes=replace(launch.sizes, grid=(x, y, z)))
            launch = self._alike.setdefault(rough, launch)
        self.launches[launch] += count
        if len(self.launches) > MOST_DISTINCT:
            raise LaunchfitError(
                f"it has more than {MOST_DISTINCT:,} distinct launches; record a shorter run"
            )

    def kernels(self) -> list[RunKernel]:
        return list(dict.fromkeys(launch.kernel for launch in self.launches))
