"""The result of `tune`."""

from msgspec import Struct

from launchfit.facts.provenance import Problem
from launchfit.results.report import REPORT_FORMAT


class Candidate(Struct, frozen=True):
    """One way to compile a kernel. The figures are those of the instantiation that takes the most time."""

    bound: str | None
    """The bound as it is written, or empty for no bound. None stands for the unchanged code."""
    registers: int
    spill_bytes: int
    blocks_per_sm: int


class Trial(Struct, frozen=True):
    candidate: Candidate
    nanoseconds: tuple[float, ...]
    """The mean time of a launch in each run."""
    dropped: str | None = None


class Ratio(Struct, frozen=True):
    """A time divided by the original's, with its 95% confidence interval."""

    mean: float
    low: float
    high: float


class TunedKernel(Struct, frozen=True, kw_only=True):
    kernel: str
    file: str
    line: int
    launches: int
    """The number of launches in one run."""
    legal: int
    trials: tuple[Trial, ...]
    """The candidates that were tried. The original is the first."""
    untried: tuple[Candidate, ...]
    """The candidates with distinct code that were not tried."""
    best: Candidate | None
    """The fastest candidate other than the original."""
    ratio: Ratio | None
    """The time of `best` relative to the original's."""
    recommended: bool
    reason: str | None
    """The reason that it is not recommended."""
    warnings: tuple[str, ...] = ()


class TuneReport(Struct, frozen=True, kw_only=True):
    format: int = REPORT_FORMAT
    gpu: str
    target: str
    targets: tuple[str, ...]
    """The targets that the patch was checked for."""
    kernels: tuple[TunedKernel, ...]
    builds: int
    runs: int
    patch: str
    problems: tuple[Problem, ...] = ()
    notices: tuple[str, ...] = ()
