"""The result of `fix`."""

from msgspec import Struct

from launchfit.results.finding import Edit, Finding
from launchfit.results.report import Report


class BoundFigures(Struct, frozen=True):
    """A kernel as compiled for one target."""

    registers: int
    spill_bytes: int
    max_threads: int
    occupancy: float | None
    """The occupancy at its largest block: 0 where that does not launch, and None where it is not known."""


class KernelChange(Struct, frozen=True):
    """The figures of one instantiation on one target, before and after a change.

    A side is None where registers are assigned only at link time.
    """

    kernel: str
    target: str
    before: BoundFigures | None
    after: BoundFigures | None


class Mend(Struct, frozen=True, kw_only=True):
    """A change to one kernel that was compiled for every target and checked again."""

    kernel: str
    file: str
    line: int
    rules: tuple[str, ...]
    action: str
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    changes: tuple[KernelChange, ...] = ()
    edits: tuple[Edit, ...] = ()


class Cost(Struct, frozen=True):
    """The figures that a bound would give a kernel on one target: the worst of its instantiations."""

    threads: int
    target: str
    registers: int
    spill_bytes: int


class Advice(Struct, frozen=True):
    """A finding that the patch leaves, with the reason among its notes."""

    finding: Finding
    costs: tuple[Cost, ...] = ()
    """The cost of each candidate bound, where the block size is not known."""


class FixReport(Report, frozen=True, kw_only=True):
    """The report on the files as they were. A finding that the patch mends has its `edits`."""

    mends: tuple[Mend, ...] = ()
    advice: tuple[Advice, ...] = ()
    patch: str = ""
    """The unified diff, with U+FFFD for each byte of the source that is not UTF-8."""
